//! The worker's side: frames in, calls on an engine, frames out.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures::future::Abortable;
use futures::{FutureExt, Stream, StreamExt};
use inbrowser_contract::engine::EngineEvent;
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, spawn, to_js_as_json};
use js_sys::{Function, JSON};
use serde_json::Value;
use wasm_bindgen::prelude::*;

use super::frame::{Outcome, SESSION_FAILED, Seq, ToPage, ToWorker};
use super::sessions::Sessions;
use super::status::Status;
use crate::direct;
use crate::emitter::{Emitter, Notice};
use crate::engine::{Engine, Pending, answer};
use crate::field::Field;
use crate::foreign::{Adapter, ForeignEngine, failure};
use crate::request::{Request, read_messages};
use crate::runtime::Runtime;

/// The session of a frame that names none.
const DEFAULT_SESSION: &str = "default";

#[wasm_bindgen]
extern "C" {
    /// `EngineSource` in pkg/src/local/host.ts.
    #[wasm_bindgen(typescript_type = "object")]
    pub type EngineSource;

    #[wasm_bindgen(method, getter)]
    fn factory(this: &EngineSource) -> Option<Function>;
    #[wasm_bindgen(method, catch)]
    fn direct(this: &EngineSource, opts: &JsValue) -> Result<DirectParts, JsValue>;

    type DirectParts;
    #[wasm_bindgen(method, getter)]
    fn options(this: &DirectParts) -> JsValue;
    #[wasm_bindgen(method, getter)]
    fn runtime(this: &DirectParts) -> Runtime;
}

/// The core of `hostEngineInWorker`, and of the packaged worker.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Host(Rc<Inner>);

struct Inner {
    source: EngineSource,
    post: Function,
    /// Never borrowed across a call into an engine, which may emit a notice at any time.
    sessions: RefCell<Sessions<Rc<dyn Engine>>>,
}

#[wasm_bindgen]
impl Host {
    /// A host that takes its engines from `source`, and answers through `post(frame, session)`.
    #[wasm_bindgen(constructor)]
    pub fn new(source: EngineSource, post: Function) -> Self {
        Self(Rc::new(Inner { source, post, sessions: RefCell::new(Sessions::new()) }))
    }

    /// Handles a message from the page.
    pub fn receive(&self, message: &JsValue) {
        if let Some(frame) = ToWorker::read(message) {
            let session = message.get("session").text();
            self.handle(session.unwrap_or_else(|| DEFAULT_SESSION.into()), frame);
        }
    }

    /// The session that is to start the next helper thread, if there is any session.
    #[wasm_bindgen(js_name = helperStarter)]
    pub fn helper_starter(&self) -> Option<String> {
        self.0.sessions.borrow().helper_starter().map(Into::into)
    }

    /// Ends every session, and disposes the engines.
    pub fn dispose(&self) {
        // With no session it is for all, so it also reaches those whose `init` is still on its way.
        let _ = self
            .0
            .post
            .call1(&JsValue::UNDEFINED, &to_js_as_json(&ToPage::reject(SESSION_FAILED, gone())));
        let engines = self.0.sessions.borrow_mut().leave_all();
        for engine in engines {
            spawn(engine.dispose().map(drop));
        }
    }
}

impl Host {
    fn handle(&self, session: String, frame: ToWorker<JsValue, JsValue>) {
        match frame {
            ToWorker::Init { opts } => match self.join(&session, &opts) {
                Ok(notices) => {
                    for notice in notices {
                        self.post(&session, &notice.into());
                    }
                }
                Err(failure) => self.post(&session, &ToPage::reject(SESSION_FAILED, failure)),
            },
            ToWorker::EnsureReady { seq } => self.call(session, seq, &|engine| {
                Box::pin(async move { engine.ensure_ready().await.map(|()| ack(seq, None)) })
            }),
            ToWorker::CountTokens { seq, messages } => self.call(session, seq, &|engine| {
                let messages = read_messages(messages.clone());
                Box::pin(async move {
                    Ok(ack(seq, Some(Outcome::Count(engine.count_tokens(messages?).await?))))
                })
            }),
            ToWorker::Prefill { seq, messages, opts } => self.call(session, seq, &|engine| {
                let request = read_request(&messages, &opts);
                Box::pin(async move {
                    Ok(ack(seq, Some(Outcome::Usage(engine.prefill(request?).await?))))
                })
            }),
            ToWorker::ForgetContext { seq } => self.call(session, seq, &|engine| {
                Box::pin(async move { engine.forget_context().await.map(|()| ack(seq, None)) })
            }),
            ToWorker::GenerateStart { seq, messages, opts } => {
                self.call(session.clone(), seq, &|engine| {
                    let events = answer(engine, read_request(&messages, &opts));
                    Box::pin(self.clone().forward(session.clone(), seq, events))
                })
            }
            ToWorker::EnsureReadyAbort { seq }
            | ToWorker::GenerateAbort { seq }
            | ToWorker::PrefillAbort { seq } => {
                self.0.sessions.borrow_mut().end_call(&session, seq)
            }
            ToWorker::Dispose { seq } => self.leave(session, seq),
        }
    }

    /// Puts `session` on an engine, and gives the notices that describe it.
    fn join(&self, session: &str, opts: &JsValue) -> Result<Vec<Notice>, Failure> {
        let options = opts
            .json()
            .ok_or_else(|| Failure::bad_request("Make the engine's options plain JSON."))?;
        let joined = self.0.sessions.borrow_mut().join(session, &options);
        joined.map_or_else(|| self.add_engine(session, options, opts).map_err(failure), Ok)
    }

    /// Makes an engine from the options as they were `posted`, since JSON has no `Infinity`.
    fn add_engine(
        &self,
        session: &str,
        options: Value,
        posted: &JsValue,
    ) -> Result<Vec<Notice>, JsValue> {
        let (host, id) = (self.clone(), self.0.sessions.borrow_mut().new_engine_id());
        let emitter = Emitter::from_fn(move |notice| {
            let sessions = host.0.sessions.borrow_mut().notify(id, notice.clone());
            let frame = notice.into();
            for session in sessions {
                host.post(&session, &frame);
            }
        });
        let mut status = Status::from_options(&options);
        let engine: Rc<dyn Engine> = if let Some(factory) = self.0.source.factory() {
            let made: ForeignEngine = factory.call1(&JsValue::UNDEFINED, posted)?.unchecked_into();
            for notice in made.latest_notices().into_iter().flatten() {
                status.record(notice);
            }
            Rc::new(Adapter::new(made, emitter)?)
        } else {
            let parts = self.0.source.direct(posted)?;
            direct::open(&parts.options(), parts.runtime(), emitter)
        };
        let notices = status.replay();
        self.0.sessions.borrow_mut().add(session, id, options, engine, status);
        Ok(notices)
    }

    /// Posts an answer's events, and gives the frame that follows them.
    async fn forward(
        self,
        session: String,
        seq: Seq,
        events: impl Stream<Item = EngineEvent>,
    ) -> Result<ToPage, Failure> {
        let mut events = pin!(events);
        while let Some(event) = events.next().await {
            self.post(&session, &ToPage::Event { seq, event });
        }
        Ok(ToPage::EventEnd { seq })
    }

    /// Runs a call and posts its last frame, unless the page aborts it or its session ends first.
    fn call(&self, session: String, seq: Seq, start: &dyn Fn(Rc<dyn Engine>) -> Pending<ToPage>) {
        let started = self.0.sessions.borrow_mut().start_call(&session, seq);
        let Some((engine, abort)) = started else {
            return self.post(&session, &ToPage::reject(seq, gone()));
        };
        let (host, call) = (self.clone(), Abortable::new(start(engine), abort));
        spawn(async move {
            let Ok(last) = call.await else { return };
            host.0.sessions.borrow_mut().end_call(&session, seq);
            host.post(&session, &last.unwrap_or_else(|failure| ToPage::reject(seq, failure)));
        });
    }

    fn leave(&self, session: String, seq: Seq) {
        let unused = self.0.sessions.borrow_mut().leave(&session);
        let host = self.clone();
        spawn(async move {
            let disposed = match unused {
                Some(engine) => engine.dispose().await,
                None => Ok(()),
            };
            let reply = match disposed {
                Ok(()) => ack(seq, None),
                Err(failure) => ToPage::reject(seq, failure),
            };
            host.post(&session, &reply);
        });
    }

    fn post(&self, session: &str, frame: &ToPage) {
        // A page that has gone has no use for an error.
        let _ = self.0.post.call2(&JsValue::UNDEFINED, &to_js_as_json(frame), &session.into());
    }
}

fn ack(seq: Seq, value: Option<Outcome>) -> ToPage {
    ToPage::Ack { seq, value }
}

/// Checks a request as the face does, so that a frame written by hand gets the same errors.
fn read_request(messages: &JsValue, opts: &JsValue) -> Result<Request, Failure> {
    let not_json =
        |thrown| Failure::bad_request(format!("Make `opts` plain JSON. {}", describe(&thrown)));
    let json = JSON::stringify(opts).map_err(not_json)?.as_string().filter(|_| !opts.is_null());
    let json = format!(r#"{{"opts":{}}}"#, json.as_deref().unwrap_or("{}"));
    Request::read(messages.clone(), &json.into())
}

fn gone() -> Failure {
    let message = "The worker no longer hosts the engine. Call `hostEngineInWorker` there again.";
    Failure::new(ErrorCode::WorkerFailed, message)
}
