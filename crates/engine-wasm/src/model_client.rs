//! An `Engine` as a `ModelClient`.

use futures::{StreamExt, TryFutureExt};
use inbrowser_contract::engine::{EngineEvent, GenerateOpts, Priority};
use inbrowser_contract::{
    Failure, ModelEvent, ModelMessage, ModelRequest, ModelUsage, ReasoningEffort, from_json_strict,
};
use inbrowser_download::Store;
use inbrowser_js::{EventPull, abortable_turn, from_js, to_js, to_js_as_json};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::foreign::ForeignEngine;
use crate::readiness::ready_without_download;

/// These choose a relay's model and job, and change no answer here. `withFallback` and the chat
/// transport hand one request to an engine and to a relay.
const RELAY_FIELDS: &[&str] = &["provider", "model", "apiKey", "idempotencyKey"];

/// The core of `createEngineModelClient(engine).chat`.
#[wasm_bindgen(js_name = engineChat)]
pub fn engine_chat(
    engine: ForeignEngine,
    request: &str,
    wait_for_load: bool,
    priority: JsValue,
    store: Store,
    signal: Option<AbortSignal>,
) -> EventPull {
    let request = from_json_strict::<ModelRequest>("the request", request.as_bytes(), RELAY_FIELDS);
    let answer = async move {
        let (request, priority) = (request?, from_js("priority", priority)?);
        request.validate()?;
        if !wait_for_load {
            ready_without_download(&engine, &store).await?;
        }
        let messages: Vec<_> = request.messages.iter().map(ModelMessage::without_tools).collect();
        let events = engine.generate(to_js(&messages), to_js_as_json(&options(request, priority)));
        Ok(events.map(|event| Ok::<_, Failure>(translate(event))))
    };
    let events = answer.try_flatten_stream().map(|event| event.unwrap_or_else(ModelEvent::from));
    EventPull::new(abortable_turn(events, signal).map(|event| to_js_as_json(&event)))
}

/// Every field is named, so that one that is added to a request cannot be lost here.
fn options(request: ModelRequest, priority: Option<Priority>) -> GenerateOpts {
    let (sampling, tools) = (request.sampling(), request.enabled_tools().to_vec());
    let ModelRequest {
        reasoning_effort,
        max_output_tokens,
        stop,
        response_format,
        overflow,
        messages: _,
        tools: _,
        tool_use_enabled: _,
        temperature: _,
        top_p: _,
        top_k: _,
        seed: _,
        repetition_penalty: _,
    } = request;
    let mut opts = GenerateOpts {
        tools: Some(tools).filter(|tools| !tools.is_empty()),
        max_new_tokens: max_output_tokens,
        stop: Some(stop).filter(|stop| !stop.is_empty()),
        enable_thinking: reasoning_effort.map(|effort| effort != ReasoningEffort::Off),
        response_format,
        overflow,
        priority,
        ..GenerateOpts::default()
    };
    opts.set_sampling(sampling);
    opts
}

fn translate(event: EngineEvent) -> ModelEvent {
    match event {
        EngineEvent::Token { text } => ModelEvent::Text { text },
        EngineEvent::Thinking { text } => ModelEvent::Thinking { text },
        EngineEvent::ToolCall(call) => ModelEvent::ToolCall(call),
        EngineEvent::Usage(usage) => ModelEvent::Usage {
            usage: ModelUsage {
                prompt_tokens: usage.prompt_tokens,
                output_tokens: usage.output_tokens,
                cached_tokens: Some(usage.cached_tokens),
                dropped_messages: usage.dropped_messages,
                ..ModelUsage::default()
            },
            finish_reason: Some(usage.finish_reason),
        },
        EngineEvent::Error { message, code, .. } => Failure { code, message }.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn options_of(mut fields: Value, priority: Option<Priority>) -> Value {
        fields["messages"] = json!([]);
        json!(options(serde_json::from_value(fields).unwrap(), priority))
    }

    fn tools() -> Value {
        json!([{ "type": "function", "function": { "name": "f", "description": "", "parameters": {} } }])
    }

    #[test]
    fn fields_that_share_a_name_pass_unchanged() {
        let fields = json!({
            "temperature": 0.5,
            "topP": 0.9,
            "topK": 3,
            "seed": -7,
            "repetitionPenalty": 1.2,
            "overflow": "trim",
            "stop": ["x"],
            "responseFormat": { "jsonSchema": { "type": "string" } },
            "tools": tools(),
        });
        assert_eq!(options_of(fields.clone(), None), fields);
    }

    #[test]
    fn the_others_get_the_engines_names() {
        let fields = json!({ "maxOutputTokens": 7, "reasoningEffort": "low" });
        assert_eq!(
            options_of(fields, Some(Priority::Background)),
            json!({ "maxNewTokens": 7, "enableThinking": true, "priority": "background" })
        );
        let off = options_of(json!({ "reasoningEffort": "off" }), None);
        assert_eq!(off, json!({ "enableThinking": false }));
    }

    #[test]
    fn what_is_empty_or_withheld_is_left_to_the_engine() {
        let fields = json!({ "stop": [], "tools": tools(), "toolUseEnabled": false });
        assert_eq!(options_of(fields, None), json!({}));
    }
}
