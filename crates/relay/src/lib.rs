//! A relay that runs each LLM call as a job, and logs its events so that a reader can resume.
//!
//! The core compiles natively and as wasm. An event goes from the provider through `job` into an
//! outbox, through `commit` into the [`store`], and only then through `feed` to each `reader`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use inbrowser_providers::{Config, Kind};
//! use inbrowser_relay::store::MemoryStore;
//! use inbrowser_relay::{Options, Provider, Relay};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut options = Options::new(Arc::new(MemoryStore::default()));
//! let openai = Provider::upstream(Kind::OpenaiCompat, Config::default(), 3);
//! options.providers.insert("openai".into(), openai);
//! let app: axum::Router = Relay::new(options)?.router();
//! # Ok(())
//! # }
//! ```

mod backlog;
mod budget;
mod claim;
mod commit;
mod feed;
mod follow;
mod handle;
mod hosts;
mod id;
mod job;
mod late;
mod lease;
mod limits;
mod lines;
mod metrics;
mod options;
mod provider;
mod reader;
mod relay;
mod reply;
mod request;
mod routes;
#[cfg_attr(not(target_family = "wasm"), path = "runtime/native.rs")]
#[cfg_attr(target_family = "wasm", path = "runtime/web.rs")]
mod runtime;
#[cfg(not(target_family = "wasm"))]
pub mod server;
mod silence;
mod slots;
mod start;
pub mod store;
mod upload;

pub use handle::JobHandle;
pub use id::Id;
pub use limits::{Limits, Millis};
pub use lines::Lines;
pub use options::{Authorize, Level, Logger, Options, Record};
pub use provider::{Call, Chat, Key, KeySource, Provider};
pub use relay::Relay;
pub use reply::Body;
pub use request::NormalizedRequest;
