use serde::{Deserialize, Serialize};

use crate::{ErrorCode, Failure, ToolCall, TurnEvent};

/// One step of an answer. A turn ends with exactly one `usage` or one `error`.
///
/// An error's `retryable` says whether the same request may succeed later, and `retryAfterMs` how
/// long the upstream asked to wait. `status` is that of a refused request to the relay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ModelEvent {
    /// The next piece of the answer.
    Text {
        /// Whole characters, to append to the earlier pieces.
        text: String,
    },
    /// The next piece of the model's reasoning.
    Thinking {
        /// Whole characters, to append to the earlier pieces.
        text: String,
    },
    /// A complete call of one of the request's tools.
    ToolCall(ToolCall),
    /// The turn ended well.
    #[serde(rename_all = "camelCase")]
    Usage {
        /// What the turn consumed.
        usage: ModelUsage,
        /// Why the model stopped.
        #[serde(skip_serializing_if = "Option::is_none")]
        finish_reason: Option<FinishReason>,
    },
    /// The turn failed.
    #[serde(rename_all = "camelCase")]
    Error {
        /// The cause and the remedy.
        message: String,
        /// The kind of failure.
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<ErrorCode>,
        /// Whether the same request may succeed later.
        #[serde(skip_serializing_if = "Option::is_none")]
        retryable: Option<bool>,
        /// How long the upstream asked to wait before a retry.
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_after_ms: Option<u32>,
        /// The HTTP status with which a request to the relay was refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
}

impl From<Failure> for ModelEvent {
    fn from(Failure { code, message }: Failure) -> Self {
        Self::Error {
            message,
            code: Some(code),
            retryable: None,
            retry_after_ms: None,
            status: None,
        }
    }
}

impl TurnEvent for ModelEvent {
    fn is_terminal(&self) -> bool {
        matches!(self, Self::Usage { .. } | Self::Error { .. })
    }
}

/// The tokens and money that a turn consumed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct ModelUsage {
    /// Tokens read, cached ones included.
    pub prompt_tokens: u32,
    /// Tokens written, reasoning included.
    pub output_tokens: u32,
    /// The part of `promptTokens` that came from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u32>,
    /// The part of `outputTokens` spent on reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u32>,
    /// The price, where the provider reports one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// With `overflow: "trim"`, how many of the oldest messages were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_messages: Option<u32>,
}

/// Why a model stopped. A cut-off answer is `length`, never `stop`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    /// The model finished, or wrote a stop string.
    Stop,
    /// A token limit or the context window cut the answer off.
    Length,
    /// The model waits for the results of its tool calls.
    ToolCalls,
}
