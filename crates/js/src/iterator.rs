//! Rust streams as JavaScript async iterators, and back.

use std::rc::Rc;

use futures::channel::{mpsc, oneshot};
use futures::future::{self, FutureExt, Shared, TryFutureExt};
use futures::lock::Mutex;
use futures::stream::{self, LocalBoxStream, Stream, StreamExt};
use inbrowser_contract::holding;
use js_sys::{Function, Promise, Reflect, Symbol};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::{AbortOnDrop, AsyncContext, spawn};

/// A Rust stream that JavaScript pulls from. `free()` drops the stream and ends pending pulls.
/// The stream runs in the async context that it was made in, whoever pulls.
#[wasm_bindgen]
pub struct EventPull {
    events: Rc<Mutex<LocalBoxStream<'static, JsValue>>>,
    freed: Shared<oneshot::Receiver<()>>,
    context: AsyncContext,
    _alive: oneshot::Sender<()>,
}

impl EventPull {
    /// Wraps `events`, none of which may be `undefined`.
    pub fn new(events: impl Stream<Item = JsValue> + 'static) -> Self {
        let (alive, freed) = oneshot::channel();
        let events = Rc::new(Mutex::new(events.fuse().boxed_local()));
        Self { events, freed: freed.shared(), context: AsyncContext::current(), _alive: alive }
    }
}

#[wasm_bindgen]
impl EventPull {
    /// The next event, or `undefined` after the last.
    pub fn next(&self) -> Promise {
        self.pull(|_| Ok(false))
    }

    /// Hands events to `write` for as long as it returns true, with no promise for each.
    /// Resolves to the last one written, or to `undefined` at the end.
    pub fn pipe(&self, write: Function) -> Promise {
        self.pull(move |event| Ok(write.call1(&JsValue::NULL, event)?.is_truthy()))
    }

    fn pull(&self, go_on: impl Fn(&JsValue) -> Result<bool, JsValue> + 'static) -> Promise {
        let (events, freed) = (Rc::clone(&self.events), self.freed.clone());
        let pull = async move {
            let mut events = events.lock().await;
            while let Some(event) = events.next().await {
                if !go_on(&event)? {
                    return Ok(event);
                }
            }
            Ok(JsValue::UNDEFINED)
        };
        let first = future::select(freed, pull.boxed_local());
        self.context.clone().promise(first.map(|first| match first {
            future::Either::Left(_) => Ok(JsValue::UNDEFINED),
            future::Either::Right((last, _)) => last,
        }))
    }
}

/// Reads a JavaScript async iterable as `for await` would: dropping the stream is a `break`.
/// What the iterable throws is the stream's last item.
pub fn iterate(iterable: &JsValue) -> impl Stream<Item = Result<JsValue, JsValue>> + use<> {
    steps(iterable, Box::new(drop))
}

/// Reads the async iterable that `open(signal)` returns, from the first poll on. Dropping the
/// stream also aborts `signal`, which reaches a generator that is stuck in an `await`.
pub fn iterate_call(
    open: impl FnOnce(&JsValue) -> Result<JsValue, JsValue>,
) -> impl Stream<Item = Result<JsValue, JsValue>> {
    iterate_call_then(open, Box::new(drop))
}

/// Hears that a dropped iterator has run its `finally`, and what that threw.
pub type OnClosed = Box<dyn FnOnce(Option<JsValue>)>;

/// [`iterate_call`], for a caller that waits for the iterator's clean-up.
pub fn iterate_call_then(
    open: impl FnOnce(&JsValue) -> Result<JsValue, JsValue>,
    on_closed: OnClosed,
) -> impl Stream<Item = Result<JsValue, JsValue>> {
    let opened = async {
        let work = AbortOnDrop::default();
        let steps = steps(&open(&work.signal())?, on_closed);
        Ok(holding(work, steps))
    };
    opened.try_flatten_stream()
}

fn steps(
    iterable: &JsValue,
    on_closed: OnClosed,
) -> impl Stream<Item = Result<JsValue, JsValue>> + use<> {
    let opened = call_method(iterable, &Symbol::async_iterator());
    stream::try_unfold(opened.map(|opened| OpenIterator::new(opened, on_closed)), |opened| async {
        let mut iterator = opened?;
        let step: Step = iterator.step().await?.unchecked_into();
        Ok(if step.done()?.is_falsy() { Some((step.value()?, Ok(iterator))) } else { None })
    })
}

#[wasm_bindgen]
extern "C" {
    type AsyncIterator;
    #[wasm_bindgen(method, catch)]
    fn next(this: &AsyncIterator) -> Result<JsValue, JsValue>;

    type Thenable;
    #[wasm_bindgen(method)]
    fn then(this: &Thenable, fulfilled: &JsValue, rejected: &JsValue);

    type Step;
    #[wasm_bindgen(method, getter, catch)]
    fn done(this: &Step) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter, catch)]
    fn value(this: &Step) -> Result<JsValue, JsValue>;
}

/// One pair of callbacks serves all its steps: a `JsFuture` each would cost more than the step.
struct OpenIterator {
    iterator: AsyncIterator,
    fulfilled: JsValue,
    rejected: JsValue,
    settled: mpsc::Receiver<Result<JsValue, JsValue>>,
    on_closed: Option<OnClosed>,
}

impl OpenIterator {
    fn new(iterator: JsValue, on_closed: OnClosed) -> Self {
        let (sender, settled) = mpsc::channel(0);
        let callback = |wrap: fn(JsValue) -> Result<JsValue, JsValue>| {
            let mut sender = sender.clone();
            // The garbage collector owns it, since a step may settle after the iterator is dropped.
            Closure::<dyn FnMut(JsValue)>::new(move |value| drop(sender.try_send(wrap(value))))
                .into_js_value()
        };
        let iterator = iterator.unchecked_into();
        Self {
            iterator,
            fulfilled: callback(Ok),
            rejected: callback(Err),
            settled,
            on_closed: Some(on_closed),
        }
    }

    async fn step(&mut self) -> Result<JsValue, JsValue> {
        let pending: Thenable = Promise::resolve(&self.iterator.next()?).unchecked_into();
        pending.then(&self.fulfilled, &self.rejected);
        self.settled.next().await.unwrap_or(Err(JsValue::UNDEFINED))
    }
}

impl Drop for OpenIterator {
    fn drop(&mut self) {
        let closing = call_method(&self.iterator, &"return".into()).unwrap_or_default();
        // Left unhandled, a clean-up that fails would end Node.
        let (closing, on_closed) =
            (JsFuture::from(Promise::resolve(&closing)), self.on_closed.take());
        spawn(closing.map(|closed| on_closed.map_or((), |tell| tell(closed.err()))));
    }
}

fn call_method(object: &JsValue, name: &JsValue) -> Result<JsValue, JsValue> {
    let method = Reflect::get(object, name)?.dyn_into::<Function>();
    method.map_err(|_| js_sys::TypeError::new("The value is not an async iterable"))?.call0(object)
}
