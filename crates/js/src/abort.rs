use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{self, Either};
use gloo_events::EventListener;
use inbrowser_contract::Failure;
use wasm_bindgen::UnwrapThrowExt;
use web_sys::{AbortController, AbortSignal};

use crate::get;

/// Refuses a caller's `signal` that is something else, such as its controller.
pub fn check_signal(signal: &Option<AbortSignal>) -> Result<(), Failure> {
    if signal.as_ref().is_none_or(is_signal) {
        return Ok(());
    }
    let message = "Set `signal` to an `AbortSignal`, such as `controller.signal`.";
    Err(Failure::bad_request(message))
}

/// Goes by shape, since `instanceof` fails for the signal of another frame.
fn is_signal(signal: &AbortSignal) -> bool {
    let has = |method| get(signal, method).is_function();
    let has_state = get(signal, "aborted").as_bool().is_some();
    has_state && has("addEventListener") && has("removeEventListener")
}

/// Resolves once `signal` is aborted; never, without a signal that passes [`check_signal`].
pub async fn aborted(signal: Option<AbortSignal>) {
    let Some(signal) = signal.filter(is_signal) else { return future::pending().await };
    if !signal.aborted() {
        let (fire, fired) = oneshot::channel::<()>();
        let _listener = EventListener::once(&signal, "abort", move |_| drop(fire));
        let _ = fired.await;
    }
}

/// Runs `work` until `signal` is aborted. A signal that is already aborted never starts it.
pub async fn unless_aborted<T>(
    signal: Option<AbortSignal>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    check_signal(&signal)?;
    match future::select(pin!(aborted(signal)), pin!(work)).await {
        Either::Left(_) => Err(Failure::aborted()),
        Either::Right((result, _)) => result,
    }
}

/// An `AbortController` that fires when dropped, so dropping a future stops its JavaScript work.
pub struct AbortOnDrop(AbortController);

impl AbortOnDrop {
    /// The signal to hand to that work.
    pub fn signal(&self) -> AbortSignal {
        self.0.signal()
    }
}

impl Default for AbortOnDrop {
    fn default() -> Self {
        Self(AbortController::new().unwrap_throw())
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
