//! A model's packed stream, from the cache, the network, or some of each.
//!
//! [`ModelFiles`] names the model, and a [`Load`] pours its stream into a [`Sink`]. The bytes go
//! from `fetch` through the `importer`, which `download` drives, to the sink and to the `cache`.
//! Nothing here knows what the model is for.

mod cache;
mod download;
mod fetch;
mod files;
mod importer;
mod load;
mod pack;
mod progress;
mod runtime;
mod stop;
mod survey;
mod yielder;

pub use cache::context::{context_folder, delete_context};
pub use cache::inventory::{Stored, delete_model, is_any_cached, list_models};
pub use cache::lock::Lock;
pub use cache::store::{Store, StoreError};
pub use files::ModelFiles;
pub use load::{Load, Sink};
pub use pack::pack;
pub use progress::Report;
pub use runtime::Runtime;
pub use stop::Stop;
pub use survey::{Survey, survey};
pub use yielder::{BUSY_MS, Yielder};
