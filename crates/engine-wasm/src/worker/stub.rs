//! The page's side: calls in, frames out, and the replies sorted back to their calls.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::channel::{mpsc, oneshot};
use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryFutureExt, future};
use inbrowser_contract::engine::EngineEvent;
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, TurnEvent, before};
use inbrowser_js::{describe, from_js, sleep, spawn, to_js, to_js_as_json};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::frame::{Frame, Kind};
use crate::emitter::Emitter;
use crate::engine::{Backend, EngineCore, Pending};
use crate::request::Request;

/// How long a worker gets to wind down before it is ended anyway.
const DISPOSE_MS: u32 = 1000;

#[wasm_bindgen]
extern "C" {
    /// `Link` in pkg/src/local/worker-engine.ts.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Link;

    #[wasm_bindgen(method, catch)]
    fn post(this: &Link, frame: &JsValue) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn init(this: &Link) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn hold(this: &Link, busy: bool);
    #[wasm_bindgen(method)]
    fn close(this: &Link);
    #[wasm_bindgen(method)]
    fn reopen(this: &Link) -> bool;
}

/// The core of `createWorkerEngine` and `connectWorkerEngine`.
#[wasm_bindgen]
pub struct Stub(Rc<Remote>);

#[wasm_bindgen]
impl Stub {
    /// A stub whose `link` has sent `init`. With no timeout, it waits for the host for ever.
    #[wasm_bindgen(constructor)]
    pub fn new(link: Link, handshake_timeout_ms: Option<u32>, emit: Function) -> Self {
        let (phase, calls, last_seq) = Default::default();
        Self(Rc::new(Remote {
            link,
            handshake_timeout_ms,
            emitter: Emitter::new(emit),
            phase,
            calls,
            last_seq,
        }))
    }

    /// The engine that this stub stands for.
    pub fn engine(&self) -> EngineCore {
        EngineCore::new(Rc::clone(&self.0) as _)
    }

    /// Handles a message from the worker.
    pub fn receive(&self, message: JsValue) {
        Frame::read(message).into_iter().for_each(|frame| self.0.receive(frame));
    }

    /// The worker did not load, threw or ended.
    pub fn fail(&self, cause: &str) {
        self.0.fail(worker_failed(cause));
    }
}

fn worker_failed(cause: &str) -> Failure {
    let message = format!(
        "The engine's worker failed: {cause}. Check that its file is served, that `worker-src` \
         allows it, and that it calls hostEngineInWorker."
    );
    Failure::new(ErrorCode::WorkerFailed, message)
}

enum Phase {
    /// Frames wait, because a host that is not installed yet would miss them.
    Greeting {
        outbox: Vec<Frame>,
        timer: Option<oneshot::Sender<()>>,
    },
    Open,
    Failed(Failure),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Greeting { outbox: Vec::new(), timer: None }
    }
}

struct Remote {
    link: Link,
    handshake_timeout_ms: Option<u32>,
    emitter: Emitter,
    phase: RefCell<Phase>,
    calls: RefCell<BTreeMap<u32, mpsc::UnboundedSender<Frame>>>,
    last_seq: Cell<u32>,
}

impl Remote {
    fn receive(self: &Rc<Self>, frame: Frame) {
        let greeting = matches!(*self.phase.borrow(), Phase::Greeting { .. });
        match (frame.kind, frame.seq) {
            (Kind::Hello, _) if greeting => self.check(self.link.init()),
            (Kind::InitAck, _) if greeting => {
                self.emitter.emit("identity", frame.as_js());
                if let Phase::Greeting { outbox, .. } = self.phase.replace(Phase::Open) {
                    outbox.into_iter().for_each(|frame| self.post(frame));
                }
            }
            (Kind::State, _) => {
                self.emitter.emit("error", &frame.get("error"));
                self.emitter.emit("state", &frame.get("value"));
            }
            (Kind::Load, _) => self.emitter.emit("load", &frame.get("value")),
            (Kind::Reject, Some(0)) => self.fail(frame.failure()),
            (Kind::Ack | Kind::Reject | Kind::Event | Kind::EventEnd, Some(seq)) => {
                let mut calls = self.calls.borrow_mut();
                let reply = if frame.kind == Kind::Event {
                    calls.get(&seq).cloned()
                } else {
                    calls.remove(&seq)
                };
                reply.into_iter().for_each(|reply| drop(reply.unbounded_send(frame.clone())));
            }
            _ => {}
        }
    }

    fn fail(&self, failure: Failure) {
        self.link.close();
        for (seq, reply) in self.calls.take() {
            let _ = reply.unbounded_send(Frame::reject(seq, &failure));
        }
        self.phase.replace(Phase::Failed(failure.clone()));
        self.emitter.error(failure, true);
    }

    fn check(&self, posted: Result<(), JsValue>) {
        if let Err(thrown) = posted {
            self.fail(worker_failed(&describe(&thrown)));
        }
    }

    fn post(self: &Rc<Self>, frame: Frame) {
        let mut phase = self.phase.borrow_mut();
        match &mut *phase {
            Phase::Greeting { outbox, timer } => {
                outbox.push(frame);
                *timer = timer
                    .take()
                    .or_else(|| self.handshake_timeout_ms.map(|ms| self.time_handshake(ms)));
            }
            Phase::Open => {
                drop(phase);
                self.check(self.link.post(frame.as_js()));
            }
            Phase::Failed(failure) => {
                let reply =
                    frame.seq.and_then(|seq| Some((seq, self.calls.borrow_mut().remove(&seq)?)));
                reply.into_iter().for_each(|(seq, reply)| {
                    drop(reply.unbounded_send(Frame::reject(seq, failure)))
                });
            }
        }
    }

    /// Fails after `ms`, unless the returned sender is dropped first.
    fn time_handshake(self: &Rc<Self>, ms: u32) -> oneshot::Sender<()> {
        let (timer, stopped) = oneshot::channel();
        let this = Rc::clone(self);
        spawn(async move {
            if before(sleep(ms), stopped).await.is_none() {
                this.fail(worker_failed(&format!("it did not answer within {ms} ms")));
            }
        });
        timer
    }

    /// Sends a frame of `kind`. If the call is dropped before its last reply, sends `abort`.
    fn call(self: Rc<Self>, kind: Kind, abort: Option<Kind>, fields: &[(&str, JsValue)]) -> Call {
        if matches!(*self.phase.borrow(), Phase::Failed(_))
            && kind != Kind::Dispose
            && self.link.reopen()
        {
            self.phase.take();
        }
        let seq = self.last_seq.get() + 1;
        self.last_seq.set(seq);
        let (reply, replies) = mpsc::unbounded();
        self.calls.borrow_mut().insert(seq, reply);
        self.link.hold(true);
        self.post(
            fields
                .iter()
                .fold(Frame::new(kind, Some(seq)), |frame, (key, value)| frame.with(key, value)),
        );
        Call { remote: self, seq, abort, replies }
    }
}

struct Call {
    remote: Rc<Remote>,
    seq: u32,
    abort: Option<Kind>,
    replies: mpsc::UnboundedReceiver<Frame>,
}

impl Call {
    /// The next reply, or `None` after the last.
    async fn reply(&mut self) -> Result<Option<Frame>, Failure> {
        match self.replies.next().await {
            Some(frame) if frame.kind == Kind::Reject => Err(frame.failure()),
            frame => Ok(frame.filter(|frame| frame.kind != Kind::EventEnd)),
        }
    }

    async fn value(mut self) -> Result<JsValue, Failure> {
        Ok(self.reply().await?.map(|ack| ack.get("value")).unwrap_or_default())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let unanswered = self.remote.calls.borrow_mut().remove(&self.seq).is_some();
        if let Some(abort) = self.abort.filter(|_| unanswered) {
            self.remote.post(Frame::new(abort, Some(self.seq)));
        }
        self.remote.link.hold(!self.remote.calls.borrow().is_empty());
    }
}

impl Backend for Remote {
    fn ensure_ready(self: Rc<Self>) -> Pending<()> {
        Box::pin(async {
            self.call(Kind::EnsureReady, Some(Kind::EnsureReadyAbort), &[]).value().await.map(drop)
        })
    }

    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32> {
        let count = self.call(Kind::CountTokens, None, &[("messages", to_js(&messages))]).value();
        Box::pin(count.and_then(|count| future::ready(from_js("count", count))))
    }

    fn generate(
        self: Rc<Self>,
        Request { messages, opts }: Request,
    ) -> LocalBoxStream<'static, Result<EngineEvent, Failure>> {
        let fields = [("messages", to_js(&messages)), ("opts", to_js_as_json(&opts))];
        let call = self.call(Kind::GenerateStart, Some(Kind::GenerateAbort), &fields);
        Box::pin(stream::try_unfold(call, |mut call| async {
            let Some(frame) = call.reply().await? else { return Ok(None) };
            let event: EngineEvent = from_js("event", frame.get("event"))?;
            if event.is_terminal() {
                call.abort = None;
            }
            Ok(Some((event, call)))
        }))
    }

    fn dispose(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            if let Phase::Greeting { .. } = *self.phase.borrow() {
                // A host may already have made its engine.
                let _ = self
                    .link
                    .post(Frame::new(Kind::Dispose, Some(self.last_seq.get() + 1)).as_js());
            }
            if matches!(*self.phase.borrow(), Phase::Open) {
                let done = Rc::clone(&self).call(Kind::Dispose, None, &[]).value();
                before(sleep(DISPOSE_MS), done).await;
            }
            self.fail(worker_failed("it was disposed"));
            Ok(())
        })
    }
}
