//! The instance's pool. Its helpers are workers that run this module over the same memory.

use std::sync::{Arc, OnceLock};

use inbrowser_kernels::Pool;
use wasm_bindgen::prelude::*;

static POOL: OnceLock<Arc<Pool>> = OnceLock::new();

pub fn pool() -> Arc<Pool> {
    Arc::clone(POOL.get_or_init(Arc::default))
}

/// Makes room for `threads` threads. Returns the compiled module, for the helpers.
#[wasm_bindgen(js_name = openPool)]
pub fn open_pool(threads: usize, may_block: bool) -> JsValue {
    POOL.get_or_init(|| Arc::new(Pool::new(threads, may_block)));
    wasm_bindgen::module()
}

/// Helps the pool until it closes.
#[wasm_bindgen]
pub fn serve() {
    pool().serve();
}

/// To be called when `serve` has trapped.
#[wasm_bindgen(js_name = poisonPool)]
pub fn poison_pool() {
    pool().poison();
}

/// Makes every `serve` return.
#[wasm_bindgen(js_name = closePool)]
pub fn close_pool() {
    pool().close();
}
