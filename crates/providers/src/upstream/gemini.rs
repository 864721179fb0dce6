//! Google's Gemini API.

use inbrowser_contract::{
    FinishReason, ModelMessage, ModelRequest, ModelUsage, ReasoningEffort, Role, ToolSpec,
};
use serde_json::{Value, json};

use super::{
    Signature, alternating, budget, penalises, refuse_unsupported, system_text, tool_names, version,
};
use crate::Config;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::http::Call;
use crate::json::{count, items, json_or_text, overlay, sparse, text};
use crate::turn::{PendingCall, Turn};

/// Holds the call's `thoughtSignature`. Of parallel calls, only the first has one.
const THOUGHT: Signature = Signature("gemini.1:");
/// What Gemini 3 accepts on a call that another model made.
const FOREIGN_THOUGHT: &str = "skip_thought_signature_validator";

pub fn call(config: &Config, request: &ModelRequest) -> Result<Call, Fault> {
    let model = config.model.strip_prefix("models/").unwrap_or(&config.model);
    // The name goes into the URL's path.
    if !model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        return Err(Fault::bad_request("Set `model` to a name such as `gemini-2.5-flash`."));
    }
    refuse_unsupported("Gemini", &[("repetitionPenalty", penalises(request))])?;
    let declarations = Vec::from_iter(request.enabled_tools().iter().map(declaration));
    let schema = request.response_format.as_ref().map(|format| &format.json_schema);
    let system = system_text(request).map(|text| json!({ "parts": [{ "text": text }] }));
    let tools =
        (!declarations.is_empty()).then(|| json!([{ "functionDeclarations": declarations }]));
    let body = sparse(json!({
        "contents": contents(request, version(model).0 >= 3),
        "systemInstruction": system,
        "tools": tools,
        "generationConfig": sparse(json!({
            "temperature": request.temperature,
            "topP": request.top_p,
            "topK": request.top_k,
            "seed": request.seed,
            "maxOutputTokens": request.max_output_tokens,
            "stopSequences": request.stop,
            "responseMimeType": schema.map(|_| "application/json"),
            "responseJsonSchema": schema,
            "thinkingConfig": request.reasoning_effort.map(|effort| thinking(model, effort)),
        })),
    }));
    let path = format!("v1beta/models/{model}:streamGenerateContent?alt=sse");
    let call = Call::new(config, "https://generativelanguage.googleapis.com", &path, &body);
    call.key("x-goog-api-key", "", &config.api_key)
}

fn thinking(model: &str, effort: ReasoningEffort) -> Value {
    let shown = effort != ReasoningEffort::Off;
    match version(model) {
        (3.., _) => {
            let level = match effort {
                ReasoningEffort::Off | ReasoningEffort::Low => "LOW",
                ReasoningEffort::Medium if !model.contains("-3-pro") => "MEDIUM",
                ReasoningEffort::Medium | ReasoningEffort::High => "HIGH",
            };
            json!({ "includeThoughts": shown, "thinkingLevel": level })
        }
        (2, 5..) => {
            let least = if model.contains("-pro") { 128 } else { 0 };
            json!({ "includeThoughts": shown, "thinkingBudget": budget(effort).max(least) })
        }
        _ => Value::Null,
    }
}

fn declaration(spec: &ToolSpec) -> Value {
    let function = spec.function();
    json!({
        "name": function.name,
        "description": function.description,
        // `parameters` takes only a subset of JSON Schema.
        "parametersJsonSchema": function.parameters,
    })
}

fn contents(request: &ModelRequest, checks_signatures: bool) -> Value {
    let tool_name = tool_names(request);
    let turns = request.messages.iter().map(|message| match message.role {
        Role::System => ("user", Vec::new()),
        Role::User => ("user", parts(message, checks_signatures)),
        Role::Assistant => ("model", parts(message, checks_signatures)),
        Role::Tool => {
            let response = sparse(json!({
                "id": message.tool_call_id,
                "name": tool_name(message),
                "response": { "output": json_or_text(message.content()) },
            }));
            ("user", vec![json!({ "functionResponse": response })])
        }
    });
    alternating("parts", turns)
}

fn parts(message: &ModelMessage, checks_signatures: bool) -> Vec<Value> {
    let thought = THOUGHT.open(message);
    let mut thought = thought.as_str().or(checks_signatures.then_some(FOREIGN_THOUGHT));
    let calls = message.tool_calls.iter().map(|call| {
        let call = json!({ "id": call.id, "name": call.name, "args": call.args });
        sparse(json!({ "functionCall": call, "thoughtSignature": thought.take() }))
    });
    let said = Some(message.content()).filter(|text| !text.is_empty());
    said.map(|text| json!({ "text": text })).into_iter().chain(calls).collect()
}

#[derive(Default)]
pub struct Reader {
    counters: Value,
}

impl Protocol for Reader {
    fn payload(&mut self, chunk: &Value, turn: &mut Turn) -> Result<(), Fault> {
        if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
            return Err(Fault::refused(reason));
        }
        overlay(&mut self.counters, &chunk["usageMetadata"]);
        let candidate = &chunk["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            read_part(part, turn);
        }
        let reason = text(&candidate["finishReason"]);
        let explained = || format!("{reason} {}", text(&candidate["finishMessage"]));
        match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            // Google says STOP after calls too; some of its imitators do not.
            "STOP" | "FUNCTION_CALL" => turn.finish = Some(FinishReason::Stop),
            "MAX_TOKENS" | "CONTINUATION" => turn.finish = Some(FinishReason::Length),
            "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => {
                return Err(Fault::refused(&explained()));
            }
            _ => return Err(Fault::bad_answer(&explained())),
        }
        Ok(())
    }

    /// There is no end marker but a finish reason, and usage may follow that.
    fn closed(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        turn.finish.ok_or_else(Fault::ended_early)?;
        let counter = |name| count(&self.counters[name]);
        let thoughts = counter("thoughtsTokenCount");
        let written = counter("candidatesTokenCount").unwrap_or(0);
        turn.usage = ModelUsage {
            prompt_tokens: counter("promptTokenCount").unwrap_or(0),
            output_tokens: written.saturating_add(thoughts.unwrap_or(0)),
            cached_tokens: counter("cachedContentTokenCount"),
            reasoning_tokens: thoughts,
            cost_usd: None,
            dropped_messages: None,
        };
        turn.end()
    }
}

fn read_part(part: &Value, turn: &mut Turn) {
    if let call @ Value::Object(_) = &part["functionCall"] {
        turn.calls.push(PendingCall {
            id: text(&call["id"]).into(),
            name: text(&call["name"]).into(),
            args: call["args"].to_string(),
            signature: part.get("thoughtSignature").map(|thought| THOUGHT.seal(thought)),
        });
    } else if part["thought"] == true {
        turn.thinking(text(&part["text"]));
    } else {
        turn.text(text(&part["text"]));
    }
}
