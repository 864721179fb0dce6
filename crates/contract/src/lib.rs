//! The model contract: what a caller sends, and the events that come back. No I/O.
//!
//! The npm package's TypeScript types are derived from these.

pub mod engine;
mod error;
mod event;
mod lines;
mod request;
mod retry;
pub mod sse;
mod turn;

pub use error::{ErrorCode, Failure};
pub use event::{FinishReason, ModelEvent, ModelUsage};
pub use lines::{Lines, MAX_FRAME_BYTES};
pub use request::{
    FunctionSpec, ModelMessage, ModelRequest, ReasoningEffort, ResponseFormat, Role, ToolCall,
    ToolSpec,
};
pub use retry::{DEFAULT_MAX_ATTEMPTS, Transient, backoff_ms, with_retry};
pub use turn::{TurnEvent, one_ending};
