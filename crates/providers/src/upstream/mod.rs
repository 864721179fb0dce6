//! One module per protocol. Each builds a request and reads payloads, and does no I/O.

pub mod openai;

use inbrowser_contract::{ModelMessage, ReasoningEffort};

/// What a message says: a tool's result, or else its text.
fn content(message: &ModelMessage) -> &str {
    message.result_json.as_deref().or(message.text.as_deref()).unwrap_or_default()
}

/// The level's name in most APIs; `None` for `off`, which each spells its own way.
fn level(effort: ReasoningEffort) -> Option<&'static str> {
    match effort {
        ReasoningEffort::Off => None,
        ReasoningEffort::Low => Some("low"),
        ReasoningEffort::Medium => Some("medium"),
        ReasoningEffort::High => Some("high"),
    }
}
