//! The reconnect logic, with no I/O, clock or randomness of its own.

mod cursor;
mod retries;
mod setback;
#[cfg(test)]
mod tests;

pub use cursor::{Cursor, Step};
pub use retries::Retries;
pub use setback::{ReconnectReason, Refusal, Remedy, Setback};
