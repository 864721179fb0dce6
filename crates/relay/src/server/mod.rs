//! The native relay: an axum `Router`, JWT callers, and the server that a config file describes.

mod config;
mod connections;
mod jwt;
mod mistake;
mod router;
mod serve;
mod upstream;
mod values;

pub use config::Config;
pub use jwt::Jwt;
pub use serve::{Error, serve};
