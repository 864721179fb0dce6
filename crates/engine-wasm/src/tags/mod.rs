//! Turns the tagged parts of an answer's text into events of their own: reasoning and tool calls.

mod calls;
mod tagged;

use futures::{Stream, StreamExt, stream};
use inbrowser_contract::engine::{EngineEvent, TOOL_CALL_TAGS, ThinkingTags};
use inbrowser_contract::one_ending;
use inbrowser_js::{EventPull, from_js, iterate, to_js_as_json};
use wasm_bindgen::prelude::*;

use self::calls::Calls;
pub use self::tagged::Reach;
use self::tagged::{Piece, Tagged};
use crate::foreign;

/// The core of `splitThinking`.
#[wasm_bindgen(js_name = splitThinking)]
pub fn split_thinking_js(events: &JsValue, tags: JsValue) -> EventPull {
    pull(
        match from_js("tags", tags).and_then(|tags: ThinkingTags| tags.validate().map(|()| tags)) {
            Ok(tags) => split_thinking(foreign::events(iterate(events)), tags, Reach::Anywhere)
                .left_stream(),
            Err(failure) => stream::iter([failure.into()]).right_stream(),
        },
    )
}

/// The core of `parseToolCalls`.
#[wasm_bindgen(js_name = parseToolCalls)]
pub fn parse_tool_calls_js(events: &JsValue) -> EventPull {
    pull(parse_tool_calls(foreign::events(iterate(events)), Reach::Anywhere))
}

fn pull(events: impl Stream<Item = EngineEvent> + 'static) -> EventPull {
    EventPull::new(events.map(|event| to_js_as_json(&event)))
}

pub fn split_thinking(
    events: impl Stream<Item = EngineEvent>,
    tags: ThinkingTags,
    reach: Reach,
) -> impl Stream<Item = EngineEvent> {
    let tagged = Tagged::new([tags.open_tag, tags.close_tag], tags.implicit_open, reach);
    transform(events, tagged, |piece, events| {
        match piece {
            Piece::Inside(text) => events.push(EngineEvent::Thinking { text }),
            Piece::Other(event) => events.push(event),
            Piece::Opened | Piece::Closed => {}
        }
        true
    })
}

pub fn parse_tool_calls(
    events: impl Stream<Item = EngineEvent>,
    reach: Reach,
) -> impl Stream<Item = EngineEvent> {
    let tagged = Tagged::new(TOOL_CALL_TAGS.map(str::to_owned), false, reach);
    let mut calls = Calls::new();
    transform(events, tagged, move |piece, events| calls.take(piece, events))
}

fn transform(
    events: impl Stream<Item = EngineEvent>,
    mut tagged: Tagged,
    mut take: impl FnMut(Piece, &mut Vec<EngineEvent>) -> bool,
) -> impl Stream<Item = EngineEvent> {
    one_ending(events).flat_map(move |event| {
        let mut events = Vec::new();
        tagged.feed(event, |piece| take(piece, &mut events));
        stream::iter(events)
    })
}
