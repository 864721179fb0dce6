//! An `Engine` as a `ModelClient`.

use std::future::ready;

use futures::{FutureExt, StreamExt, TryFutureExt};
use inbrowser_contract::engine::{EngineEvent, EngineMessage, EngineRole, GenerateOpts};
use inbrowser_contract::{
    ErrorCode, Failure, ModelEvent, ModelMessage, ModelRequest, ModelUsage, ReasoningEffort, Role,
};
use inbrowser_js::{EventPull, abortable_turn, from_js, get, to_failure, to_js};
use js_sys::{Array, JSON};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;
use web_sys::AbortSignal;

use crate::foreign::{ForeignEngine, settled};
use crate::request::{check_length, plain_json, with_plain_schemas};

/// The core of `createEngineModelClient(engine).chat`.
#[wasm_bindgen(js_name = engineChat)]
pub fn engine_chat(
    engine: ForeignEngine,
    request: JsValue,
    wait_for_load: bool,
    signal: Option<AbortSignal>,
) -> EventPull {
    let answer = ready(read(request)).and_then(move |request| async move {
        if !wait_for_load
            && get(&engine, "state")
                .as_string()
                .is_some_and(|state| state != "ready" && state != "disposed")
        {
            // A failed load shows in the engine's state, and the next chat starts another.
            spawn_local(settled(engine.ensure_ready(&JsValue::UNDEFINED)).map(drop));
            return Err(Failure::new(
                ErrorCode::NotReady,
                "The model is still loading. Try again when the engine is ready.",
            ));
        }
        let messages: Vec<_> = request.messages.iter().map(flatten).collect();
        Ok(engine
            .generate(to_js(&messages), to_js(&options(request)))
            .map(|event| Ok(translate(event))))
    });
    let events = answer.try_flatten_stream().map(|event| event.unwrap_or_else(ModelEvent::from));
    EventPull::new(abortable_turn(events, signal).map(|event| to_js(&event)))
}

fn read(request: JsValue) -> Result<ModelRequest, Failure> {
    let messages = get(&request, "messages");
    check_length(&messages)?;
    for message in Array::from(&messages).iter() {
        plain_json("toolCalls", get(&message, "toolCalls"))?;
    }
    // As for a provider, a field that is `undefined` is not there.
    let json = JSON::stringify(&with_plain_schemas(&request)?)
        .and_then(|json| JSON::parse(&String::from(json)));
    from_js("request", json.map_err(|thrown| to_failure(&thrown, ErrorCode::BadRequest))?)
}

/// An engine's chat has only text, so calls and results become lines of it.
fn flatten(message: &ModelMessage) -> EngineMessage {
    let text = message.text.as_deref().unwrap_or_default();
    let (role, text) = match message.role {
        Role::System => (EngineRole::System, text.to_owned()),
        Role::User => (EngineRole::User, text.to_owned()),
        Role::Assistant => {
            let calls = message
                .tool_calls
                .iter()
                .map(|call| format!("Tool call: {}({})", call.name, call.args));
            let lines = (!text.is_empty()).then(|| text.to_owned()).into_iter().chain(calls);
            (EngineRole::Assistant, lines.collect::<Vec<_>>().join("\n"))
        }
        Role::Tool => {
            let (name, result) = (message.name.as_deref(), message.result_json.as_deref());
            (
                EngineRole::User,
                format!("Tool {} result: {}", name.unwrap_or_default(), result.unwrap_or(text)),
            )
        }
    };
    EngineMessage { role, text }
}

fn options(request: ModelRequest) -> GenerateOpts {
    GenerateOpts {
        tools: Some(request.enabled_tools().to_vec()).filter(|tools| !tools.is_empty()),
        max_new_tokens: request.max_output_tokens,
        temperature: request.temperature,
        top_p: request.top_p,
        top_k: request.top_k,
        stop: Some(request.stop).filter(|stop| !stop.is_empty()),
        enable_thinking: request.reasoning_effort.map(|effort| effort != ReasoningEffort::Off),
        response_format: request.response_format,
        ..GenerateOpts::default()
    }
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
                ..ModelUsage::default()
            },
            finish_reason: Some(usage.finish_reason),
        },
        EngineEvent::Error { message, code, .. } => Failure { code, message }.into(),
    }
}
