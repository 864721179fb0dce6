//! The page's side of the relay, and the wrappers that any `ModelClient` can wear.
//!
//! `machine` decides, with no I/O. `command` and `follow` carry its decisions out through `http`.

mod chat;
mod command;
mod event;
mod follow;
mod host;
mod http;
mod machine;
mod options;
