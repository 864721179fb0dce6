//! The engine, with no browser and no I/O.
//!
//! A [`Loader`] turns a packed stream into a [`Model`]. The model starts a [`Turn`], which is
//! stepped a layer at a time, so that its driver can stop or yield whenever it likes.

mod chat;
mod constraint;
mod draft;
mod error;
mod loader;
mod model;
mod network;
mod sampler;
mod turn;

pub use constraint::Constraint;
pub use error::{Error, Result};
pub use loader::{LoadOptions, Loader};
pub use model::Model;
pub use turn::{Surroundings, Turn};
