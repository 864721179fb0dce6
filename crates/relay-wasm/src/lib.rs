//! The relay for JavaScript servers: pkg/src/relay.ts is its typed face.
//!
//! The core wants `Send` values. wasm has one thread, so JavaScript's go in a `SendWrapper`.
#![cfg(target_family = "wasm")]

mod exchange;
mod options;
mod provider;
mod store;

use exchange::{Answer, body, head};
use futures::FutureExt;
use inbrowser_contract::sse::{Frame, Parser};
use inbrowser_js::to_error;
use inbrowser_relay::{Body, Id, Relay};
use options::Hooks;
use store::StoreCore;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use web_sys::Request;

/// A running relay.
#[wasm_bindgen]
pub struct RelayCore(Relay);

#[wasm_bindgen]
impl RelayCore {
    /// `settings` is the JSON of a `Settings`.
    #[wasm_bindgen(constructor)]
    pub fn new(settings: &str, store: &StoreCore, hooks: Hooks) -> Result<RelayCore, JsValue> {
        let relay = options::read(settings, store.share(), hooks).and_then(Relay::new);
        relay.map(Self).map_err(|failure| to_error(&failure))
    }

    /// Answers by the request's method and path.
    pub async fn fetch(&self, request: Request) -> Answer {
        self.answer(self.0.handle(&head(&request), body(&request)).await)
    }

    /// Starts a job.
    pub async fn start(&self, request: Request) -> Answer {
        self.answer(self.0.start(&head(&request), body(&request)).await)
    }

    /// Streams a job.
    pub async fn stream(&self, request: Request, id: String, from: Option<String>) -> Answer {
        self.answer(self.0.stream(&head(&request), &id, from.as_deref()).await)
    }

    /// Cancels a job.
    pub async fn cancel(&self, request: Request, id: String) -> Answer {
        self.answer(self.0.cancel(&head(&request), &id).await)
    }

    /// Stops gracefully.
    pub async fn stop(&self) {
        self.0.stop().await;
    }

    fn answer(&self, response: http::Response<Body>) -> Answer {
        let finished = response.extensions().get().map(|&id: &Id| {
            let relay = self.0.clone();
            future_to_promise(async move { relay.finished(id).map(|()| Ok(JsValue::NULL)).await })
        });
        Answer::new(response, finished)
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
