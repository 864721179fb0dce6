//! The worker's side: frames in, calls on an engine, frames out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::{self, AbortHandle, LocalBoxFuture};
use futures::{FutureExt, StreamExt};
use inbrowser_contract::{ErrorCode, Failure, one_ending};
use inbrowser_js::{AbortOnDrop, get, spawn, to_js_as_json};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::frame::{Frame, Kind};
use crate::foreign::{ForeignEngine, Subscription, failure, settled, with_signal};

/// The core of `hostEngineInWorker`.
#[wasm_bindgen]
pub struct Host {
    factory: Function,
    page: Page,
    hosted: RefCell<Option<Hosted>>,
    running: Rc<RefCell<BTreeMap<u32, AbortHandle>>>,
}

#[derive(Clone)]
struct Page(Function);

impl Page {
    fn post(&self, frame: Frame) {
        // A page that has gone has no use for an error.
        let _ = self.0.call1(&JsValue::UNDEFINED, frame.as_js());
    }

    fn answer(&self, seq: u32, result: Result<JsValue, Failure>) {
        self.post(match result {
            Ok(value) => Frame::new(Kind::Ack, Some(seq)).with("value", &value),
            Err(failure) => Frame::reject(seq, &failure),
        });
    }
}

struct Hosted {
    engine: ForeignEngine,
    _subscriptions: [Subscription; 2],
}

#[wasm_bindgen]
impl Host {
    /// A host that makes its engine with `factory(opts)`, and answers through `post(frame)`.
    #[wasm_bindgen(constructor)]
    pub fn new(factory: Function, post: Function) -> Self {
        Self { factory, page: Page(post), hosted: RefCell::default(), running: Rc::default() }
    }

    /// Handles a message from the page.
    pub fn receive(&self, message: JsValue) {
        let Some(frame) = Frame::read(message) else { return };
        let engine = self.hosted.borrow().as_ref().map(|hosted| hosted.engine.clone());
        let page = self.page.clone();
        match (frame.kind, frame.seq, engine) {
            (Kind::Init, _, engine) => {
                self.page.post(match engine.map_or_else(|| self.create(&frame.get("opts")), Ok) {
                    Ok(engine) => ["model", "capabilities"]
                        .into_iter()
                        .fold(Frame::new(Kind::InitAck, None), |ack, key| {
                            ack.with(key, &get(&engine, key))
                        }),
                    Err(thrown) => Frame::reject(0, &failure(thrown)),
                })
            }
            (Kind::EnsureReadyAbort | Kind::GenerateAbort, Some(seq), _) => {
                self.running.borrow_mut().remove(&seq).inspect(AbortHandle::abort);
            }
            (Kind::Dispose, Some(seq), _) => {
                spawn(self.close().map(move |result| page.answer(seq, result)))
            }
            (Kind::EnsureReady, Some(seq), Some(engine)) => self.run(seq, async move {
                let waiting = AbortOnDrop::default();
                page.answer(
                    seq,
                    settled(
                        engine.ensure_ready(&with_signal(&JsValue::UNDEFINED, &waiting.signal())),
                    )
                    .await,
                );
            }),
            (Kind::CountTokens, Some(seq), Some(engine)) => self.run(seq, async move {
                page.answer(seq, settled(engine.count_tokens(&frame.get("messages"))).await);
            }),
            (Kind::GenerateStart, Some(seq), Some(engine)) => self.run(seq, async move {
                let mut events =
                    one_ending(engine.generate(frame.get("messages"), frame.get("opts")))
                        .boxed_local();
                while let Some(event) = events.next().await {
                    page.post(
                        Frame::new(Kind::Event, Some(seq)).with("event", &to_js_as_json(&event)),
                    );
                }
                page.post(Frame::new(Kind::EventEnd, Some(seq)));
            }),
            (Kind::EnsureReady | Kind::CountTokens | Kind::GenerateStart, Some(seq), None) => {
                page.answer(seq, Err(gone()));
            }
            _ => {}
        }
    }

    /// Ends the page's calls, and disposes the engine.
    pub fn dispose(&self) {
        self.page.post(Frame::reject(0, &gone()));
        spawn(self.close().map(drop));
    }
}

impl Host {
    fn create(&self, options: &JsValue) -> Result<ForeignEngine, JsValue> {
        let engine: ForeignEngine =
            self.factory.call1(&JsValue::UNDEFINED, options)?.unchecked_into();
        let (page, source) = (self.page.clone(), engine.clone());
        let states = engine.subscribe("state", move |state| {
            let frame = Frame::new(Kind::State, None).with("value", &state);
            page.post(frame.with("error", &get(&source, "error")));
        })?;
        let page = self.page.clone();
        let loads = engine.subscribe("load", move |progress| {
            page.post(Frame::new(Kind::Load, None).with("value", &progress));
        })?;
        self.hosted
            .replace(Some(Hosted { engine: engine.clone(), _subscriptions: [states, loads] }));
        Ok(engine)
    }

    /// Runs a call until it ends, or until the page aborts it.
    fn run(&self, seq: u32, call: impl Future<Output = ()> + 'static) {
        let (call, handle) = future::abortable(call);
        let running = Rc::clone(&self.running);
        running.borrow_mut().insert(seq, handle);
        spawn(call.map(move |ended| drop(ended.map(|()| running.borrow_mut().remove(&seq)))));
    }

    fn close(&self) -> LocalBoxFuture<'static, Result<JsValue, Failure>> {
        self.running.take().values().for_each(AbortHandle::abort);
        let engine = self.hosted.take().map(|hosted| hosted.engine.clone());
        settled(engine.map_or(Ok(JsValue::UNDEFINED), |engine| engine.dispose())).boxed_local()
    }
}

fn gone() -> Failure {
    Failure::new(ErrorCode::WorkerFailed, "The worker no longer hosts the engine. Create another.")
}
