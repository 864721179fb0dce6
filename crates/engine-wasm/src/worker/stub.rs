//! The page's side: an engine whose calls are frames to a worker.

use std::cell::RefCell;
use std::rc::Rc;

use futures::{StreamExt, TryFutureExt, future, stream};
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, TurnEvent};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::connection::Reply;
use super::frame::{Outcome, Seq, ToWorker};
use super::link::{Call, Link, Session};
use crate::emitter::Emitter;
use crate::engine::{Answer, Engine, EngineCore, Pending};
use crate::request::Request;

/// The core of `createWorkerEngine` and `connectWorkerEngine`. `link` has sent `init`.
#[wasm_bindgen(js_name = workerEngine)]
pub fn worker_engine(link: Link, handshake_timeout_ms: Option<u32>, emit: Function) -> EngineCore {
    let session = Session::open(link, handshake_timeout_ms, Emitter::new(emit));
    EngineCore::new(Rc::new(Stub { session: RefCell::new(session) }))
}

struct Stub {
    session: RefCell<Rc<Session>>,
}

impl Stub {
    fn session(&self) -> Rc<Session> {
        Rc::clone(&self.session.borrow())
    }

    /// Starts a call, in a new session if the last one has failed.
    fn call(
        &self,
        start: impl FnOnce(Seq) -> ToWorker,
        abort: Option<fn(Seq) -> ToWorker>,
    ) -> Result<Call, Failure> {
        let session = self.session().renewed();
        self.session.replace(Rc::clone(&session));
        session.call(start, abort)
    }

    /// The event for a failure. The next call cannot work if the user's own worker has ended.
    fn error_event(&self, failure: Failure) -> EngineEvent {
        let mut event = failure.into();
        if let EngineEvent::Error { recoverable, .. } = &mut event {
            *recoverable &= self.session().can_reopen();
        }
        event
    }
}

/// The `value` of a call's `ack`.
async fn acked(mut call: Call) -> Result<Option<Outcome>, Failure> {
    match call.next_reply().await? {
        Some(Reply::Ack(value)) => Ok(value),
        _ => Ok(None),
    }
}

fn wrong_value() -> Failure {
    Failure::new(
        ErrorCode::WorkerFailed,
        "The worker's `ack` lacks the `value` that the call needs.",
    )
}

impl Engine for Stub {
    fn ensure_ready(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            let abort = |seq| ToWorker::EnsureReadyAbort { seq };
            acked(self.call(|seq| ToWorker::EnsureReady { seq }, Some(abort))?).await.map(drop)
        })
    }

    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32> {
        Box::pin(async move {
            let call = self.call(|seq| ToWorker::CountTokens { seq, messages }, None)?;
            let Some(Outcome::Count(count)) = acked(call).await? else { return Err(wrong_value()) };
            Ok(count)
        })
    }

    fn generate(self: Rc<Self>, Request { messages, opts }: Request) -> Answer {
        let start = |seq| ToWorker::GenerateStart { seq, messages, opts };
        let call = self.call(start, Some(|seq| ToWorker::GenerateAbort { seq }));
        let events = future::ready(call).map_ok(|call| {
            stream::try_unfold(call, |mut call| async {
                let Some(Reply::Event(event)) = call.next_reply().await? else { return Ok(None) };
                if event.is_terminal() {
                    call.finish();
                }
                Ok(Some((event, call)))
            })
        });
        Box::pin(
            events
                .try_flatten_stream()
                .map(move |event| Ok(event.unwrap_or_else(|failure| self.error_event(failure)))),
        )
    }

    fn prefill(self: Rc<Self>, Request { messages, opts }: Request) -> Pending<EngineUsage> {
        Box::pin(async move {
            let start = |seq| ToWorker::Prefill { seq, messages, opts };
            let call = self.call(start, Some(|seq| ToWorker::PrefillAbort { seq }))?;
            let Some(Outcome::Usage(usage)) = acked(call).await? else { return Err(wrong_value()) };
            Ok(usage)
        })
    }

    fn forget_context(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            acked(self.call(|seq| ToWorker::ForgetContext { seq }, None)?).await.map(drop)
        })
    }

    fn dispose(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            self.session().dispose().await;
            Ok(())
        })
    }
}
