use inbrowser_contract::{ModelMessage, ModelRequest, ReasoningEffort, Role, ToolCall, ToolSpec};
use serde_json::{Value, json};

use super::LAYOUT;
use crate::Config;
use crate::fault::Fault;
use crate::http::Call;
use crate::json::{count, items, sparse, text};
use crate::upstream::{
    alternating, budget, level, penalises, refuse_unsupported, system_text, version,
};

const MIN_THINKING_BUDGET: u32 = 1024;

pub fn call(config: &Config, request: &ModelRequest) -> Result<Call, Fault> {
    let unsupported = [("seed", request.seed.is_some()), ("repetitionPenalty", penalises(request))];
    refuse_unsupported("Anthropic's API", &unsupported)?;

    // Another vendor's model behind this API gets the oldest, most widely imitated dialect.
    let version = if config.model.contains("claude") { version(&config.model) } else { (0, 0) };
    let modern = version >= (4, 7);
    let max_tokens = request.max_output_tokens.unwrap_or(if version.0 < 4 { 4096 } else { 32_000 });
    let effort = request.reasoning_effort.filter(|&effort| effort != ReasoningEffort::Off);
    let thinking = effort.map(|effort| thinking(version, effort, max_tokens)).transpose()?;
    let samples = !modern && thinking.is_none();

    // A chat that holds calls must declare its tools even while they are switched off.
    let withheld = request.enabled_tools().len() < request.tools.len()
        && request.messages.iter().any(|message| !message.tool_calls.is_empty());
    let tools = if withheld { &request.tools } else { request.enabled_tools() };

    let body = sparse(json!({
        "model": config.model,
        "max_tokens": max_tokens,
        "stream": true,
        "system": system_text(request),
        "messages": messages(&request.messages),
        "tools": Value::from_iter(tools.iter().map(tool)),
        "tool_choice": withheld.then(|| json!({ "type": "none" })),
        "temperature": request.temperature.filter(|_| samples),
        "top_p": request.top_p.filter(|_| samples && request.temperature.is_none()),
        "top_k": request.top_k.filter(|_| samples),
        "stop_sequences": request.stop,
        "thinking": thinking,
        "output_config": sparse(json!({
            "effort": effort.filter(|_| version >= (4, 6)).and_then(level),
            "format": request.response_format.as_ref().map(|format| {
                json!({ "type": "json_schema", "schema": format.json_schema })
            }),
        })),
    }));

    // The newer API version has no sampling fields, so models that take them get the older one.
    let (api_version, key_header, prefix) = if modern {
        ("2026-10-21", "authorization", "Bearer ")
    } else {
        ("2023-06-01", "x-api-key", "")
    };
    let mut call = Call::new(config, "https://api.anthropic.com", "v1/messages", &body);
    call.headers.push(("anthropic-version", api_version.into()));
    call.headers.push(("anthropic-dangerous-direct-browser-access", "true".into()));
    call.key(key_header, prefix, &config.api_key)
}

fn thinking(version: (u8, u8), effort: ReasoningEffort, max_tokens: u32) -> Result<Value, Fault> {
    if version >= (4, 6) {
        let display = (version >= (4, 7)).then_some("summarized");
        return Ok(sparse(json!({ "type": "adaptive", "display": display })));
    }
    if max_tokens <= MIN_THINKING_BUDGET {
        let message = "This model needs `maxOutputTokens` above 1024 to think. Raise it.";
        return Err(Fault::bad_request(message));
    }
    let leaves_room = budget(effort).min(max_tokens / 5 * 4);
    Ok(json!({ "type": "enabled", "budget_tokens": leaves_room.max(MIN_THINKING_BUDGET) }))
}

fn tool(spec: &ToolSpec) -> Value {
    let function = spec.function();
    json!({
        "name": function.name,
        "description": function.description,
        "input_schema": function.parameters,
    })
}

fn messages(messages: &[ModelMessage]) -> Value {
    // Thinking is bound to all that precedes it, so only the current tool loop's is sent back:
    // an app may then edit or trim older turns.
    let starts_loop =
        |pair: &[ModelMessage]| pair[0].role != Role::Tool && pair[1].role == Role::User;
    let loop_start = messages.windows(2).rposition(starts_loop).map_or(0, |before| before + 1);
    let turns = messages.iter().enumerate().map(|(at, message)| match message.role {
        Role::System => ("user", Vec::new()),
        Role::User => ("user", Vec::from_iter(text_block(message.content()))),
        Role::Tool => ("user", vec![tool_result(message)]),
        Role::Assistant if at < loop_start => ("assistant", reply(message, &[])),
        Role::Assistant => ("assistant", reply(message, items(&LAYOUT.open(message)))),
    });
    alternating("content", turns)
}

/// An assistant message's blocks in the order of `layout`, then whatever that leaves over.
fn reply(message: &ModelMessage, layout: &[Value]) -> Vec<Value> {
    let mut rest = message.content();
    let mut calls = message.tool_calls.iter().map(tool_use);
    let mut blocks: Vec<_> = layout
        .iter()
        .filter_map(|block| match text(&block["type"]) {
            "thinking" | "redacted_thinking" => Some(block.clone()),
            "tool_use" => calls.next(),
            _ => {
                let piece;
                let bytes = count(&block["bytes"])? as usize;
                (piece, rest) = rest.split_at_checked(bytes).unwrap_or((rest, ""));
                text_block(piece)
            }
        })
        .collect();
    blocks.extend(text_block(rest).into_iter().chain(calls));
    blocks
}

/// `None` for blank text, which the API refuses.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn tool_use(call: &ToolCall) -> Value {
    json!({ "type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": call.args })
}

fn tool_result(message: &ModelMessage) -> Value {
    let id = plain_id(message.tool_call_id.as_deref().unwrap_or_default());
    json!({ "type": "tool_result", "tool_use_id": id, "content": message.content() })
}

/// Other providers' ids hold characters that this API refuses.
fn plain_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}
