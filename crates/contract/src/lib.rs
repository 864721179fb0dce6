//! The model contract: what a caller sends, and the events that come back. No I/O.
//!
//! The npm package's TypeScript types are derived from these.

pub mod engine;
mod error;
mod event;
mod flow;
mod foreign;
mod input;
mod lines;
mod request;
mod retry;
mod sampling;
mod schema;
pub mod sse;
mod turn;

pub use error::{ErrorCode, Failure, redact};
pub use event::{FinishReason, ModelEvent, ModelUsage};
pub use flow::{before, holding};
pub use input::{from_json, from_json_strict, misread, require};
pub use lines::{Lines, MAX_FRAME_BYTES};
pub use request::{
    FunctionSpec, ModelMessage, ModelRequest, Overflow, ReasoningEffort, ResponseFormat, Role,
    ToolCall, ToolSpec, check_messages,
};
pub use retry::{DEFAULT_MAX_ATTEMPTS, Transient, backoff_ms, with_retry};
pub use sampling::Sampling;
pub use turn::{TurnEvent, one_ending};
