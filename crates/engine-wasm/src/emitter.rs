//! Tells the TypeScript face, which keeps the state and the listeners, what happens.

use inbrowser_contract::engine::{EngineState, LoadProgress};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::to_js;
use js_sys::Function;
use serde::{Deserialize, Serialize};
use tsify::Tsify;
use wasm_bindgen::prelude::*;

/// Why an engine is in the state `error`.
#[derive(Serialize, Deserialize, Tsify)]
pub struct EngineError {
    /// The kind of failure, for programs.
    pub code: ErrorCode,
    /// The cause and the remedy, for people.
    pub message: String,
    /// Whether another load may succeed with nothing changed, as it may after an outage.
    pub retryable: bool,
}

pub struct Emitter(Function);

impl Emitter {
    pub fn new(emit: Function) -> Self {
        Self(emit)
    }

    pub fn state(&self, state: EngineState) {
        self.emit("state", &to_js(&state));
    }

    /// Enters the state `error`. Its cause goes first, so that a state listener can read it.
    pub fn error(&self, Failure { code, message }: Failure, retryable: bool) {
        self.emit("error", &to_js(&EngineError { code, message, retryable }));
        self.state(EngineState::Error);
    }

    pub fn load(&self, progress: &LoadProgress) {
        self.emit("load", &to_js(progress));
    }

    pub fn emit(&self, kind: &str, value: &JsValue) {
        // The face catches what its listeners throw.
        let _ = self.0.call2(&JsValue::UNDEFINED, &kind.into(), value);
    }
}
