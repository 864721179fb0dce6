//! Reads the JSON between tool call tags.

use inbrowser_contract::engine::{EngineEvent, TOOL_CALL_TAGS};
use inbrowser_contract::{FinishReason, ToolCall, TurnEvent};
use serde_json::{Value, json};

use crate::Parser;
use crate::tagged::{Piece, Reach, Tagged};

/// Turns the JSON between tool call tags into `tool_call` events.
pub struct ToolCallParser {
    tagged: Tagged,
    calls: Calls,
}

impl ToolCallParser {
    /// The calls' ids are made from `entropy`.
    pub fn new(reach: Reach, entropy: u32) -> Self {
        let tagged = Tagged::new(TOOL_CALL_TAGS.map(str::to_owned), false, reach);
        let id_prefix = format!("call_{entropy:08x}");
        Self { tagged, calls: Calls { open: String::new(), id_prefix, count: 0 } }
    }
}

impl Parser for ToolCallParser {
    fn feed(&mut self, event: EngineEvent, events: &mut Vec<EngineEvent>) {
        self.tagged.feed(event, &mut |piece| self.calls.take(piece, events));
    }
}

struct Calls {
    /// The call that is being written, with its open tag.
    open: String,
    id_prefix: String,
    count: usize,
}

impl Calls {
    /// Adds the events that `piece` completes. Returns whether a close tag really closes.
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
            let args =
                call.get("arguments").or(call.get("parameters")).cloned().unwrap_or(json!({}));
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
