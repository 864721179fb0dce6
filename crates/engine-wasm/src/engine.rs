//! What every engine does alike, wherever its model is: arguments, aborts, buffering, disposal.

use std::cell::Cell;
use std::future::ready;
use std::pin::pin;
use std::rc::Rc;

use futures::channel::{mpsc, oneshot};
use futures::future::{self, Either, LocalBoxFuture, Shared};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, before, one_ending};
use inbrowser_js::{
    EventPull, aborted, check_signal, promise, sleep, spawn, to_error, to_js_as_json,
};
use js_sys::{JsString, Promise};
use tokio::sync::Mutex;
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::request::{Request, read_messages};

/// Long enough to take a folder's lock from a frozen tab.
const FORGET_WAIT_MS: u32 = 15_000;

/// The result of a call that is under way. Dropping it stops the call.
pub type Pending<T> = LocalBoxFuture<'static, Result<T, Failure>>;

/// The events of an answer that is under way. Dropping it stops the answer.
pub type Answer = LocalBoxStream<'static, Result<EngineEvent, Failure>>;

/// An engine, wherever its model is: on this thread, behind a worker, or in a user's JavaScript.
pub trait Engine {
    fn ensure_ready(self: Rc<Self>) -> Pending<()>;
    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32>;
    fn generate(self: Rc<Self>, request: Request) -> Answer;
    fn prefill(self: Rc<Self>, request: Request) -> Pending<EngineUsage>;
    fn forget_context(self: Rc<Self>) -> Pending<()>;
    fn dispose(self: Rc<Self>) -> Pending<()>;
}

/// The events of an answer, which end with exactly one `usage` or one `error`. The engine is asked
/// at the first read.
pub fn answer(
    engine: Rc<dyn Engine>,
    request: Result<Request, Failure>,
) -> impl Stream<Item = EngineEvent> {
    let events = ready(request).map_ok(|request| engine.generate(request)).try_flatten_stream();
    one_ending(events.map(|event| event.unwrap_or_else(Into::into)))
}

/// An engine's methods. The TypeScript face adds what must answer before this module has loaded.
#[wasm_bindgen]
pub struct EngineCore {
    engine: Rc<dyn Engine>,
    alive: Cell<Option<oneshot::Sender<()>>>,
    disposed: Shared<oneshot::Receiver<()>>,
    forgetting: Rc<Mutex<()>>,
}

impl EngineCore {
    pub fn new(engine: Rc<dyn Engine>) -> Self {
        let (alive, disposed) = oneshot::channel();
        let (alive, forgetting) = (Cell::new(Some(alive)), Rc::default());
        Self { engine, alive, disposed: disposed.shared(), forgetting }
    }

    /// Resolves with the reason, once a call under `signal` must end early.
    fn interrupted(&self, signal: Option<AbortSignal>) -> impl Future<Output = Failure> + use<> {
        let disposal = self.disposed.clone();
        async {
            if let Err(failure) = check_signal(&signal) {
                return failure;
            }
            match future::select(disposal, pin!(aborted(signal))).await {
                Either::Left(_) => disposed(),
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
        let ready = Rc::clone(&self.engine).ensure_ready();
        self.promise(signal, ready.map_ok(|()| JsValue::UNDEFINED).boxed_local())
    }

    /// The `promptTokens` that `messages` would have.
    #[wasm_bindgen(js_name = countTokens, unchecked_return_type = "Promise<number>")]
    pub fn count_tokens(&self, messages: JsValue) -> Promise {
        let engine = Rc::clone(&self.engine);
        let count =
            ready(read_messages(messages)).and_then(|messages| engine.count_tokens(messages));
        self.promise(None, count.map_ok(JsValue::from).boxed_local())
    }

    /// Starts an answer, which runs ahead of its reader so that it never holds up the queue.
    pub fn generate(
        &self,
        messages: JsValue,
        opts: &JsString,
        signal: Option<AbortSignal>,
    ) -> EventPull {
        let events = answer(Rc::clone(&self.engine), Request::read(messages, opts));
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

    /// Reads a prefix ahead of time, in the background.
    #[wasm_bindgen(unchecked_return_type = "Promise<EngineUsage>")]
    pub fn prefill(
        &self,
        messages: JsValue,
        opts: &JsString,
        signal: Option<AbortSignal>,
    ) -> Promise {
        let (engine, request) = (Rc::clone(&self.engine), Request::read(messages, opts));
        self.promise(
            signal,
            Box::pin(async { Ok(to_js_as_json(&engine.prefill(request?).await?)) }),
        )
    }

    /// Forgets what the model has read, in memory and on the device.
    #[wasm_bindgen(js_name = forgetContext, unchecked_return_type = "Promise<void>")]
    pub fn forget_context(&self) -> Promise {
        let (engine, forgetting) = (Rc::clone(&self.engine), Rc::clone(&self.forgetting));
        let too_late = self.disposed.clone().now_or_never().is_some();
        promise(async move {
            let _under_way = forgetting.lock().await;
            let forgotten = if too_late { Err(disposed()) } else { engine.forget_context().await };
            forgotten.map(|()| JsValue::UNDEFINED).map_err(|failure| to_error(&failure))
        })
    }

    /// Ends every call, and frees the model and its threads. A `forgetContext` may finish first,
    /// since an app that signs its user out calls both.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn dispose(&self) -> Promise {
        self.alive.take();
        let (engine, forgetting) = (Rc::clone(&self.engine), Rc::clone(&self.forgetting));
        promise(async move {
            before(sleep(FORGET_WAIT_MS), forgetting.lock()).await;
            let _ = engine.dispose().await;
            Ok(JsValue::UNDEFINED)
        })
    }
}

fn disposed() -> Failure {
    Failure::new(ErrorCode::Disposed, "The engine was disposed. Create another.")
}
