use futures::channel::oneshot;
use js_sys::{Date, Function};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    type Handle;
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Function, ms: u32) -> Handle;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &Handle);
    #[wasm_bindgen(method, catch)]
    fn unref(handle: &Handle) -> Result<(), JsValue>;
}

/// Waits for `ms`. Zero sets no timer, which a hidden tab would delay.
pub fn sleep(ms: u32) -> impl Future<Output = ()> {
    timer(ms, true)
}

/// A [`sleep`] that does not keep Node running.
pub fn sleep_in_background(ms: u32) -> impl Future<Output = ()> {
    timer(ms, false)
}

async fn timer(ms: u32, keep_alive: bool) {
    if ms == 0 {
        return;
    }
    let (fire, fired) = oneshot::channel::<()>();
    let callback = Closure::once(move || drop(fire));
    // `setTimeout` fires at once for a delay past 31 bits.
    let timeout = Timeout(set_timeout(callback.as_ref().unchecked_ref(), ms.min(i32::MAX as u32)));
    if !keep_alive {
        // Runtimes whose handle is a plain number have nothing to release.
        let _ = timeout.0.unref();
    }
    let _ = fired.await;
}

struct Timeout(Handle);

impl Drop for Timeout {
    fn drop(&mut self) {
        clear_timeout(&self.0);
    }
}

/// A `Retry-After`, which is a number of seconds or a date. What is neither, or is past, gives 0.
pub fn retry_after_ms(retry_after: &str) -> u32 {
    match retry_after.parse::<u64>() {
        Ok(seconds) => (seconds as f64 * 1000.0) as u32,
        Err(_) => (Date::parse(retry_after) - Date::now()) as u32,
    }
}
