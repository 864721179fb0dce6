//! Tells an engine's owner what happens: the TypeScript face, or a worker's host.

use std::rc::Rc;

use inbrowser_contract::engine::{EngineState, LoadProgress};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::to_js_as_json;
use js_sys::Function;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use crate::field::Field;

/// Why an engine is in the state `error`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Tsify)]
pub struct EngineError {
    /// The kind of failure, for programs.
    pub code: ErrorCode,
    /// The cause and the remedy, for people.
    pub message: String,
    /// Whether another load may succeed with nothing changed, as it may after an outage.
    pub retryable: bool,
}

/// An engine's `model` and `capabilities`. They pass as the user wrote them, with any added fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Identity {
    pub model: Value,
    pub capabilities: Value,
}

impl Identity {
    /// Reads whatever has the two fields: an engine, its options or an `init-ack`.
    pub fn read(source: &impl Field) -> Self {
        let read = |name| source.get(name).json().unwrap_or_default();
        Self { model: read("model"), capabilities: read("capabilities") }
    }
}

/// Something that happened to an engine.
#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    /// It entered a state. The state `error` comes with its cause.
    State(EngineState, Option<EngineError>),
    /// Its load took a step.
    Load(LoadProgress),
    /// A worker's host said which engine it has made.
    Identity(Identity),
}

impl Notice {
    /// `None` if `state` is none of ours.
    pub fn read_state<F: Field>(state: F, error: F) -> Option<Self> {
        Some(Self::State(state.parse("state").ok()?, error.parse("error").ok()))
    }

    /// `None` if `progress` is no step of a load.
    pub fn read_load(progress: impl Field) -> Option<Self> {
        progress.parse("progress").ok().map(Self::Load)
    }
}

#[derive(Clone)]
pub struct Emitter(Rc<dyn Fn(Notice)>);

impl Emitter {
    /// Tells the face, through its `emit(kind, value)`.
    pub fn new(emit: Function) -> Self {
        // The face catches what its listeners throw.
        let emit =
            move |kind: &str, value| drop(emit.call2(&JsValue::UNDEFINED, &kind.into(), &value));
        Self::from_fn(move |notice| match notice {
            Notice::State(state, error) => {
                // The cause goes first, so that a state listener can read it.
                if let Some(error) = error {
                    emit("error", to_js_as_json(&error));
                }
                emit("state", to_js_as_json(&state));
            }
            Notice::Load(progress) => emit("load", to_js_as_json(&progress)),
            Notice::Identity(identity) => emit("identity", to_js_as_json(&identity)),
        })
    }

    pub fn from_fn(listener: impl Fn(Notice) + 'static) -> Self {
        Self(Rc::new(listener))
    }

    pub fn state(&self, state: EngineState) {
        self.emit(Notice::State(state, None));
    }

    /// Enters the state `error`.
    pub fn error(&self, Failure { code, message }: Failure, retryable: bool) {
        self.emit(Notice::State(
            EngineState::Error,
            Some(EngineError { code, message, retryable }),
        ));
    }

    pub fn load(&self, progress: &LoadProgress) {
        self.emit(Notice::Load(progress.clone()));
    }

    pub fn emit(&self, notice: Notice) {
        (self.0)(notice);
    }
}
