//! What TypeScript lends to the engine: `Runtime` in pkg/src/local/runtime.ts.

use std::cell::Cell;

use js_sys::{Date, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Runtime;

    #[wasm_bindgen(method, getter)]
    pub fn cores(this: &Runtime) -> u32;
    #[wasm_bindgen(method, getter, js_name = canShareMemory)]
    pub fn can_share_memory(this: &Runtime) -> bool;
    #[wasm_bindgen(method, getter)]
    pub fn store(this: &Runtime) -> Store;
    #[wasm_bindgen(method, catch, js_name = fetchFrom)]
    pub async fn fetch_from(
        this: &Runtime,
        url: &str,
        offset: f64,
        signal: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    async fn pause(this: &Runtime);
    #[wasm_bindgen(method, catch, js_name = openModel)]
    pub async fn open_model(
        this: &Runtime,
        threads: u32,
        closed: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openWeights)]
    pub async fn open_weights(this: &Runtime) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openGrammar)]
    pub async fn open_grammar(this: &Runtime) -> Result<JsValue, JsValue>;

    /// Folders of files: OPFS, or the user's cache folder.
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Store;

    #[wasm_bindgen(method, catch)]
    pub async fn read(this: &Store, folder: &str, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn write(
        this: &Store,
        folder: &str,
        name: &str,
        bytes: Uint8Array,
    ) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn folders(this: &Store) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn remove(this: &Store, folder: &str) -> Result<(), JsValue>;
    /// Resolves once the lock is held. Aborting `released` gives it up, or the wait for it.
    #[wasm_bindgen(method, catch)]
    pub async fn lock(this: &Store, folder: &str, released: &AbortSignal) -> Result<(), JsValue>;
}

/// How long work may keep its thread from reading messages.
pub const BUSY_MS: f64 = 8.0;

/// Lets the thread read its messages now and then, so that an abort can arrive.
pub struct Breather {
    runtime: Runtime,
    last: Cell<f64>,
}

impl Breather {
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), last: Cell::new(Date::now()) }
    }

    pub async fn breathe(&self) {
        self.runtime.pause().await;
        self.last.set(Date::now());
    }

    pub async fn breathe_if_due(&self) {
        if (Date::now() - self.last.get()).abs() >= BUSY_MS {
            self.breathe().await;
        }
    }
}
