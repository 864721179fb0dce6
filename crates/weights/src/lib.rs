//! The packed model format, and its import from safetensors and GGUF. No I/O.
//!
//! An [`Importer`] turns a publisher's files into one stream of [`record`]s as their bytes arrive.
//! That stream is what the engine loads, what the cache keeps and what `inbrowser pack` writes.

mod architecture;
mod description;
mod error;
mod import;
mod part;
pub mod record;

pub use architecture::{Architecture, RopeScaling};
pub use description::{Description, SamplingDefaults};
pub use error::{Error, Result};
pub use import::{Importer, Manifest, Shard};
pub use part::{Encoding, Part, Slot};
