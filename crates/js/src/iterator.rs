//! Rust streams as JavaScript async iterators, and back.

use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{self, FutureExt, Shared, TryFutureExt};
use futures::lock::Mutex;
use futures::stream::{self, LocalBoxStream, Stream, StreamExt};
use js_sys::{Function, Promise, Reflect, Symbol};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, future_to_promise, spawn_local};

use crate::{AbortOnDrop, get};

/// A Rust stream that JavaScript pulls from. `free()` drops the stream and ends pending pulls.
#[wasm_bindgen]
pub struct EventPull {
    events: Rc<Mutex<LocalBoxStream<'static, JsValue>>>,
    freed: Shared<oneshot::Receiver<()>>,
    _alive: oneshot::Sender<()>,
}

impl EventPull {
    /// Wraps `events`, none of which may be `undefined`.
    pub fn new(events: impl Stream<Item = JsValue> + 'static) -> Self {
        let (alive, freed) = oneshot::channel();
        let events = Rc::new(Mutex::new(events.fuse().boxed_local()));
        Self { events, freed: freed.shared(), _alive: alive }
    }
}

#[wasm_bindgen]
impl EventPull {
    /// The next event, or `undefined` after the last.
    pub fn next(&self) -> Promise {
        let (events, freed) = (Rc::clone(&self.events), self.freed.clone());
        let pull = async move { events.lock().await.next().await }.boxed_local();
        future_to_promise(async {
            Ok(match future::select(freed, pull).await {
                future::Either::Right((Some(event), _)) => event,
                _ => JsValue::UNDEFINED,
            })
        })
    }
}

/// Reads a JavaScript async iterable as `for await` would: dropping the stream is a `break`.
/// What the iterable throws is the stream's last item.
pub fn iterate(iterable: &JsValue) -> impl Stream<Item = Result<JsValue, JsValue>> + use<> {
    let opened = call_method(iterable, &Symbol::async_iterator()).map(OpenIterator);
    stream::try_unfold(opened, |opened| async {
        let iterator = opened?;
        let step = settle(call_method(&iterator.0, &"next".into())?).await?;
        Ok(get(&step, "done").is_falsy().then(|| (get(&step, "value"), Ok(iterator))))
    })
}

/// Reads the async iterable that `open(signal)` returns, from the first poll on. Dropping the
/// stream also aborts `signal`, which reaches a generator that is stuck in an `await`.
pub fn iterate_call(
    open: impl FnOnce(&JsValue) -> Result<JsValue, JsValue>,
) -> impl Stream<Item = Result<JsValue, JsValue>> {
    let opened = async {
        let work = AbortOnDrop::default();
        let steps = iterate(&open(&work.signal())?);
        Ok(steps.inspect(move |_| {
            let _until_dropped = &work;
        }))
    };
    opened.try_flatten_stream()
}

struct OpenIterator(JsValue);

impl Drop for OpenIterator {
    fn drop(&mut self) {
        if let Ok(closing) = call_method(&self.0, &"return".into()) {
            // Nobody is left to hear of a failed clean-up, and unhandled it would end Node.
            spawn_local(settle(closing).map(drop));
        }
    }
}

fn settle(value: JsValue) -> JsFuture {
    Promise::resolve(&value).into()
}

fn call_method(object: &JsValue, name: &JsValue) -> Result<JsValue, JsValue> {
    let method = Reflect::get(object, name)?.dyn_into::<Function>();
    method.map_err(|_| js_sys::TypeError::new("The value is not an async iterable"))?.call0(object)
}
