use inbrowser_contract::{ErrorCode, Failure, Transient, TurnEvent};
use inbrowser_js::{get, thrown_key, to_failure};
use js_sys::{JSON, Object, Reflect};
use wasm_bindgen::prelude::*;

use crate::machine::{Remedy, Setback};

/// A `ModelEvent` left as the object that JavaScript made: fields of a newer relay pass through,
/// and the module needs no JSON parser.
pub struct Event(pub JsValue);

impl Event {
    /// `None` for what is no JSON, or of a kind that this version does not know.
    pub fn parse(json: &str) -> Option<Self> {
        let event = Self(JSON::parse(json).ok()?);
        event.is(&["text", "thinking", "tool_call", "usage", "error"]).then_some(event)
    }

    /// The event for an `Error` of [`to_error`]'s, or for one with `fallback` as its code.
    pub fn failed(error: &JsValue, fallback: ErrorCode) -> Self {
        let event = Self::from(to_failure(error, fallback));
        for name in ["status", "retryable"] {
            set(&event.0, name, get(error, name));
        }
        event
    }

    /// The event for what a client threw.
    pub fn thrown(error: JsValue) -> Self {
        let event = Self::from(to_failure(&error, ErrorCode::UpstreamFailed));
        let _ = Reflect::set(&event.0, &thrown_key(), &error);
        event
    }

    pub fn is(&self, kinds: &[&str]) -> bool {
        get(&self.0, "kind").as_string().is_some_and(|kind| kinds.contains(&kind.as_str()))
    }
}

impl From<Failure> for Event {
    fn from(failure: Failure) -> Self {
        let event = Object::new();
        set(&event, "kind", "error");
        set(&event, "message", &failure.message);
        set(&event, "code", inbrowser_js::to_js(&failure.code));
        Self(event.into())
    }
}

impl TurnEvent for Event {
    fn is_terminal(&self) -> bool {
        self.is(&["usage", "error"])
    }
}

impl Transient for Event {
    fn retry_after_ms(&self) -> Option<u32> {
        let retryable = self.is(&["error"]) && get(&self.0, "retryable").is_truthy();
        retryable.then(|| get(&self.0, "retryAfterMs").as_f64().map_or(0, |ms| ms as u32))
    }
}

/// An `Error` with a `code`, and for a refusal its `status` and whether it is `retryable: false`.
pub fn to_error(Setback { failure, status, remedy, .. }: &Setback) -> JsValue {
    let error = inbrowser_js::to_error(failure);
    set(&error, "status", *status);
    set(&error, "retryable", (status.is_some() && *remedy == Remedy::Nothing).then_some(false));
    error
}

/// Gives one of our own objects a field, unless `value` is `undefined`.
pub fn set(object: &JsValue, name: &str, value: impl Into<JsValue>) {
    let value = value.into();
    if !value.is_undefined() {
        let _ = Reflect::set(object, &name.into(), &value);
    }
}
