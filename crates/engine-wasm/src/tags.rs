//! The engine's parsers for reasoning and tool calls, over any stream of events from JavaScript.

use futures::{StreamExt, stream};
use inbrowser_contract::engine::{EngineEvent, ThinkingTags};
use inbrowser_contract::one_ending;
use inbrowser_js::{EventPull, from_js, iterate, random_u32, to_js_as_json};
use inbrowser_tags::{Parser, Reach, ThinkingParser, ToolCallParser};
use wasm_bindgen::prelude::*;

use crate::foreign;

/// The core of `splitThinking`.
#[wasm_bindgen(js_name = splitThinking)]
pub fn split_thinking(events: &JsValue, tags: JsValue) -> EventPull {
    match from_js("tags", tags).and_then(|tags: ThinkingTags| tags.validate().map(|()| tags)) {
        Ok(tags) => parse(events, Box::new(ThinkingParser::new(tags, Reach::Anywhere))),
        Err(failure) => EventPull::new(stream::iter([to_js_as_json(&EngineEvent::from(failure))])),
    }
}

/// The core of `parseToolCalls`.
#[wasm_bindgen(js_name = parseToolCalls)]
pub fn parse_tool_calls(events: &JsValue) -> EventPull {
    parse(events, Box::new(ToolCallParser::new(Reach::Anywhere, random_u32())))
}

fn parse(events: &JsValue, mut parser: Box<dyn Parser>) -> EventPull {
    let parsed = one_ending(foreign::events(iterate(events))).flat_map(move |event| {
        let mut events = Vec::new();
        parser.feed(event, &mut events);
        stream::iter(events)
    });
    EventPull::new(parsed.map(|event| to_js_as_json(&event)))
}
