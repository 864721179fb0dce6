//! The `Engine` for JavaScript. It holds no model code, so a page loads it in a moment, and it
//! outlives a trap in the modules that it drives.

mod direct;
mod emitter;
mod engine;
mod field;
mod foreign;
mod inventory;
mod model_client;
mod options;
mod pack;
mod readiness;
mod request;
mod runtime;
mod tags;
mod worker;
