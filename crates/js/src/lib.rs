//! The boundary with JavaScript, shared by the wasm crates: values, errors, abort signals,
//! tasks and async iterators are converted here, once.

mod abort;
mod body;
mod iterator;
mod module;
mod task;
mod timer;
mod turn;
mod value;

pub use abort::{AbortOnDrop, aborted, check_signal, unless_aborted};
pub use body::{chunks, js_chunks};
pub use iterator::{EventPull, OnClosed, iterate, iterate_call, iterate_call_then};
pub use module::{Module, opened};
pub use task::{AsyncContext, promise, spawn};
pub use timer::{retry_after_ms, sleep, sleep_in_background};
pub use turn::abortable_turn;
pub use value::{
    describe, from_js, get, random_u32, thrown_key, to_error, to_failure, to_js, to_js_as_json,
};
