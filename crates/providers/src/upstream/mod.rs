//! One module per protocol. Each builds a request and reads payloads, and does no I/O.

pub mod anthropic;
pub mod claude;
pub mod gemini;
pub mod ollama;
pub mod openai;
pub mod openrouter;

use std::collections::HashMap;

use inbrowser_contract::{ErrorCode, Failure, ModelMessage, ModelRequest, ReasoningEffort, Role};
use serde_json::{Value, json};

/// Refuses the first of `fields` that the request asks for, since `upstream` has no place for it.
fn refuse_unsupported(upstream: &str, fields: &[(&str, bool)]) -> Result<(), Failure> {
    let Some((field, _)) = fields.iter().find(|(_, asked)| *asked) else { return Ok(()) };
    let message = format!("{upstream} takes no `{field}`. Leave it out, or use another provider.");
    Err(Failure::new(ErrorCode::Unsupported, message))
}

/// Whether the request asks for a repetition penalty. 1 is none, which every upstream can give.
fn penalises(request: &ModelRequest) -> bool {
    request.repetition_penalty.is_some_and(|penalty| penalty != 1.0)
}

/// The system messages as one text, for APIs that take it apart from the chat.
fn system_text(request: &ModelRequest) -> Option<String> {
    let system = request.messages.iter().filter(|message| message.role == Role::System);
    let texts: Vec<_> = system.map(ModelMessage::content).filter(|text| !text.is_empty()).collect();
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}

/// Finds the tool that a result belongs to, by its own `name` or else by its call.
fn tool_names<'a>(request: &'a ModelRequest) -> impl Fn(&'a ModelMessage) -> Option<&'a String> {
    let calls = request.messages.iter().flat_map(|message| &message.tool_calls);
    let names: HashMap<_, _> = calls.map(|call| (&call.id, &call.name)).collect();
    move |result| result.name.as_ref().or_else(|| names.get(result.tool_call_id.as_ref()?).copied())
}

/// Messages of the form `{role, <field>: [parts]}`. Neighbours of one role become one message,
/// since the results of parallel calls must arrive together, and empty messages are left out.
fn alternating(field: &str, turns: impl Iterator<Item = (&'static str, Vec<Value>)>) -> Value {
    let mut merged: Vec<(&str, Vec<Value>)> = Vec::new();
    for (role, parts) in turns.filter(|(_, parts)| !parts.is_empty()) {
        match merged.last_mut() {
            Some((last_role, last_parts)) if *last_role == role => last_parts.extend(parts),
            _ => merged.push((role, parts)),
        }
    }
    merged.into_iter().map(|(role, parts)| json!({ "role": role, field: parts })).collect()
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

/// The same levels as thinking tokens, for models that take a budget.
fn budget(effort: ReasoningEffort) -> u32 {
    match effort {
        ReasoningEffort::Off => 0,
        ReasoningEffort::Low => 2048,
        ReasoningEffort::Medium => 8192,
        ReasoningEffort::High => 24_576,
    }
}

/// The version in a name such as `claude-opus-4-5-20251101` or `gemini-2.5-pro`.
/// A name without one is an alias of a recent model.
fn version(model: &str) -> (u8, u8) {
    let number = |part: &str| part.parse().ok().filter(|_| part.len() <= 2);
    let mut parts = model.split(['-', '.', '@']).map(number).skip_while(Option::is_none);
    (parts.next().flatten().unwrap_or(u8::MAX), parts.next().flatten().unwrap_or(0))
}

/// The state that a provider wants back with a tool call. The tag keeps it from reaching another
/// provider when a chat changes models, and carries the format's version.
struct Signature(&'static str);

impl Signature {
    fn seal(&self, state: &Value) -> String {
        format!("{}{state}", self.0)
    }

    /// The state on a message's first call, or null.
    fn open(&self, message: &ModelMessage) -> Value {
        let sealed = message.tool_calls.first().and_then(|call| call.signature.as_deref());
        let state = sealed.and_then(|sealed| sealed.strip_prefix(self.0));
        state.and_then(|state| serde_json::from_str(state).ok()).unwrap_or_default()
    }
}
