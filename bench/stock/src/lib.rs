//! What the engine is measured against: candle as published, and the speed of memory.

mod llama;
mod probe;

pub use llama::Llama;
pub use probe::Probe;
