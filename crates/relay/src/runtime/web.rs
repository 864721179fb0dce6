//! Tasks and time on a JavaScript event loop.

use std::time::Duration;

use futures::channel::oneshot;
pub use inbrowser_js::spawn;
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;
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

#[wasm_bindgen]
extern "C" {
    type Handle;
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &js_sys::Function, ms: i32) -> Handle;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &Handle);
    #[wasm_bindgen(method, catch)]
    fn unref(handle: &Handle) -> Result<(), JsValue>;
}

struct Timeout(Handle);

impl Drop for Timeout {
    fn drop(&mut self) {
        clear_timeout(&self.0);
    }
}

pub fn sleep(time: Duration) -> impl Future<Output = ()> + Send {
    SendWrapper::new(timer(time, true))
}

/// A sleep that does not keep Node running.
pub fn sleep_in_background(time: Duration) -> impl Future<Output = ()> + Send {
    SendWrapper::new(timer(time, false))
}

async fn timer(time: Duration, keep_alive: bool) {
    let (fire, fired) = oneshot::channel::<()>();
    let callback = Closure::once(move || drop(fire));
    let ms = time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    let timeout = Timeout(set_timeout(callback.as_ref().unchecked_ref(), ms));
    if !keep_alive {
        // Runtimes whose handle is a plain number have nothing to release.
        let _ = timeout.0.unref();
    }
    let _ = fired.await;
}

/// The default logger. `createRelay` always brings its own.
pub fn log(_: Record) {}
