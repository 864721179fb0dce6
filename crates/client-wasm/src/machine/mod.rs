//! The reconnect logic, with no I/O, clock or randomness of its own.

mod cursor;
mod retries;
#[cfg(test)]
mod tests;

pub use cursor::{Cursor, Step};
pub use retries::{ReconnectReason, Remedy, Retries, Setback};
