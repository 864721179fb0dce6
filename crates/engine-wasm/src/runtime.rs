//! What TypeScript lends to the engine: `Runtime` in pkg/src/local/runtime.ts.

use js_sys::Function;
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(extends = inbrowser_download::Runtime, typescript_type = "object")]
    pub type Runtime;

    #[wasm_bindgen(method, getter)]
    pub fn cores(this: &Runtime) -> u32;
    #[wasm_bindgen(method, getter, js_name = canShareMemory)]
    pub fn can_share_memory(this: &Runtime) -> bool;
    #[wasm_bindgen(method, catch, js_name = openModel)]
    pub async fn open_model(
        this: &Runtime,
        threads: u32,
        closed: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openGrammar)]
    pub async fn open_grammar(this: &Runtime) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    pub fn prefetch(this: &Runtime);
    #[wasm_bindgen(method, catch, js_name = joinTabs)]
    pub fn join_tabs(
        this: &Runtime,
        name: &str,
        hear: JsValue,
        closed: &AbortSignal,
    ) -> Result<Function, JsValue>;
}
