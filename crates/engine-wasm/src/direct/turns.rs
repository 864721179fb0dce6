//! Starts turns in the model, runs it for as long as it has any, and hands each event to its reader.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::{StreamExt, stream};
use inbrowser_contract::engine::between::{
    GrammarRequest, ModelCall, Progress, TurnId, TurnRequest,
};
use inbrowser_contract::engine::{EngineEvent, Priority};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_download::{BUSY_MS, Yielder};
use inbrowser_js::{random_u32, spawn};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use wasm_bindgen::JsValue;

use super::Direct;
use super::grammars::Matcher;
use super::tabs::InUse;
use crate::engine::Answer;
use crate::request::Request;

/// How many turns of each priority are in the model at once: two batches. The others wait here,
/// where they cost neither tokens nor a grammar.
const TURNS_IN_MODEL: usize = 32;

#[derive(Default)]
pub struct Turns {
    last_id: Cell<TurnId>,
    readers: RefCell<Vec<(TurnId, UnboundedSender<EngineEvent>)>>,
    /// One for each priority.
    lanes: [Lane; 3],
    is_running: Cell<bool>,
}

/// The way into the model. Both locks are fair, so turns enter in the order asked.
struct Lane {
    places: Arc<Semaphore>,
    /// A start takes milliseconds, so a burst goes one at a time and lets the thread read its messages.
    starting: Mutex<()>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(TURNS_IN_MODEL)), starting: Mutex::default() }
    }
}

impl Turns {
    pub fn fail_all(&self, failure: &Failure) {
        for (_, reader) in self.readers.take() {
            let _ = reader.unbounded_send(failure.clone().into());
        }
    }

    fn deliver(&self, turn: TurnId, event: EngineEvent) {
        if let Some((_, reader)) = self.readers.borrow().iter().find(|(id, _)| *id == turn) {
            let _ = reader.unbounded_send(event);
        }
    }
}

/// A turn in the model. Dropping it aborts it.
struct Turn {
    engine: Rc<Direct>,
    id: TurnId,
    priority: Priority,
    events: UnboundedReceiver<EngineEvent>,
    _held: (Option<Matcher>, Option<OwnedSemaphorePermit>, InUse),
}

impl Turn {
    async fn next(&mut self) -> Option<EngineEvent> {
        let event = self.events.next().await?;
        // So that a reload right after an answer finds its context. An interactive one cannot wait.
        if matches!(event, EngineEvent::Usage(_)) && self.priority != Priority::Interactive {
            self.engine.save_context().await;
        }
        Some(event)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.engine.turns.readers.borrow_mut().retain(|(id, _)| *id != self.id);
        let _ = self.engine.call_model(&ModelCall::Abort(self.id), &JsValue::UNDEFINED);
        self.engine.keep_running();
    }
}

impl Direct {
    /// Waits for a place and for the model, and starts an answer, or with `prefill` only its prompt.
    pub(super) async fn start(
        self: Rc<Self>,
        request: Request,
        prefill: bool,
    ) -> Result<Answer, Failure> {
        let id = self.turns.last_id.get() + 1;
        self.turns.last_id.set(id);
        let (request, grammar) = self.describe_turn(id, request, prefill)?;
        let priority = request.priority();

        let in_use = self.mark_in_use();
        let lane = &self.turns.lanes[priority as usize];
        let must_wait = lane.places.available_permits() == 0;
        let place = Arc::clone(&lane.places).acquire_owned().await.ok();
        if must_wait {
            // When a whole queue is aborted, this turn's own abort is among the unread messages.
            self.yielder.yield_now().await;
        }
        if let Some(grammar) = grammar.as_ref().filter(|_| !self.model.is_loaded()) {
            self.grammars.check(&self.runtime, grammar).await?;
        }
        self.ensure_loaded().await?;

        let _starting = lane.starting.lock().await;
        // The model may have crashed while others started.
        self.ensure_loaded().await?;
        let matcher = match grammar {
            Some(grammar) => Some(self.start_matcher(id, grammar).await?),
            None => None,
        };
        let attached = matcher.as_ref().map(Matcher::module).unwrap_or_default();
        self.call_model(&ModelCall::Start(Box::new(request)), &attached)?;

        let (reader, events) = mpsc::unbounded();
        self.turns.readers.borrow_mut().push((id, reader));
        self.keep_running();
        let engine = Rc::clone(&self);
        let turn = Turn { engine, id, priority, events, _held: (matcher, place, in_use) };
        self.yielder.yield_if_due().await;
        Ok(stream::unfold(turn, async |mut turn| Some((Ok(turn.next().await?), turn)))
            .boxed_local())
    }

    /// What the model is asked, and the grammar if the answer has one.
    fn describe_turn(
        &self,
        id: TurnId,
        Request { messages, opts }: Request,
        prefill: bool,
    ) -> Result<(TurnRequest, Option<GrammarRequest>), Failure> {
        let capabilities = &self.options()?.preset.capabilities;
        let has_tools = !opts.tools().is_empty();
        if has_tools && !capabilities.supports_tools {
            let message = "This model was not trained to call tools. Leave `tools` out, or use \
                           `smollm2_1_7b`.";
            return Err(Failure::new(ErrorCode::Unsupported, message));
        }
        let thinks = opts.enable_thinking == Some(true);
        let mut thinking = capabilities
            .supports_thinking
            .then(|| capabilities.thinking_tags.clone().unwrap_or_default());
        thinking.iter_mut().for_each(|tags| tags.implicit_open &= thinks);
        let is_constrained = !prefill && (has_tools || opts.response_format.is_some());
        let grammar = is_constrained.then(|| GrammarRequest {
            opts: opts.clone(),
            thinking: thinking.clone().filter(|_| thinks),
        });
        Ok((TurnRequest { id, messages, opts, thinking, prefill, entropy: random_u32() }, grammar))
    }

    /// Runs the model until it is idle, unless that is being done.
    pub(super) fn keep_running(self: &Rc<Self>) {
        if self.turns.readers.borrow().is_empty() || self.turns.is_running.replace(true) {
            return;
        }
        let this = Rc::clone(self);
        spawn(async move {
            let yielder = Yielder::new(&this.runtime);
            loop {
                yielder.yield_now().await;
                if !this.run_slice() {
                    break;
                }
            }
            this.turns.is_running.set(false);
            this.save_context().await;
        });
    }

    /// Runs the model for a few milliseconds. Returns whether it has more to do.
    fn run_slice(self: &Rc<Self>) -> bool {
        let progress = self.with_model(|model| model.call(&ModelCall::Run(BUSY_MS)));
        let Ok(Progress { events, wanted, wanted_at, idle }) =
            progress.inspect_err(|failure| self.turns.fail_all(failure))
        else {
            return false;
        };
        for (turn, event) in events {
            // The model would have trapped itself, so this is the grammar.
            if let EngineEvent::Error { code: ErrorCode::Crashed, .. } = event {
                self.grammars.unload();
            }
            self.turns.deliver(turn, event);
        }
        self.restore(wanted, wanted_at);
        if !idle {
            self.note_new_context();
        }
        !idle
    }
}
