//! What TypeScript lends to a download: a part of `Runtime` in pkg/src/local/runtime.ts.

use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::Store;

#[wasm_bindgen]
extern "C" {
    /// The device's network, storage and event loop.
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Runtime;

    /// Where the cache is kept.
    #[wasm_bindgen(method, getter)]
    pub fn store(this: &Runtime) -> Store;
    #[wasm_bindgen(method, catch, js_name = fetchFrom)]
    pub(crate) async fn fetch_from(
        this: &Runtime,
        url: &str,
        offset: f64,
        signal: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = isOnline)]
    pub(crate) fn is_online(this: &Runtime) -> bool;
    #[wasm_bindgen(method)]
    pub(crate) async fn pause(this: &Runtime);
    #[wasm_bindgen(method, catch, js_name = openWeights)]
    pub(crate) async fn open_weights(this: &Runtime) -> Result<JsValue, JsValue>;
}
