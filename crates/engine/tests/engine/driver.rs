//! Drives a scheduler as the engine does, with a clock and a folder that the test controls.

use std::collections::BTreeMap;

use inbrowser_contract::engine::between::{CONTEXT_INDEX, Progress, TurnId, TurnRequest};
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, Role};
use inbrowser_engine::{Backend, Constraint, Cpu, Model, Scheduler};
use serde_json::{Value, from_value};

use crate::fixture::Files;

#[derive(Debug, Default, Clone)]
pub struct Answer {
    pub text: String,
    pub ending: Option<Result<EngineUsage, ErrorCode>>,
    /// The steps since the driver began, at its first event and at its last.
    pub steps: Option<[usize; 2]>,
}

impl Answer {
    pub fn usage(&self) -> EngineUsage {
        self.ending.unwrap().unwrap()
    }
}

pub struct Driver<B: Backend> {
    pub scheduler: Scheduler<B>,
    pub answers: BTreeMap<TurnId, Answer>,
    /// The saved context.
    pub folder: Files,
    /// Files that were asked for, and have yet to be supplied.
    pub wanted: Vec<String>,
    pub steps: usize,
    pub now: f64,
}

pub fn user(text: &str) -> ModelMessage {
    ModelMessage::new(Role::User, text)
}

pub fn request(messages: &[ModelMessage], opts: Value) -> TurnRequest {
    let (messages, opts) = (messages.to_vec(), from_value(opts).unwrap());
    TurnRequest { messages, opts, entropy: 1, ..TurnRequest::default() }
}

impl Driver<Cpu> {
    pub fn on_cpu(model: &Model) -> Self {
        Self::new(Scheduler::new(model.chat.clone(), model.cpu(), model.warm_up().unwrap()))
    }
}

impl<B: Backend> Driver<B> {
    pub fn new(scheduler: Scheduler<B>) -> Self {
        let (answers, folder, wanted, steps, now) = Default::default();
        Self { scheduler, answers, folder, wanted, steps, now }
    }

    pub fn try_start(
        &mut self,
        request: TurnRequest,
        constraint: Option<Box<dyn Constraint>>,
    ) -> Result<TurnId, Failure> {
        let id = self.answers.len() as TurnId;
        self.scheduler.start(TurnRequest { id, ..request }, constraint, self.now)?;
        self.answers.insert(id, Answer::default());
        Ok(id)
    }

    pub fn start(&mut self, messages: &[ModelMessage], opts: Value) -> TurnId {
        self.try_start(request(messages, opts), None).unwrap()
    }

    pub fn abort(&mut self, turn: TurnId) {
        self.scheduler.abort(turn);
        self.answers.get_mut(&turn).unwrap().ending.get_or_insert(Err(ErrorCode::Aborted));
    }

    /// Takes a step. Files are supplied only once the scheduler has nothing else to do.
    pub fn step(&mut self) {
        let mut progress = Progress::default();
        self.scheduler.step(|| self.now, &mut progress);
        self.steps += 1;
        for (turn, event) in progress.events {
            let answer = self.answers.get_mut(&turn).unwrap();
            assert!(answer.ending.is_none(), "{event:?} follows {:?}", answer.ending);
            answer.steps.get_or_insert([self.steps; 2])[1] = self.steps;
            match event {
                EngineEvent::Token { text } => answer.text += &text,
                EngineEvent::Usage(usage) => answer.ending = Some(Ok(usage)),
                EngineEvent::Error { code, .. } => answer.ending = Some(Err(code)),
                other => panic!("{other:?}"),
            }
        }
        self.wanted.extend(progress.wanted);
        if progress.idle {
            self.supply();
        }
    }

    /// Supplies the next file that is wanted.
    pub fn supply(&mut self) {
        if !self.wanted.is_empty() {
            let name = self.wanted.remove(0);
            self.scheduler.supply(&name, self.folder.get(&name).map_or(&[], Vec::as_slice));
        }
    }

    pub fn has_ended(&self, turn: TurnId) -> bool {
        self.answers[&turn].ending.is_some()
    }

    pub fn finish(&mut self, turn: TurnId) -> Answer {
        let deadline = self.steps + 200_000;
        while !self.has_ended(turn) {
            assert!(self.steps < deadline, "turn {turn} never ends");
            self.step();
        }
        self.answers[&turn].clone()
    }

    pub fn answer(&mut self, messages: &[ModelMessage], opts: Value) -> Answer {
        let turn = self.start(messages, opts);
        self.finish(turn)
    }

    /// Brings the folder up to date. Returns how many files that wrote.
    pub fn save(&mut self, limit_bytes: u64) -> usize {
        let index = self.folder.get(CONTEXT_INDEX).map_or(&[][..], Vec::as_slice);
        let plan = self.scheduler.plan_save(index, limit_bytes);
        for name in &plan.write {
            self.folder.insert(name.clone(), self.scheduler.export(name).unwrap());
        }
        self.folder.retain(|name, _| plan.keep.contains(name));
        plan.write.len()
    }

    pub fn with_folder(mut self, folder: Files) -> Self {
        self.scheduler.open_context(folder.get(CONTEXT_INDEX).map_or(&[], Vec::as_slice));
        Self { folder, ..self }
    }
}
