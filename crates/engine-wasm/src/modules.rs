//! The exports of the other WebAssembly modules: model-wasm and grammar-wasm.

use std::ops::Deref;

use inbrowser_contract::engine::between::receive;
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, to_failure};
use js_sys::{Promise, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

type Thrown<T> = Result<T, JsValue>;

#[wasm_bindgen]
extern "C" {
    /// `ModelInstance` in pkg/src/local/model.ts.
    pub type ModelInstance;
    #[wasm_bindgen(method, getter)]
    fn memory(this: &ModelInstance) -> Memory;
    #[wasm_bindgen(method, getter)]
    pub fn backend(this: &ModelInstance) -> JsValue;
    #[wasm_bindgen(method, getter)]
    pub fn threads(this: &ModelInstance) -> Promise;
    #[wasm_bindgen(method, catch, js_name = newLoader)]
    pub fn new_loader(
        this: &ModelInstance,
        chat_template: Option<&str>,
        context_window: u32,
    ) -> Thrown<Loader>;

    pub type Loader;
    #[wasm_bindgen(method, catch)]
    pub fn push(this: &Loader, bytes: &Uint8Array) -> Thrown<()>;
    #[wasm_bindgen(method, catch)]
    pub fn finish(this: &Loader) -> Thrown<Model>;

    pub type Model;
    #[wasm_bindgen(method, js_name = contextWindow)]
    pub fn context_window(this: &Model) -> u32;
    #[wasm_bindgen(method, catch)]
    pub fn prompt(this: &Model, messages: &str) -> Thrown<Uint32Array>;
    #[wasm_bindgen(method, catch)]
    pub fn evaluate(this: &Model, tokens: &[u32], batch: u32, wanted: u32) -> Thrown<JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn start(
        this: &Model,
        request: &str,
        entropy: u32,
        matcher: Option<&Matcher>,
    ) -> Thrown<()>;
    #[wasm_bindgen(method, catch)]
    pub fn run(this: &Model, budget_ms: f64) -> Thrown<String>;
    #[wasm_bindgen(method, catch, js_name = tokenizerJson)]
    pub fn tokenizer_json(this: &Model) -> Thrown<JsValue>;
    #[wasm_bindgen(method, catch, js_name = endTokens)]
    pub fn end_tokens(this: &Model) -> Thrown<JsValue>;

    pub type Grammar;
    #[wasm_bindgen(method, catch)]
    pub fn check(this: &Grammar, request: &str) -> Thrown<()>;
    #[wasm_bindgen(method, catch)]
    pub fn vocabulary(
        this: &Grammar,
        tokenizer_json: &JsValue,
        end_tokens: &JsValue,
    ) -> Thrown<Vocabulary>;

    pub type Vocabulary;
    #[wasm_bindgen(method, catch)]
    pub fn matcher(this: &Vocabulary, request: &str) -> Thrown<Matcher>;

    pub type Matcher;

    type Memory;
    #[wasm_bindgen(method, catch)]
    fn grow(this: &Memory, pages: u32) -> Thrown<u32>;

    type Exported;
    #[wasm_bindgen(method, catch)]
    fn free(this: &Exported) -> Thrown<()>;
}

/// What a call into another module threw: a failure that it reported, or else a trap.
pub fn failure(thrown: JsValue) -> Failure {
    thrown.as_string().and_then(|json| receive(&json).ok()).unwrap_or_else(|| {
        let message =
            format!("The engine crashed: {}. The next call starts it afresh.", describe(&thrown));
        Failure::new(ErrorCode::Crashed, message)
    })
}

impl ModelInstance {
    /// Tells the trap of a small allocation that failed from any other: the memory cannot grow.
    pub fn explain(&self, failure: Failure) -> Failure {
        const PAGES_IN_64_MB: u32 = 1024;
        if failure.code != ErrorCode::Crashed || self.memory().grow(PAGES_IN_64_MB).is_ok() {
            return failure;
        }
        let message =
            "Memory ran out. Choose a smaller model, `dtype: \"q4\"` or a lower `contextWindow`.";
        Failure::new(ErrorCode::OutOfMemory, message)
    }
}

/// The module that the runtime opened.
pub fn opened<T: JsCast>(result: Thrown<JsValue>) -> Result<T, Failure> {
    result
        .map(JsCast::unchecked_into)
        .map_err(|thrown| to_failure(&thrown, ErrorCode::WasmUnavailable))
}

/// Frees another module's object when dropped, without waiting for the garbage collector.
pub struct Owned<T: JsCast>(pub T);

impl<T: JsCast> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: JsCast> Drop for Owned<T> {
    fn drop(&mut self) {
        // It throws only in an instance that has trapped, and that is thrown away whole.
        let _ = self.0.as_ref().unchecked_ref::<Exported>().free();
    }
}
