//! Tasks and time on tokio.

pub use tokio::task::yield_now as let_others_run;
// Tokio's timers never keep a process alive, so one kind serves for both.
pub use tokio::time::{Instant, sleep, sleep as sleep_in_background};

use crate::{Level, Record};

/// Only JavaScript passes a request's state along unseen.
pub struct AsyncContext;

impl AsyncContext {
    pub fn current() -> Self {
        Self
    }

    pub fn run(&self, mut work: impl FnMut()) {
        work();
    }
}

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task);
}

/// The default logger.
pub fn log(Record { level, message, job, detail }: Record) {
    let job = job.map(tracing::field::display);
    match level {
        Level::Info => tracing::info!(job, detail, "{message}"),
        Level::Warn => tracing::warn!(job, detail, "{message}"),
        Level::Error => tracing::error!(job, detail, "{message}"),
    }
}
