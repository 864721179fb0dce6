//! Tasks that keep their caller's async context.
//!
//! wasm-bindgen-futures runs all tasks from one queue, in the context of whatever woke the first of
//! them. On a server that is another user's request, and an app's `AsyncLocalStorage` would answer
//! with that user's session. So a task that may call JavaScript is started here.

use std::task::Poll;

use futures::future::{FutureExt, LocalBoxFuture, poll_fn};
use js_sys::Promise;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};

#[wasm_bindgen(raw_module = "#platform")]
extern "C" {
    #[derive(Clone)]
    type Snapshot;
    #[wasm_bindgen(js_name = captureContext)]
    fn capture_context() -> Option<Snapshot>;
    #[wasm_bindgen(method)]
    fn call(snapshot: &Snapshot, this: Option<bool>, work: &mut dyn FnMut());
}

/// What every `AsyncLocalStorage` held at one moment. A browser has none.
#[derive(Clone)]
pub struct AsyncContext(Option<Snapshot>);

impl AsyncContext {
    /// That of the code that is running.
    pub fn current() -> Self {
        Self(capture_context())
    }

    /// Calls `work` once, in this context.
    pub fn run(&self, work: &mut dyn FnMut()) {
        match &self.0 {
            Some(snapshot) => snapshot.call(None, &mut &mut *work),
            None => work(),
        }
    }

    /// The promise of `work`, which runs in this context.
    pub fn promise(
        self,
        work: impl Future<Output = Result<JsValue, JsValue>> + 'static,
    ) -> Promise {
        future_to_promise(self.bind(work.boxed_local()))
    }

    fn bind<T>(self, work: LocalBoxFuture<'static, T>) -> impl Future<Output = T> {
        // A fused future drops its work as it ends, so the clean-up has the context too.
        let mut work = work.fuse();
        poll_fn(move |task| {
            let mut step = Poll::Pending;
            self.run(&mut || step = work.poll_unpin(task));
            step
        })
    }
}

/// Runs `work` in the background, in the caller's async context.
#[expect(clippy::disallowed_methods, reason = "this binds the task first")]
pub fn spawn(work: impl Future<Output = ()> + 'static) {
    spawn_local(AsyncContext::current().bind(work.boxed_local()));
}

/// The promise of `work`, which runs in the caller's async context. An exported `async fn` does not.
pub fn promise(work: impl Future<Output = Result<JsValue, JsValue>> + 'static) -> Promise {
    AsyncContext::current().promise(work)
}
