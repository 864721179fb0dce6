//! What the page or the worker says of its network and its own life.

use futures::channel::mpsc;
use futures::{StreamExt, future};
use inbrowser_js::get;
use js_sys::Function;
use wasm_bindgen::prelude::*;

use crate::options::notify;

/// `false` only where a browser says that it is offline.
pub fn online() -> bool {
    get(&get(&js_sys::global(), "navigator"), "onLine").as_bool().unwrap_or(true)
}

/// Hooks of the form of `installLifecycle`, for as long as one request is repeated.
pub struct Lifecycle {
    cuts: mpsc::UnboundedReceiver<()>,
    cleanups: Vec<Function>,
}

impl Lifecycle {
    pub fn install(hooks: &[&Option<Function>]) -> Self {
        let (cut, cuts) = mpsc::unbounded();
        // JavaScript owns the function, so a call after the clean-up is harmless.
        let cut = Closure::<dyn Fn()>::new(move || drop(cut.unbounded_send(()))).into_js_value();
        let cleanups = hooks.iter().filter_map(|hook| notify(hook.as_ref(), &cut)?.dyn_into().ok());
        Self { cuts, cleanups: cleanups.collect() }
    }

    /// Resolves at the next cut. Cuts that come together count as one.
    pub async fn cut(&mut self) {
        if self.cuts.next().await.is_none() {
            return future::pending().await;
        }
        while self.cuts.try_recv().is_ok() {}
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        for cleanup in &self.cleanups {
            notify(Some(cleanup), &JsValue::UNDEFINED);
        }
    }
}
