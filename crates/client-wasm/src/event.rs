use inbrowser_contract::{Failure, ModelEvent, Transient, TurnEvent};
use inbrowser_js::{get, to_js};
use js_sys::JSON;
use wasm_bindgen::JsValue;

/// A `ModelEvent` left as the object that JavaScript made: fields of a newer relay pass through,
/// and the module needs no JSON parser.
pub struct Event(pub JsValue);

impl Event {
    /// `None` for what is no JSON, or of a kind that this version does not know.
    pub fn parse(json: &str) -> Option<Self> {
        let event = Self(JSON::parse(json).ok()?);
        event.is(&["text", "thinking", "tool_call", "usage", "error"]).then_some(event)
    }

    pub fn is(&self, kinds: &[&str]) -> bool {
        get(&self.0, "kind").as_string().is_some_and(|kind| kinds.contains(&kind.as_str()))
    }
}

impl From<Failure> for Event {
    fn from(failure: Failure) -> Self {
        Self(to_js(&ModelEvent::from(failure)))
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
