//! Another WebAssembly module of the package: the model, the importer or the grammar.
//!
//! Each has one method, `call`. What may be asked of it is an enum in
//! [`between`](inbrowser_contract::engine::between), which both sides compile.

use inbrowser_contract::engine::between::{receive, send};
use inbrowser_contract::{ErrorCode, Failure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

use crate::{describe, to_failure};

#[wasm_bindgen]
extern "C" {
    /// What a module's `open()` returns.
    #[derive(Clone)]
    pub type Module;

    #[wasm_bindgen(method, catch, js_name = call)]
    fn call_raw(this: &Module, call: &str, attached: &JsValue) -> Result<JsValue, JsValue>;
}

/// The [`Module`], or the object around one, that TypeScript was asked to open.
pub fn opened<T: JsCast>(result: Result<JsValue, JsValue>) -> Result<T, Failure> {
    let unavailable = |thrown| to_failure(&thrown, ErrorCode::WasmUnavailable);
    result.map(JsCast::unchecked_into).map_err(unavailable)
}

impl Module {
    /// Makes a call whose reply is JSON.
    pub fn call<Reply: DeserializeOwned>(&self, call: &impl Serialize) -> Result<Reply, Failure> {
        receive(&self.call_with(call, &JsValue::UNDEFINED)?.as_string().unwrap_or_default())
    }

    /// Makes a call that takes or gives what is not JSON, such as bytes. They are not copied here.
    pub fn call_with(&self, call: &impl Serialize, attached: &JsValue) -> Result<JsValue, Failure> {
        self.call_raw(&send(call), attached).map_err(reported_or_trap)
    }
}

fn reported_or_trap(thrown: JsValue) -> Failure {
    thrown.as_string().and_then(|json| receive(&json).ok()).unwrap_or_else(|| {
        let message =
            format!("The engine crashed: {}. The next call starts it afresh.", describe(&thrown));
        Failure::new(ErrorCode::Crashed, message)
    })
}
