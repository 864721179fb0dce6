//! The page's side of the relay, and the wrappers that any `ModelClient` can wear.
//!
//! `machine` decides, with no I/O. `start`, `follow` and `cancel` carry its decisions out through `http`.

mod cancel;
mod chat;
mod event;
mod follow;
mod host;
mod http;
mod machine;
mod options;
mod start;
