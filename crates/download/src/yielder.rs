//! Yields to the event loop during long work.

use std::cell::Cell;

use js_sys::Date;

use crate::Runtime;

/// How long work may keep its thread from reading messages.
pub const BUSY_MS: f64 = 8.0;

/// Lets the thread read its messages now and then, so that an abort can arrive.
pub struct Yielder {
    runtime: Runtime,
    last: Cell<f64>,
}

impl Yielder {
    /// Counts the time from now.
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), last: Cell::new(Date::now()) }
    }

    /// Returns once the thread has read its messages.
    pub async fn yield_now(&self) {
        self.runtime.pause().await;
        self.last.set(Date::now());
    }

    /// Yields if it has not done so for [`BUSY_MS`].
    pub async fn yield_if_due(&self) {
        if (Date::now() - self.last.get()).abs() >= BUSY_MS {
            self.yield_now().await;
        }
    }
}
