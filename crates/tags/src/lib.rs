//! Finds what matters in an answer's text as it streams: stop strings, reasoning and tool calls.
//!
//! The engine parses its own answers with this. So do `splitThinking` and `parseToolCalls`, which
//! must work without a model's code.

mod scanner;
mod tagged;
mod thinking;
mod tool_calls;

use inbrowser_contract::engine::EngineEvent;
pub use scanner::{Scanned, Scanner};
pub use tagged::Reach;
pub use thinking::ThinkingParser;
pub use tool_calls::ToolCallParser;

/// Turns the tagged parts of `token` text into events of their own.
pub trait Parser {
    /// Appends the events that `event` completes. Any event but a `token` first lets out the text
    /// that is held back.
    fn feed(&mut self, event: EngineEvent, events: &mut Vec<EngineEvent>);
}
