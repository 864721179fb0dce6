//! One answer of an engine: its input and its events.

use serde::{Deserialize, Serialize};

use crate::sampling::with_sampling;
use crate::schema::check_schemas;
use crate::{
    ErrorCode, Failure, FinishReason, Overflow, ResponseFormat, ToolCall, ToolSpec, TurnEvent,
    require,
};

/// The tags that a model writes around a tool call's JSON.
pub const TOOL_CALL_TAGS: [&str; 2] = ["<tool_call>", "</tool_call>"];

/// Which answers go first. Those of one priority run together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// Nobody is waiting for it, as for a summary.
    Background,
    /// Somebody is reading it, as in a chat.
    #[default]
    Normal,
    /// It is of use only at once, as an autocomplete is.
    Interactive,
}

with_sampling! {
    /// The options of one answer that are plain data.
    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
    #[cfg_attr(target_family = "wasm", derive(tsify::Tsify), tsify(rename = "GenerateSettings"))]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    pub struct GenerateOpts {
        /// The most tokens to write. Default: 512.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub max_new_tokens: Option<u32>,
        /// Strings that end the answer. No part of one is emitted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub stop: Option<Vec<String>>,
        /// The tools that the model may call.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub tools: Option<Vec<ToolSpec>>,
        /// Let a reasoning model think first. Default: `false`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub enable_thinking: Option<bool>,
        /// Makes the answer JSON that fits a schema.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub response_format: Option<ResponseFormat>,
        /// Default: `error`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub overflow: Option<Overflow>,
        /// Guess ahead from the prompt. It changes the speed, never the answer. Default: `true`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub drafting: Option<bool>,
        /// A higher one goes ahead, and the others carry on afterwards. Default: `normal`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub priority: Option<Priority>,
    }
}

impl GenerateOpts {
    const MAX_STOPS: usize = 64;
    const MAX_STOP_BYTES: usize = 1024;

    /// The tools, if any.
    pub fn tools(&self) -> &[ToolSpec] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// The stop strings, if any.
    pub fn stop(&self) -> &[String] {
        self.stop.as_deref().unwrap_or_default()
    }

    /// Refuses values that have the right type and no meaning.
    pub fn validate(&self) -> Result<(), Failure> {
        let stops_fit = self.stop().len() <= Self::MAX_STOPS
            && self.stop().iter().all(|stop| (1..=Self::MAX_STOP_BYTES).contains(&stop.len()));
        require(&[
            (self.max_new_tokens != Some(0), "maxNewTokens", "be 1 or more"),
            (stops_fit, "stop", "hold up to 64 strings of 1 to 1,024 bytes"),
        ])?;
        check_schemas(self.response_format.as_ref(), self.tools())?;
        self.sampling().validate()
    }
}

/// One step of an engine's answer. A turn ends with exactly one `usage` or one `error`.
///
/// An error's `recoverable` says whether this engine can still answer another request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EngineEvent {
    /// The next piece of the answer.
    Token {
        /// Whole characters, to append to the earlier pieces.
        text: String,
    },
    /// The next piece of the model's reasoning.
    Thinking {
        /// Whole characters, to append to the earlier pieces.
        text: String,
    },
    /// A complete call of one of the tools.
    ToolCall(ToolCall),
    /// The turn ended well.
    Usage(EngineUsage),
    /// The turn failed.
    Error {
        /// The cause and the remedy.
        message: String,
        /// The kind of failure.
        code: ErrorCode,
        /// Whether this engine can still answer another request.
        recoverable: bool,
    },
}

/// What an answer took.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct EngineUsage {
    /// Tokens in the prompt, template and cached ones included.
    pub prompt_tokens: u32,
    /// Tokens written, the one that ends the answer included.
    pub output_tokens: u32,
    /// Tokens at the start of the prompt that an earlier answer had already read.
    pub cached_tokens: u32,
    /// From the start of the turn to its first token.
    pub prefill_ms: f64,
    /// From the first token to the last.
    pub decode_ms: f64,
    /// Why the model stopped.
    pub finish_reason: FinishReason,
    /// With `overflow: "trim"`, how many of the oldest messages were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_messages: Option<u32>,
}

impl From<Failure> for EngineEvent {
    fn from(Failure { code, message }: Failure) -> Self {
        // After any other failure, the next call loads the model or connects to its worker afresh.
        Self::Error { message, code, recoverable: code != ErrorCode::Disposed }
    }
}

impl TurnEvent for EngineEvent {
    fn is_terminal(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::Error { .. })
    }
}
