//! OpenAI's chat completions, and the servers that imitate them.

use inbrowser_contract::{FinishReason, ModelMessage, ModelRequest, ModelUsage, Role, ToolCall};
use serde_json::{Value, json};

use super::{level, penalises, refuse_unsupported};
use crate::Config;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::http::Call;
use crate::json::{count, items, sparse, text};
use crate::turn::{PendingCall, Turn};

const OPENAI_URL: &str = "https://api.openai.com/v1";

pub fn call(config: &Config, request: &ModelRequest) -> Result<Call, Fault> {
    if config.base_url.is_none() && config.api_key.is_empty() {
        return Err(Fault::bad_request("Set `baseUrl` to your server, or `apiKey` to use OpenAI."));
    }
    let base_url = config.base_url.as_deref().unwrap_or(OPENAI_URL);
    let mut body = body(config, request);
    body["stream_options"] = json!({ "include_usage": true });
    body["reasoning_effort"] = json!(effort(request));
    // OpenAI refuses these fields, and some of its imitators know no others.
    if ["api.openai.com/", ".azure.com/"].iter().any(|host| base_url.contains(host)) {
        body["max_completion_tokens"] = body["max_tokens"].take();
        body["top_k"].take();
        refuse_unsupported("OpenAI", &[("repetitionPenalty", penalises(request))])?;
    } else {
        // vLLM reads the first name and llama.cpp the second. Each passes over the other.
        body["repetition_penalty"] = json!(request.repetition_penalty);
        body["repeat_penalty"] = json!(request.repetition_penalty);
    }
    post(config, OPENAI_URL, body)
}

pub fn post(config: &Config, vendor_url: &str, body: Value) -> Result<Call, Fault> {
    let call = Call::new(config, vendor_url, "chat/completions", &sparse(body));
    call.key("authorization", "Bearer ", &config.api_key)
}

/// The fields that every dialect shares.
pub fn body(config: &Config, request: &ModelRequest) -> Value {
    json!({
        "model": config.model,
        "messages": Value::from_iter(request.messages.iter().map(message)),
        "stream": true,
        "tools": request.enabled_tools(),
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "seed": request.seed,
        "max_tokens": request.max_output_tokens,
        "stop": request.stop,
        "response_format": request.response_format.as_ref().map(|format| json!({
            "type": "json_schema",
            "json_schema": { "name": "response", "schema": format.json_schema, "strict": true },
        })),
    })
}

pub fn effort(request: &ModelRequest) -> Option<&'static str> {
    request.reasoning_effort.map(|effort| level(effort).unwrap_or("none"))
}

fn message(message: &ModelMessage) -> Value {
    let call = |ToolCall { id, name, args, .. }: &ToolCall| {
        let function = json!({ "name": name, "arguments": args.to_string() });
        json!({ "id": id, "type": "function", "function": function })
    };
    sparse(json!({
        "role": message.role,
        "content": message.content(),
        "tool_calls": Value::from_iter(message.tool_calls.iter().map(call)),
        "tool_call_id": message.tool_call_id.as_ref().filter(|_| message.role == Role::Tool),
    }))
}

#[derive(Default)]
pub struct Reader {
    /// The upstream's `index` of each of the turn's calls.
    indexes: Vec<Option<u64>>,
    refusal: String,
}

impl Protocol for Reader {
    fn payload(&mut self, chunk: &Value, turn: &mut Turn) -> Result<(), Fault> {
        let choice = &chunk["choices"][0];
        let delta = &choice["delta"];
        let reasoning = [&delta["reasoning_content"], &delta["reasoning"]].map(text);
        turn.thinking(reasoning.into_iter().find(|text| !text.is_empty()).unwrap_or_default());
        turn.text(text(&delta["content"]));
        self.refusal.push_str(text(&delta["refusal"]));
        for piece in items(&delta["tool_calls"]) {
            self.call_piece(piece, turn);
        }
        if chunk["usage"].is_object() {
            turn.usage = usage(&chunk["usage"]);
        }
        match text(&choice["finish_reason"]) {
            "stop" | "tool_calls" => turn.finish = Some(FinishReason::Stop),
            "length" => turn.finish = Some(FinishReason::Length),
            reason @ "content_filter" => return Err(Fault::refused(reason)),
            reason @ ("error" | "abort") => return Err(Fault::gave_up(reason)),
            _ => {}
        }
        Ok(())
    }

    fn done(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        if self.refusal.is_empty() { turn.end() } else { Err(Fault::refused(&self.refusal)) }
    }
}

impl Reader {
    fn call_piece(&mut self, piece: &Value, turn: &mut Turn) {
        let (index, id) = (piece["index"].as_u64(), text(&piece["id"]));
        // Some servers give every call the same index, or none: a new id starts a new call.
        let known = self.indexes.iter().rposition(|&known| known == index);
        let known = known.filter(|&at| id.is_empty() || id == turn.calls[at].id);
        let at = known.unwrap_or_else(|| {
            self.indexes.push(index);
            turn.calls.push(PendingCall { id: id.into(), ..PendingCall::default() });
            turn.calls.len() - 1
        });
        let (call, function) = (&mut turn.calls[at], &piece["function"]);
        if call.name.is_empty() {
            call.name = text(&function["name"]).into();
        }
        call.args.push_str(text(&function["arguments"]));
    }
}

fn usage(usage: &Value) -> ModelUsage {
    ModelUsage {
        prompt_tokens: count(&usage["prompt_tokens"]).unwrap_or(0),
        output_tokens: count(&usage["completion_tokens"]).unwrap_or(0),
        cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"]),
        reasoning_tokens: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        cost_usd: usage["cost"].as_f64(),
        dropped_messages: None,
    }
}
