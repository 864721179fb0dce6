//! The relay for JavaScript servers: pkg/src/relay.ts is its typed face.
//!
//! The core wants `Send` values. wasm has one thread, so JavaScript's go in a `SendWrapper`.
#![cfg(target_family = "wasm")]

mod exchange;
mod options;
mod provider;
mod store;

use exchange::{Answer, Incoming, body, head};
use futures::FutureExt;
use http::request::Parts;
use inbrowser_contract::sse::{Frame, Parser};
use inbrowser_js::{promise, to_error};
use inbrowser_relay::{Body, Id, Relay};
use js_sys::Promise;
use options::Hooks;
use store::StoreCore;
use wasm_bindgen::prelude::*;
use web_sys::Request;

/// A running relay.
#[wasm_bindgen]
pub struct RelayCore {
    relay: Relay,
    /// How long a reader may take nothing.
    #[wasm_bindgen(readonly, js_name = stallTimeoutMs)]
    pub stall_timeout_ms: u32,
}

#[wasm_bindgen]
impl RelayCore {
    /// `settings` is the JSON of a `Settings`.
    #[wasm_bindgen(constructor)]
    pub fn new(settings: &str, store: &StoreCore, hooks: Hooks) -> Result<RelayCore, JsValue> {
        let core = options::read(settings, store.share(), hooks).and_then(|options| {
            // `setTimeout` fires at once for a delay past 31 bits.
            let stall_timeout_ms =
                options.limits.stall_timeout_ms.0.as_millis().min(i32::MAX as u128) as u32;
            Ok(Self { relay: Relay::new(options)?, stall_timeout_ms })
        });
        core.map_err(|failure| to_error(&failure))
    }

    /// Answers by the request's method and path.
    #[wasm_bindgen(unchecked_return_type = "Promise<Answer>")]
    pub fn fetch(&self, request: Request, context: JsValue) -> Promise {
        let body = body(&request);
        self.answer(request, context, async move |relay, head| relay.handle(head, body).await)
    }

    /// Starts a job.
    #[wasm_bindgen(unchecked_return_type = "Promise<Answer>")]
    pub fn start(&self, request: Request, context: JsValue) -> Promise {
        let body = body(&request);
        self.answer(request, context, async move |relay, head| relay.start(head, body).await)
    }

    /// Streams a job.
    #[wasm_bindgen(unchecked_return_type = "Promise<Answer>")]
    pub fn stream(
        &self,
        request: Request,
        context: JsValue,
        id: String,
        from: Option<String>,
    ) -> Promise {
        self.answer(request, context, async move |relay, head| {
            relay.stream(head, &id, from.as_deref()).await
        })
    }

    /// Cancels a job.
    #[wasm_bindgen(unchecked_return_type = "Promise<Answer>")]
    pub fn cancel(&self, request: Request, context: JsValue, id: String) -> Promise {
        self.answer(request, context, async move |relay, head| relay.cancel(head, &id).await)
    }

    /// Stops gracefully.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn stop(&self) -> Promise {
        let relay = self.relay.clone();
        promise(async move { relay.stop().map(|()| Ok(JsValue::UNDEFINED)).await })
    }

    fn answer(
        &self,
        request: Request,
        context: JsValue,
        route: impl AsyncFnOnce(&Relay, &Parts) -> http::Response<Body> + 'static,
    ) -> Promise {
        let relay = self.relay.clone();
        promise(async move {
            let response = route(&relay, &head(&Incoming { request, context })).await;
            let finished = response.extensions().get().map(|&id: &Id| {
                promise(async move { relay.finished(id).map(|()| Ok(JsValue::NULL)).await })
            });
            Ok(Answer::new(response, finished).into())
        })
    }
}

/// Splits a server-sent event stream, wherever its reads end.
#[wasm_bindgen]
#[derive(Default)]
pub struct SseParser(Parser);

#[wasm_bindgen]
impl SseParser {
    /// A parser at the start of a stream.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The data of the events that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>, JsValue> {
        let data = |frame| if let Frame::Event { data, .. } = frame { Some(data) } else { None };
        let frames = self.0.push(bytes).map_err(|failure| to_error(&failure))?;
        Ok(frames.into_iter().filter_map(data).collect())
    }
}
