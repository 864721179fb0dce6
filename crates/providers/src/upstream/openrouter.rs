//! OpenRouter: chat completions, plus the reasoning details that its models want back.

use inbrowser_contract::ModelRequest;
use serde_json::{Value, json};

use super::{Signature, openai, penalises};
use crate::Config;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::http::Call;
use crate::json::{append, items, text};
use crate::turn::Turn;

/// Holds the reply's whole `reasoning_details` list.
const DETAILS: Signature = Signature("openrouter.1:");

pub fn call(config: &Config, request: &ModelRequest) -> Result<Call, Fault> {
    let mut body = openai::body(config, request);
    body["reasoning"] = json!(openai::effort(request).map(|effort| json!({ "effort": effort })));
    body["repetition_penalty"] = json!(request.repetition_penalty);
    // Otherwise OpenRouter may choose a host that lacks these fields, and drop them in silence.
    if request.seed.is_some() || penalises(request) {
        body["provider"] = json!({ "require_parameters": true });
    }
    for (at, message) in request.messages.iter().enumerate() {
        if let details @ Value::Array(_) = DETAILS.open(message) {
            body["messages"][at]["reasoning_details"] = details;
        }
    }
    openai::post(config, "https://openrouter.ai/api/v1", body)
}

#[derive(Default)]
pub struct Reader {
    completions: openai::Reader,
    details: Vec<Value>,
}

impl Protocol for Reader {
    fn payload(&mut self, chunk: &Value, turn: &mut Turn) -> Result<(), Fault> {
        let delta = &chunk["choices"][0]["delta"];
        for piece in items(&delta["reasoning_details"]).iter().filter(|piece| piece.is_object()) {
            // Where `reasoning` is there too, it repeats this text.
            if text(&delta["reasoning"]).is_empty() {
                turn.thinking(&[text(&piece["text"]), text(&piece["summary"])].concat());
            }
            self.add_detail(piece);
        }
        self.completions.payload(chunk, turn)
    }

    fn done(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        if let Some(first) = turn.calls.first_mut().filter(|_| !self.details.is_empty()) {
            first.signature = Some(DETAILS.seal(&json!(self.details)));
        }
        self.completions.done(turn)
    }
}

impl Reader {
    /// Text arrives in pieces and its signature in a last one, but it must go back whole.
    fn add_detail(&mut self, piece: &Value) {
        let continued = self.details.last_mut().filter(|last| {
            let same_block = ["type", "index"].iter().all(|name| last[name] == piece[name]);
            same_block
                && last["type"] != "reasoning.encrypted"
                && text(&last["signature"]).is_empty()
        });
        let Some(last) = continued else { return self.details.push(piece.clone()) };
        for (name, value) in piece.as_object().into_iter().flatten() {
            match (name.as_str(), value) {
                (_, Value::Null) => {}
                ("text" | "summary", value) => append(&mut last[name], text(value)),
                (_, value) => last[name] = value.clone(),
            }
        }
    }
}
