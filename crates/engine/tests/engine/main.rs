//! The importer and the engine together, on small random-weight models.

#![expect(clippy::unwrap_used, reason = "in the tests' helpers, a panic is the report")]

mod architectures;
mod damage;
mod driver;
mod fake;
mod files;
mod fixture;
mod saving;
mod scheduling;
mod turns;
