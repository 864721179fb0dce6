//! Any JavaScript `Engine`: ours, or one that the user made.

use futures::{Stream, StreamExt};
use inbrowser_contract::engine::EngineEvent;
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{from_js, iterate_call, to_failure};
use js_sys::{Function, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type ForeignEngine;

    #[wasm_bindgen(method, catch, js_name = ensureReady)]
    pub fn ensure_ready(this: &ForeignEngine, options: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = countTokens)]
    pub fn count_tokens(this: &ForeignEngine, messages: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = generate)]
    fn start(this: &ForeignEngine, messages: &JsValue, opts: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn on(this: &ForeignEngine, kind: &str, handler: &JsValue) -> Result<Function, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn dispose(this: &ForeignEngine) -> Result<JsValue, JsValue>;
}

/// A listener, which is removed when this is dropped.
pub struct Subscription(Function);

impl Drop for Subscription {
    fn drop(&mut self) {
        let _ = self.0.call0(&JsValue::UNDEFINED);
    }
}

impl ForeignEngine {
    /// Calls `handler` with each notice of `kind`: `state` or `load`.
    pub fn subscribe(
        &self,
        kind: &str,
        handler: impl Fn(JsValue) + 'static,
    ) -> Result<Subscription, JsValue> {
        self.on(kind, &Closure::<dyn Fn(JsValue)>::new(handler).into_js_value()).map(Subscription)
    }

    /// An answer's events. Dropping the stream aborts it.
    pub fn generate(
        &self,
        messages: JsValue,
        opts: JsValue,
    ) -> impl Stream<Item = EngineEvent> + use<> {
        let engine = self.clone();
        events(iterate_call(move |signal| engine.start(&messages, &with_signal(&opts, signal))))
    }
}

/// A JavaScript iterator's steps as events, in which what it throws is an `error`.
pub fn events(
    steps: impl Stream<Item = Result<JsValue, JsValue>>,
) -> impl Stream<Item = EngineEvent> {
    steps.map(|step| {
        step.map_err(failure).and_then(|event| from_js("event", event)).unwrap_or_else(Into::into)
    })
}

/// A copy of `options` with `signal` in it.
pub fn with_signal(options: &JsValue, signal: &JsValue) -> JsValue {
    let copy = Object::assign(&Object::new(), options.unchecked_ref());
    let _ = Reflect::set(&copy, &"signal".into(), signal);
    copy.into()
}

/// What a method gave, threw or promised.
pub async fn settled(returned: Result<JsValue, JsValue>) -> Result<JsValue, Failure> {
    JsFuture::from(Promise::resolve(&returned.map_err(failure)?)).await.map_err(failure)
}

pub fn failure(thrown: JsValue) -> Failure {
    to_failure(&thrown, ErrorCode::Crashed)
}
