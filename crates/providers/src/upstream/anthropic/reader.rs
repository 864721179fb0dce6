use inbrowser_contract::{FinishReason, ModelUsage};
use serde_json::{Value, json};

use super::LAYOUT;
use crate::decode::Protocol;
use crate::fault::Fault;
use crate::json::{append, count, overlay, text};
use crate::turn::{PendingCall, Turn};

#[derive(Default)]
pub struct Reader {
    /// The reply's blocks so far, in the form of [`LAYOUT`]. They arrive one after another.
    layout: Vec<Value>,
    counters: Value,
}

impl Protocol for Reader {
    fn payload(&mut self, event: &Value, turn: &mut Turn) -> Result<(), Fault> {
        match text(&event["type"]) {
            "message_start" => overlay(&mut self.counters, &event["message"]["usage"]),
            "content_block_start" => self.open_block(&event["content_block"], turn),
            "content_block_delta" => self.extend_block(&event["delta"], turn),
            "message_delta" => {
                overlay(&mut self.counters, &event["usage"]);
                turn.finish = finish(text(&event["delta"]["stop_reason"]))?.or(turn.finish);
            }
            "message_stop" => {
                let thought =
                    self.layout.iter().any(|block| text(&block["type"]).ends_with("thinking"));
                if let Some(first) = turn.calls.first_mut().filter(|_| thought) {
                    first.signature = Some(LAYOUT.seal(&json!(self.layout)));
                }
                turn.usage = usage(&self.counters);
                return turn.end();
            }
            _ => {}
        }
        Ok(())
    }
}

impl Reader {
    fn open_block(&mut self, block: &Value, turn: &mut Turn) {
        self.layout.push(match text(&block["type"]) {
            "thinking" | "redacted_thinking" => block.clone(),
            "tool_use" => {
                let (id, name) = (text(&block["id"]).into(), text(&block["name"]).into());
                turn.calls.push(PendingCall { id, name, ..PendingCall::default() });
                json!({ "type": "tool_use" })
            }
            _ => json!({ "type": "text", "bytes": text(&block["text"]).len() }),
        });
        delta_text(block, turn);
    }

    fn extend_block(&mut self, delta: &Value, turn: &mut Turn) {
        delta_text(delta, turn);
        let Some(block) = self.layout.last_mut() else { return };
        match (text(&block["type"]), turn.calls.last_mut()) {
            ("tool_use", Some(call)) => call.args.push_str(text(&delta["partial_json"])),
            ("thinking", _) => {
                append(&mut block["thinking"], text(&delta["thinking"]));
                append(&mut block["signature"], text(&delta["signature"]));
            }
            ("text", _) => {
                let before = count(&block["bytes"]).unwrap_or(0) as usize;
                block["bytes"] = before.saturating_add(text(&delta["text"]).len()).into();
            }
            _ => {}
        }
    }
}

/// Emits the text or thinking in a block's start or delta.
pub fn delta_text(delta: &Value, turn: &mut Turn) {
    turn.thinking(text(&delta["thinking"]));
    turn.text(text(&delta["text"]));
}

/// What a `stop_reason` means.
pub fn finish(reason: &str) -> Result<Option<FinishReason>, Fault> {
    match reason {
        "end_turn" | "stop_sequence" | "tool_use" => Ok(Some(FinishReason::Stop)),
        "max_tokens" | "model_context_window_exceeded" | "pause_turn" => {
            Ok(Some(FinishReason::Length))
        }
        "refusal" => Err(Fault::refused(reason)),
        "schema_enforcement_failed" => Err(Fault::bad_answer(reason)),
        _ => Ok(None),
    }
}

/// Anthropic's `input_tokens` leaves out what was read from or written to its cache.
pub fn usage(counters: &Value) -> ModelUsage {
    let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let inputs = inputs.into_iter().filter_map(|name| count(&counters[name]));
    ModelUsage {
        prompt_tokens: inputs.fold(0, u32::saturating_add),
        output_tokens: count(&counters["output_tokens"]).unwrap_or(0),
        cached_tokens: count(&counters["cache_read_input_tokens"]),
        reasoning_tokens: count(&counters["output_tokens_details"]["thinking_tokens"]),
        cost_usd: None,
        dropped_messages: None,
    }
}
