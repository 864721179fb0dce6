//! The model contract: what a caller sends, and the events that come back. No I/O.
//!
//! The npm package's TypeScript types are derived from these.

mod error;
mod event;
mod request;
mod turn;

pub use error::{ErrorCode, Failure};
pub use event::{FinishReason, ModelEvent, ModelUsage};
pub use request::{
    FunctionSpec, ModelMessage, ModelRequest, ReasoningEffort, ResponseFormat, Role, ToolCall,
    ToolSpec,
};
pub use turn::{TurnEvent, one_ending};
