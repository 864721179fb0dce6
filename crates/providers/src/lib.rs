//! LLM APIs as streams of [`ModelEvent`](inbrowser_contract::ModelEvent).
//!
//! Each module under `upstream` builds a request and decodes a stream, with no I/O.
//! `platform` does the I/O: with reqwest natively, and with `fetch` as wasm.

mod decode;
mod fault;
mod http;
mod json;
mod kind;
#[cfg_attr(not(target_family = "wasm"), path = "platform/native.rs")]
#[cfg_attr(target_family = "wasm", path = "platform/web.rs")]
mod platform;
mod turn;
mod upstream;

pub use kind::{Config, Kind};
pub use platform::Events;
