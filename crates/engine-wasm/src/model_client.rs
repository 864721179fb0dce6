//! An `Engine` as a `ModelClient`.

use std::future::ready;

use futures::{StreamExt, TryFutureExt};
use inbrowser_contract::engine::{EngineEvent, EngineMessage, EngineRole, GenerateOpts};
use inbrowser_contract::{
    Failure, ModelEvent, ModelMessage, ModelRequest, ModelUsage, ReasoningEffort, Role, from_json,
};
use inbrowser_js::{EventPull, abortable_turn, to_js, to_js_as_json};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::foreign::ForeignEngine;
use crate::readiness::ready_without_download;
use crate::runtime::Store;

/// The core of `createEngineModelClient(engine).chat`.
#[wasm_bindgen(js_name = engineChat)]
pub fn engine_chat(
    engine: ForeignEngine,
    request: &str,
    wait_for_load: bool,
    store: Store,
    signal: Option<AbortSignal>,
) -> EventPull {
    let request = from_json::<ModelRequest>("the request", request.as_bytes());
    let answer = ready(request).and_then(move |request| async move {
        request.validate()?;
        if !wait_for_load {
            ready_without_download(&engine, &store).await?;
        }
        let messages: Vec<_> = request.messages.iter().map(flatten).collect();
        Ok(engine
            .generate(to_js(&messages), to_js_as_json(&options(request)))
            .map(|event| Ok(translate(event))))
    });
    let events = answer.try_flatten_stream().map(|event| event.unwrap_or_else(ModelEvent::from));
    EventPull::new(abortable_turn(events, signal).map(|event| to_js_as_json(&event)))
}

/// An engine's chat has only text, so calls and results become lines of it.
fn flatten(message: &ModelMessage) -> EngineMessage {
    let text = message.content();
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
            let name = message.name.as_deref().unwrap_or_default();
            (EngineRole::User, format!("Tool {name} result: {text}"))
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
