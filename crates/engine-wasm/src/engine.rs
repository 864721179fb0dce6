//! What every engine does alike, wherever its model is: arguments, aborts, buffering, disposal.

use std::cell::Cell;
use std::future::ready;
use std::pin::pin;
use std::rc::Rc;

use futures::channel::{mpsc, oneshot};
use futures::future::{self, Either, LocalBoxFuture, Shared};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt};
use inbrowser_contract::engine::EngineEvent;
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, one_ending};
use inbrowser_js::{EventPull, aborted, check_signal, promise, spawn, to_error, to_js_as_json};
use js_sys::{JsString, Promise};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::request::{Request, read_messages};

/// The result of a call that is under way. Dropping it stops the call.
pub type Pending<T> = LocalBoxFuture<'static, Result<T, Failure>>;

/// Where the model is: on this thread, or behind a worker.
pub trait Backend {
    fn ensure_ready(self: Rc<Self>) -> Pending<()>;
    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32>;
    fn generate(
        self: Rc<Self>,
        request: Request,
    ) -> LocalBoxStream<'static, Result<EngineEvent, Failure>>;
    fn dispose(self: Rc<Self>) -> Pending<()>;
}

/// An engine's methods. The TypeScript face adds what must answer before this module has loaded.
#[wasm_bindgen]
pub struct EngineCore {
    backend: Rc<dyn Backend>,
    alive: Cell<Option<oneshot::Sender<()>>>,
    disposed: Shared<oneshot::Receiver<()>>,
}

impl EngineCore {
    pub fn new(backend: Rc<dyn Backend>) -> Self {
        let (alive, disposed) = oneshot::channel();
        Self { backend, alive: Cell::new(Some(alive)), disposed: disposed.shared() }
    }

    /// Resolves with the reason, once a call under `signal` must end early.
    fn interrupted(&self, signal: Option<AbortSignal>) -> impl Future<Output = Failure> + use<> {
        let disposed = self.disposed.clone();
        async {
            if let Err(failure) = check_signal(&signal) {
                return failure;
            }
            match future::select(disposed, pin!(aborted(signal))).await {
                Either::Left(_) => {
                    Failure::new(ErrorCode::Disposed, "The engine was disposed. Create another.")
                }
                Either::Right(_) => Failure::aborted(),
            }
        }
    }

    fn promise(&self, signal: Option<AbortSignal>, call: Pending<JsValue>) -> Promise {
        let interrupted = self.interrupted(signal).map(Err).boxed_local();
        let first = future::select(interrupted, call).map(|first| first.factor_first().0);
        promise(first.map_err(|failure| to_error(&failure)))
    }
}

#[wasm_bindgen]
impl EngineCore {
    /// Loads the model, unless it is loaded.
    #[wasm_bindgen(js_name = ensureReady, unchecked_return_type = "Promise<void>")]
    pub fn ensure_ready(&self, signal: Option<AbortSignal>) -> Promise {
        let ready = Rc::clone(&self.backend).ensure_ready();
        self.promise(signal, ready.map_ok(|()| JsValue::UNDEFINED).boxed_local())
    }

    /// The `promptTokens` that `messages` would have.
    #[wasm_bindgen(js_name = countTokens, unchecked_return_type = "Promise<number>")]
    pub fn count_tokens(&self, messages: JsValue) -> Promise {
        let backend = Rc::clone(&self.backend);
        let count =
            ready(read_messages(messages)).and_then(|messages| backend.count_tokens(messages));
        self.promise(None, count.map_ok(JsValue::from).boxed_local())
    }

    /// Starts an answer, which runs ahead of its reader so that it never holds up the queue.
    pub fn generate(
        &self,
        messages: JsValue,
        opts: &JsString,
        signal: Option<AbortSignal>,
    ) -> EventPull {
        let backend = Rc::clone(&self.backend);
        let events =
            ready(Request::read(messages, opts)).map_ok(|request| backend.generate(request));
        let events =
            one_ending(events.try_flatten_stream().map(|event| event.unwrap_or_else(Into::into)));

        let (sender, buffered) = mpsc::unbounded();
        let (reading, abandoned) = oneshot::channel::<()>();
        let interrupted = self.interrupted(signal.clone());
        spawn(async move {
            let pump = events.map(Ok).forward(sender.clone());
            let work = future::select(abandoned, pump.boxed_local());
            if let Either::Left((failure, _)) = future::select(pin!(interrupted), work).await {
                let _ = sender.unbounded_send(failure.into());
            }
        });
        // After an abort, the reader wants none of what ran ahead.
        let events = buffered.take_until(aborted(signal)).chain(stream::once(async move {
            drop(reading);
            Failure::aborted().into()
        }));
        EventPull::new(one_ending::<EngineEvent>(events).map(|event| to_js_as_json(&event)))
    }

    /// Ends every call, and frees the model and its threads.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn dispose(&self) -> Promise {
        self.alive.take();
        promise(Rc::clone(&self.backend).dispose().map(|_| Ok(JsValue::UNDEFINED)))
    }
}
