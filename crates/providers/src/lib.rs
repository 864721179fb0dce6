//! LLM APIs as streams of [`ModelEvent`](inbrowser_contract::ModelEvent).
//!
//! Each module under `upstream` builds a request and decodes a stream, with no I/O.
//! `platform` does the I/O: on tokio natively, and through JavaScript as wasm.

mod decode;
mod fault;
mod http;
mod json;
mod kind;
#[cfg_attr(not(target_family = "wasm"), path = "platform/native/mod.rs")]
#[cfg_attr(target_family = "wasm", path = "platform/web/mod.rs")]
mod platform;
mod program;
mod turn;
mod upstream;

pub use kind::{Config, Kind};
pub use platform::Events;
#[cfg(not(target_family = "wasm"))]
pub use platform::install_tls;
pub use upstream::ollama::OLLAMA_URL;
