//! An `Engine` as a `ModelClient`.

use std::future::ready;

use futures::{StreamExt, TryFutureExt};
use inbrowser_contract::engine::{EngineEvent, GenerateOpts};
use inbrowser_contract::{
    Failure, ModelEvent, ModelMessage, ModelRequest, ModelUsage, ReasoningEffort, from_json,
};
use inbrowser_download::Store;
use inbrowser_js::{EventPull, abortable_turn, to_js, to_js_as_json};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::foreign::ForeignEngine;
use crate::readiness::ready_without_download;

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
        let messages: Vec<_> = request.messages.iter().map(ModelMessage::without_tools).collect();
        Ok(engine
            .generate(to_js(&messages), to_js_as_json(&options(request)))
            .map(|event| Ok(translate(event))))
    });
    let events = answer.try_flatten_stream().map(|event| event.unwrap_or_else(ModelEvent::from));
    EventPull::new(abortable_turn(events, signal).map(|event| to_js_as_json(&event)))
}

/// Every field is named, so that one that is added to a request cannot be lost here.
fn options(request: ModelRequest) -> GenerateOpts {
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
