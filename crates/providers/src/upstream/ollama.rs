//! Ollama's own API. Its OpenAI imitation lacks `top_k`, and loses an error's message.

use inbrowser_contract::{FinishReason, ModelRequest, ReasoningEffort, Role, ToolCall};
use serde_json::{Value, json};

use super::{level, tool_names};
use crate::Config;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::http::Call;
use crate::json::{count, items, sparse, text};
use crate::turn::{PendingCall, Turn};

/// Where Ollama listens unless told otherwise.
pub const OLLAMA_URL: &str = "http://localhost:11434";

pub fn call(config: &Config, request: &ModelRequest) -> Result<Call, Fault> {
    let key = config.api_key.trim();
    let is_url = key.starts_with("http://") || key.starts_with("https://");
    if !is_url && !key.is_empty() && config.base_url.is_none() {
        let message =
            format!("For Ollama, set `apiKey` to the server's URL, such as {OLLAMA_URL}.");
        return Err(Fault::bad_request(message));
    }
    let (url, token) = if is_url { (key, "") } else { (OLLAMA_URL, key) };
    let body = sparse(json!({
        "model": config.model,
        "messages": messages(request),
        "stream": true,
        "tools": request.enabled_tools(),
        "think": request.reasoning_effort.map(|effort| think(&config.model, effort)),
        "format": request.response_format.as_ref().map(|format| &format.json_schema),
        // Otherwise a chat that outgrows the context loses its start, and nobody is told. That holds
        // for `overflow: "trim"` too, which must report what it drops.
        "truncate": false,
        "options": sparse(json!({
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_k": request.top_k,
            "seed": request.seed,
            "repeat_penalty": request.repetition_penalty,
            "num_predict": request.max_output_tokens,
            "stop": request.stop,
        })),
    }));
    Call::new(config, url, "api/chat", &body).key("authorization", "Bearer ", token)
}

/// gpt-oss needs a level and always thinks; other models take a switch.
fn think(model: &str, effort: ReasoningEffort) -> Value {
    let level = level(effort);
    if model.contains("gpt-oss") { level.unwrap_or("low").into() } else { level.is_some().into() }
}

fn messages(request: &ModelRequest) -> Value {
    let tool_name = tool_names(request);
    let call = |ToolCall { id, name, args, .. }: &ToolCall| {
        let function = json!({ "name": name, "arguments": args });
        json!({ "id": id, "function": function })
    };
    Value::from_iter(request.messages.iter().map(|message| {
        let result = Some(message).filter(|message| message.role == Role::Tool);
        sparse(json!({
            "role": message.role,
            "content": message.content(),
            "tool_calls": Value::from_iter(message.tool_calls.iter().map(call)),
            "tool_name": result.and_then(&tool_name),
            "tool_call_id": result.map(|result| &result.tool_call_id),
        }))
    }))
}

pub struct Reader;

impl Protocol for Reader {
    const JSON_LINES: bool = true;

    fn payload(&mut self, line: &Value, turn: &mut Turn) -> Result<(), Fault> {
        let message = &line["message"];
        turn.thinking(text(&message["thinking"]));
        turn.text(text(&message["content"]));
        turn.calls.extend(items(&message["tool_calls"]).iter().map(|call| PendingCall {
            id: text(&call["id"]).into(),
            name: text(&call["function"]["name"]).into(),
            args: call["function"]["arguments"].to_string(),
            signature: None,
        }));
        if line["done"] != true {
            return Ok(());
        }
        turn.usage.prompt_tokens = count(&line["prompt_eval_count"]).unwrap_or(0);
        turn.usage.output_tokens = count(&line["eval_count"]).unwrap_or(0);
        turn.finish = match text(&line["done_reason"]) {
            "stop" => Some(FinishReason::Stop),
            "length" => Some(FinishReason::Length),
            _ => None,
        };
        turn.end()
    }
}
