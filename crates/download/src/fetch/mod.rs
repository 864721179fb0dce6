//! A model's files over HTTP, through outages.

mod backoff;
mod fetcher;
mod refusal;
mod source;

pub use backoff::SILENCE_MS;
pub use fetcher::Fetcher;
pub use source::{Opened, Source};
