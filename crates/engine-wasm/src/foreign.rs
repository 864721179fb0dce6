//! Any JavaScript `Engine`: ours, or one that the user made.

use std::rc::Rc;

use futures::{Stream, StreamExt};
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage};
use inbrowser_js::{AbortOnDrop, from_js, get, iterate_call, to_failure, to_js, to_js_as_json};
use js_sys::{Function, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::emitter::{Emitter, Identity, Notice};
use crate::engine::{Answer, Engine, Pending};
use crate::request::Request;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type ForeignEngine;

    #[wasm_bindgen(method, catch, js_name = ensureReady)]
    pub fn ensure_ready(this: &ForeignEngine, options: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = countTokens)]
    fn count_tokens(this: &ForeignEngine, messages: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = generate)]
    fn start(this: &ForeignEngine, messages: &JsValue, opts: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn prefill(
        this: &ForeignEngine,
        messages: &JsValue,
        opts: &JsValue,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = forgetContext)]
    fn forget_context(this: &ForeignEngine) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn on(this: &ForeignEngine, kind: &str, handler: &JsValue) -> Result<Function, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn dispose(this: &ForeignEngine) -> Result<JsValue, JsValue>;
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

    /// The notices that would bring a listener up to date.
    pub fn latest_notices(&self) -> [Option<Notice>; 3] {
        [
            Some(Notice::Identity(Identity::read(&**self))),
            Notice::read_state(get(self, "state"), get(self, "error")),
            Notice::read_load(get(self, "progress")),
        ]
    }

    /// Refuses a call of a method that an engine of the user's own may leave out.
    fn require_method(&self, name: &str) -> Result<(), Failure> {
        if get(self, name).is_function() {
            return Ok(());
        }
        let message = format!("The engine that your `factory` made has no `{name}`. Add it there.");
        Err(Failure::new(ErrorCode::Unsupported, message))
    }
}

/// A JavaScript engine as an [`Engine`].
pub struct Adapter {
    engine: ForeignEngine,
    _subscriptions: [Subscription; 2],
}

impl Adapter {
    /// Passes the engine's notices to `emitter` for as long as the adapter lives.
    pub fn new(engine: ForeignEngine, emitter: Emitter) -> Result<Self, JsValue> {
        let (source, states) = (engine.clone(), emitter.clone());
        let states = engine.subscribe("state", move |state| {
            if let Some(notice) = Notice::read_state(state, get(&source, "error")) {
                states.emit(notice);
            }
        })?;
        let loads = engine.subscribe("load", move |progress| {
            if let Some(notice) = Notice::read_load(progress) {
                emitter.emit(notice);
            }
        })?;
        Ok(Self { engine, _subscriptions: [states, loads] })
    }
}

impl Engine for Adapter {
    fn ensure_ready(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            let waiting = AbortOnDrop::default();
            let options = with_signal(&JsValue::UNDEFINED, &waiting.signal());
            settled(self.engine.ensure_ready(&options)).await.map(drop)
        })
    }

    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32> {
        Box::pin(async move {
            from_js("count", settled(self.engine.count_tokens(&to_js(&messages))).await?)
        })
    }

    fn generate(self: Rc<Self>, Request { messages, opts }: Request) -> Answer {
        Box::pin(self.engine.generate(to_js(&messages), to_js_as_json(&opts)).map(Ok))
    }

    fn prefill(self: Rc<Self>, Request { messages, opts }: Request) -> Pending<EngineUsage> {
        Box::pin(async move {
            self.engine.require_method("prefill")?;
            let waiting = AbortOnDrop::default();
            let opts = with_signal(&to_js_as_json(&opts), &waiting.signal());
            from_js("usage", settled(self.engine.prefill(&to_js(&messages), &opts)).await?)
        })
    }

    fn forget_context(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            self.engine.require_method("forgetContext")?;
            settled(self.engine.forget_context()).await.map(drop)
        })
    }

    fn dispose(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move { settled(self.engine.dispose()).await.map(drop) })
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
fn with_signal(options: &JsValue, signal: &JsValue) -> JsValue {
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
