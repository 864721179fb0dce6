//! The on-device engine's side of the contract.

pub mod between;
mod generate;
mod options;

pub use generate::{EngineEvent, EngineUsage, GenerateOpts, Priority, TOOL_CALL_TAGS};
pub use options::{
    Backend, Capabilities, Dtype, EngineSettings, EngineState, FileInfo, LoadProgress, ModelPreset,
    ModelRef, ThinkingTags, WaitReason,
};
