//! The page's end of one session: it carries out on a link what its `Connection` decides.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::StreamExt;
use futures::channel::oneshot;
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_js::{describe, sleep, sleep_in_background, spawn, to_js_as_json};
use wasm_bindgen::prelude::*;

use super::connection::{Action, Connection, Replies, Reply};
use super::frame::{Seq, ToPage, ToWorker};
use crate::emitter::{Emitter, Notice};

/// How long a host gets to confirm a `dispose`. An engine may take a second to save its context.
const DISPOSE_MS: u32 = 2000;

#[wasm_bindgen]
extern "C" {
    /// `Link` in pkg/src/local/link.ts, which states what each member does.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Link;

    #[wasm_bindgen(method, getter, js_name = ownsWorker)]
    fn owns_worker(this: &Link) -> bool;
    #[wasm_bindgen(method)]
    fn attach(this: &Link, listener: LinkListener);
    #[wasm_bindgen(method, catch)]
    fn post(this: &Link, frame: &JsValue) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn init(this: &Link) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn hold(this: &Link, busy: bool);
    #[wasm_bindgen(method)]
    fn close(this: &Link, confirmed: bool);
    #[wasm_bindgen(method)]
    fn reopen(this: &Link) -> Link;
}

/// Hears what happens on a link.
#[wasm_bindgen]
pub struct LinkListener(Rc<Session>);

#[wasm_bindgen]
impl LinkListener {
    /// Handles a message from the worker.
    pub fn receive(&self, message: &JsValue) {
        if let Some(frame) = ToPage::read(message) {
            self.0.receive(frame);
        }
    }

    /// The worker did not load, threw or exited. One that has `ended` will never run again.
    pub fn fail(&self, cause: &str, ended: bool) {
        self.0.worker_ended.set(ended);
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

pub struct Session {
    link: Link,
    emitter: Emitter,
    connection: RefCell<Connection>,
    handshake_timeout_ms: Option<u32>,
    /// Dropping it stops the handshake's timer.
    handshake_timer: Cell<Option<oneshot::Sender<()>>>,
    worker_ended: Cell<bool>,
}

impl Session {
    /// The session of a `link` that has sent `init`. With no timeout, calls wait for the host for ever.
    pub fn open(link: Link, handshake_timeout_ms: Option<u32>, emitter: Emitter) -> Rc<Self> {
        let session = Rc::new(Self {
            link,
            emitter,
            connection: RefCell::new(Connection::new()),
            handshake_timeout_ms,
            handshake_timer: Cell::default(),
            worker_ended: Cell::default(),
        });
        session.link.attach(LinkListener(Rc::clone(&session)));
        session
    }

    /// Whether a new session could work after this one. Only the user can replace their own worker.
    pub fn can_reopen(&self) -> bool {
        self.link.owns_worker() || !self.worker_ended.get()
    }

    /// The session for the next call: this one, or a new one if this has failed.
    pub fn renewed(self: Rc<Self>) -> Rc<Self> {
        if self.connection.borrow().failure().is_none() || !self.can_reopen() {
            return self;
        }
        Self::open(self.link.reopen(), self.handshake_timeout_ms, self.emitter.clone())
    }

    /// Sends the frame that `start` makes. A call that is dropped before its last reply sends `abort`.
    pub fn call(
        self: Rc<Self>,
        start: impl FnOnce(Seq) -> ToWorker,
        abort: Option<fn(Seq) -> ToWorker>,
    ) -> Result<Call, Failure> {
        if let Some(failure) = self.connection.borrow().failure() {
            return Err(failure.clone());
        }
        let call = Call::new(&self, abort);
        self.time_handshake();
        self.send(start(call.seq));
        Ok(call)
    }

    /// Ends the session. Waits for the host to free its engine, if the host has ever answered.
    pub async fn dispose(self: Rc<Self>) {
        let greeting = self.connection.borrow().is_greeting();
        if !self.end(&worker_failed("it was disposed")) {
            return;
        }
        if greeting { self.abandon() } else { self.leave(sleep(DISPOSE_MS)).await }
    }

    fn receive(self: &Rc<Self>, frame: ToPage) {
        let action = self.connection.borrow_mut().receive(frame);
        match action {
            Some(Action::Greet) => self.check(self.link.init()),
            Some(Action::Open(identity, outbox)) => {
                self.handshake_timer.take();
                self.emitter.emit(Notice::Identity(identity));
                for frame in outbox {
                    self.send(frame);
                }
            }
            Some(Action::Emit(notice)) => self.emitter.emit(notice),
            Some(Action::Fail(failure)) => self.fail(failure),
            None => {}
        }
    }

    fn send(self: &Rc<Self>, frame: ToWorker) {
        let due = self.connection.borrow_mut().send(frame);
        if let Some(frame) = due {
            self.check(self.link.post(&to_js_as_json(&frame)));
        }
    }

    fn check(self: &Rc<Self>, posted: Result<(), JsValue>) {
        if let Err(thrown) = posted {
            self.fail(worker_failed(&describe(&thrown)));
        }
    }

    /// Starts the handshake's timer, at the first call that has to wait for the host.
    fn time_handshake(self: &Rc<Self>) {
        let greeting = self.connection.borrow().is_greeting();
        let Some(ms) = self.handshake_timeout_ms.filter(|_| greeting) else { return };
        let timer = self.handshake_timer.take().unwrap_or_else(|| {
            let (session, (timer, stopped)) = (Rc::clone(self), oneshot::channel());
            spawn(async move {
                if before(sleep(ms), stopped).await.is_none() {
                    session.fail(worker_failed(&format!("it did not answer within {ms} ms")));
                }
            });
            timer
        });
        self.handshake_timer.set(Some(timer));
    }

    fn fail(self: &Rc<Self>, failure: Failure) {
        if self.end(&failure) {
            self.abandon();
            self.emitter.error(failure, self.can_reopen());
        }
    }

    fn end(&self, failure: &Failure) -> bool {
        self.handshake_timer.take();
        self.connection.borrow_mut().end(failure)
    }

    /// Leaves without making the caller wait. A user's worker lives on, and its host must be told.
    fn abandon(self: &Rc<Self>) {
        if self.link.owns_worker() || self.worker_ended.get() {
            self.link.close(false);
        } else {
            spawn(self.leave(sleep_in_background(DISPOSE_MS)));
        }
    }

    /// Posts `dispose` at once, so that it is ahead of the next session's `init`. The future closes
    /// the link at the reply, or at `limit`.
    fn leave<Limit: Future>(
        self: &Rc<Self>,
        limit: Limit,
    ) -> impl Future<Output = ()> + use<Limit> {
        let mut call = Call::new(self, None);
        let frame: ToWorker = ToWorker::Dispose { seq: call.seq };
        // If this throws, no reply comes, and `limit` ends the wait.
        let _ = self.link.post(&to_js_as_json(&frame));
        async move {
            let confirmed = before(limit, call.next_reply()).await.is_some();
            call.session.link.close(confirmed);
        }
    }
}

/// A call that is under way.
pub struct Call {
    session: Rc<Session>,
    seq: Seq,
    abort: Option<fn(Seq) -> ToWorker>,
    replies: Replies,
}

impl Call {
    fn new(session: &Rc<Session>, abort: Option<fn(Seq) -> ToWorker>) -> Self {
        let (seq, replies) = session.connection.borrow_mut().start_call();
        session.link.hold(true);
        Self { session: Rc::clone(session), seq, abort, replies }
    }

    /// `None` after the last.
    pub async fn next_reply(&mut self) -> Result<Option<Reply>, Failure> {
        self.replies.next().await.transpose()
    }

    /// Notes that the host has finished, though its last frame may still be on its way.
    pub fn finish(&mut self) {
        self.abort = None;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let unanswered = self.session.connection.borrow_mut().end_call(self.seq);
        if let Some(abort) = self.abort.filter(|_| unanswered) {
            self.session.send(abort(self.seq));
        }
        let busy = self.session.connection.borrow().has_calls();
        self.session.link.hold(busy);
    }
}
