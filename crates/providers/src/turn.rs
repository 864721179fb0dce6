//! An answer as it is decoded. Text goes out at once; tool calls wait for a good ending.

use inbrowser_contract::{
    ErrorCode, Failure, FinishReason, MAX_FRAME_BYTES, ModelEvent, ModelUsage, ToolCall,
};
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::platform;

const MAX_CALLS: usize = 1024;

/// A tool call whose pieces are still arriving.
#[derive(Default)]
pub struct PendingCall {
    /// Empty if the upstream gives none.
    pub id: String,
    pub name: String,
    /// JSON text; empty for a call without arguments.
    pub args: String,
    pub signature: Option<String>,
}

#[derive(Default)]
pub struct Turn {
    /// Events that are ready to go out.
    pub events: Vec<ModelEvent>,
    pub calls: Vec<PendingCall>,
    pub usage: ModelUsage,
    pub finish: Option<FinishReason>,
}

impl Turn {
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.events.push(ModelEvent::Text { text: text.into() });
        }
    }

    pub fn thinking(&mut self, text: &str) {
        if !text.is_empty() {
            self.events.push(ModelEvent::Thinking { text: text.into() });
        }
    }

    /// Held calls never reach a relay's size limit, so they have their own.
    pub fn check_size(&self) -> Result<(), Fault> {
        let bytes: usize = self.calls.iter().map(|call| call.args.len()).sum();
        if self.calls.len() > MAX_CALLS || bytes > MAX_FRAME_BYTES {
            let message = "The model's tool calls passed 1,024 or 32 MB. Set `maxOutputTokens`.";
            return Err(Failure::new(ErrorCode::TooLarge, message).into());
        }
        Ok(())
    }

    /// Ends the turn well: all of its calls or none, then its usage.
    pub fn end(&mut self) -> Result<(), Fault> {
        if !self.calls.is_empty() {
            self.check_finish()?;
            let calls = self.calls.drain(..).map(complete).collect::<Result<Vec<_>, _>>()?;
            self.events.extend(calls.into_iter().map(ModelEvent::ToolCall));
            self.finish = Some(FinishReason::ToolCalls);
        }
        self.events.push(ModelEvent::Usage { usage: self.usage, finish_reason: self.finish });
        Ok(())
    }

    /// A call that was cut off after its name would pass for one without arguments.
    fn check_finish(&self) -> Result<(), Failure> {
        let message = match self.finish {
            Some(FinishReason::Stop | FinishReason::ToolCalls) => return Ok(()),
            Some(FinishReason::Length) => {
                "The token limit cut off a tool call. Raise `maxOutputTokens`."
            }
            _ => "The provider gave no sign that its tool call is whole. Send the request again.",
        };
        Err(Failure::new(ErrorCode::Incomplete, message))
    }
}

fn complete(PendingCall { id, name, args, signature }: PendingCall) -> Result<ToolCall, Fault> {
    let args: Value = match args.trim() {
        "" | "null" => json!({}),
        args => serde_json::from_str(args).map_err(|error| {
            Fault::bad_answer(&format!("the arguments of {name} are not JSON: {error}"))
        })?,
    };
    let id = if id.is_empty() { invent_id() } else { id };
    Ok(ToolCall { id, name, args, signature })
}

/// An id that no other call of the chat has.
fn invent_id() -> String {
    format!("call_{:013x}", (platform::random() * 2_f64.powi(52)) as u64)
}
