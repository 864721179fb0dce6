//! Turns the tagged parts of an answer's text into events of their own: reasoning and tool calls.

use futures::{Stream, StreamExt, stream};
use inbrowser_contract::engine::{EngineEvent, Needles, Scanned, TOOL_CALL_TAGS, ThinkingTags};
use inbrowser_contract::{ErrorCode, Failure, FinishReason, ToolCall, TurnEvent, one_ending};
use inbrowser_js::{EventPull, from_js, iterate, to_js};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

use crate::foreign;

/// Where in an answer a tag counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Anywhere,
    /// Before any other text. Later it may be part of the answer, as in a JSON string.
    Leading,
}

/// The core of `splitThinking`.
#[wasm_bindgen(js_name = splitThinking)]
pub fn split_thinking_js(events: &JsValue, tags: JsValue) -> EventPull {
    pull(match from_js("tags", tags).and_then(|tags| check(&tags).map(|()| tags)) {
        Ok(tags) => {
            split_thinking(foreign::events(iterate(events)), tags, Reach::Anywhere).left_stream()
        }
        Err(failure) => stream::iter([failure.into()]).right_stream(),
    })
}

/// The core of `parseToolCalls`.
#[wasm_bindgen(js_name = parseToolCalls)]
pub fn parse_tool_calls_js(events: &JsValue) -> EventPull {
    pull(parse_tool_calls(foreign::events(iterate(events)), Reach::Anywhere))
}

fn pull(events: impl Stream<Item = EngineEvent> + 'static) -> EventPull {
    EventPull::new(events.map(|event| to_js(&event)))
}

pub fn check(tags: &ThinkingTags) -> Result<(), Failure> {
    match tags.open_tag.is_empty() || tags.close_tag.is_empty() {
        true => {
            Err(Failure::new(ErrorCode::BadRequest, "`openTag` and `closeTag` must not be empty."))
        }
        false => Ok(()),
    }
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
    let id_prefix = format!("call_{:08x}", (js_sys::Math::random() * f64::from(u32::MAX)) as u32);
    let mut calls = Calls { open: String::new(), id_prefix, count: 0 };
    transform(
        events,
        Tagged::new(TOOL_CALL_TAGS.map(str::to_owned), false, reach),
        move |piece, events| calls.take(piece, events),
    )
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

/// Text between two tags, which may span tokens.
struct Tagged {
    tags: [String; 2],
    inside: bool,
    reach: Reach,
    /// Whether text other than white space has come outside the tags.
    begun: bool,
    text: Needles,
}

enum Piece {
    Opened,
    Inside(String),
    Closed,
    /// Text outside the tags, or an event that is not text.
    Other(EngineEvent),
}

impl Tagged {
    fn new(tags: [String; 2], inside: bool, reach: Reach) -> Self {
        Self { tags, inside, reach, begun: false, text: Needles::default() }
    }

    /// Hands each piece of `event` to `take`, which says whether a close tag really closes.
    fn feed(&mut self, event: EngineEvent, mut take: impl FnMut(Piece) -> bool) {
        let EngineEvent::Token { text } = event else {
            let held = self.text.flush();
            self.piece(held).map(&mut take);
            take(Piece::Other(event));
            return;
        };
        self.text.push(&text);
        loop {
            let tag = &self.tags[usize::from(self.inside)];
            let Scanned { mut text, mut found } = self.text.scan(&[tag]);
            self.begun |= !self.inside && !text.trim().is_empty();
            if self.begun && self.reach == Reach::Leading {
                text += if std::mem::take(&mut found) { tag } else { "" };
                text += &self.text.flush();
            }
            self.piece(text).map(&mut take);
            if !found {
                return;
            }
            self.inside ^= take(if self.inside { Piece::Closed } else { Piece::Opened });
        }
    }

    fn piece(&self, text: String) -> Option<Piece> {
        let piece = |text| {
            if self.inside {
                Piece::Inside(text)
            } else {
                Piece::Other(EngineEvent::Token { text })
            }
        };
        (!text.is_empty()).then(|| piece(text))
    }
}

struct Calls {
    /// The call that is being written, with its open tag.
    open: String,
    id_prefix: String,
    count: usize,
}

impl Calls {
    fn take(&mut self, piece: Piece, events: &mut Vec<EngineEvent>) -> bool {
        match piece {
            Piece::Opened => self.open = TOOL_CALL_TAGS[0].to_owned(),
            Piece::Inside(text) => self.open += &text,
            Piece::Closed => {
                let body = serde_json::from_str(&self.open[TOOL_CALL_TAGS[0].len()..]);
                self.open += TOOL_CALL_TAGS[1];
                // A close tag inside a JSON string leaves the JSON unfinished, and closes nothing.
                if serde_json::from_str::<Value>(&self.open[TOOL_CALL_TAGS[0].len()..])
                    .is_err_and(|error| error.is_eof())
                {
                    return false;
                }
                self.close(body.ok(), events);
            }
            Piece::Other(mut event) => {
                if event.is_terminal() && !self.open.is_empty() {
                    self.close(None, events);
                }
                if let EngineEvent::Usage(usage) = &mut event
                    && self.count > 0
                    && usage.finish_reason == FinishReason::Stop
                {
                    usage.finish_reason = FinishReason::ToolCalls;
                }
                events.push(event);
            }
        }
        true
    }

    /// Emits the calls in `body`. What is not one call or a list of them comes out as it was.
    fn close(&mut self, body: Option<Value>, events: &mut Vec<EngineEvent>) {
        let text = std::mem::take(&mut self.open);
        let call = |(index, call): (usize, &Value)| {
            let mut args =
                call.get("arguments").or(call.get("parameters")).cloned().unwrap_or(json!({}));
            round_as_javascript(&mut args);
            let id = format!("{}_{}", self.id_prefix, self.count + index);
            Some(EngineEvent::ToolCall(ToolCall {
                id,
                name: call["name"].as_str()?.to_owned(),
                args,
                signature: None,
            }))
        };
        let listed = body
            .as_ref()
            .map(|body| body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice));
        match listed
            .and_then(|calls| calls.iter().enumerate().map(call).collect::<Option<Vec<_>>>())
        {
            Some(calls) => {
                self.count += calls.len();
                events.extend(calls);
            }
            None => events.push(EngineEvent::Token { text }),
        }
    }
}

/// Turns integers past 2^53 into floats, as `JSON.parse` does. They could not cross otherwise.
fn round_as_javascript(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_as_javascript),
        Value::Object(fields) => fields.values_mut().for_each(round_as_javascript),
        _ => {
            if let Some(number) = value.as_f64().filter(|number| number.abs() >= 2f64.powi(53)) {
                *value = number.into();
            }
        }
    }
}
