//! The stores, and the relay as a library. The HTTP suites are in tests/relay.
#![cfg(test)]

mod library;
mod sqlite;
mod stores;
