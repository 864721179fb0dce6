use std::pin::pin;

use futures::channel::oneshot;
use futures::future::{self, Either};
use gloo_events::EventListener;
use inbrowser_contract::Failure;
use wasm_bindgen::UnwrapThrowExt;
use web_sys::{AbortController, AbortSignal};

/// Resolves once `signal` is aborted; never, without a signal.
pub async fn aborted(signal: Option<AbortSignal>) {
    let Some(signal) = signal else { return future::pending().await };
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
