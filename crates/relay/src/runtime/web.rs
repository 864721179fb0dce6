//! Tasks and time on a JavaScript event loop.

use std::time::Duration;

pub use inbrowser_js::spawn;
use send_wrapper::SendWrapper;
pub use web_time::Instant;

use crate::Record;

/// The async context of the code that made it, in which the app's callbacks find its request.
pub struct AsyncContext(SendWrapper<inbrowser_js::AsyncContext>);

impl AsyncContext {
    pub fn current() -> Self {
        Self(SendWrapper::new(inbrowser_js::AsyncContext::current()))
    }

    pub fn run(&self, mut work: impl FnMut()) {
        self.0.run(&mut work);
    }
}

pub fn sleep(time: Duration) -> impl Future<Output = ()> + Send {
    SendWrapper::new(inbrowser_js::sleep(millis(time)))
}

/// A sleep that does not keep Node running.
pub fn sleep_in_background(time: Duration) -> impl Future<Output = ()> + Send {
    SendWrapper::new(inbrowser_js::sleep_in_background(millis(time)))
}

/// Waits for the next turn of the event loop.
pub fn let_others_run() -> impl Future<Output = ()> + Send {
    sleep(Duration::ZERO)
}

fn millis(time: Duration) -> u32 {
    time.as_micros().div_ceil(1000).max(1).try_into().unwrap_or(u32::MAX)
}

/// The default logger. `createRelay` always brings its own.
pub fn log(_: Record) {}
