//! `ModelClient`s that are made from other things in JavaScript.

use std::future::ready;

use futures::stream::{self, LocalBoxStream};
use futures::{Stream, StreamExt};
use inbrowser_contract::{DEFAULT_MAX_ATTEMPTS, with_retry};
use inbrowser_js::{EventPull, abortable_turn, iterate_call, sleep, to_error};
use js_sys::{Function, Math};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::event::Event;
use crate::options::{notify, number};

/// The events of `chat()`, which is called again after a passing failure that precedes all content.
#[wasm_bindgen(js_name = retryChat)]
pub fn retry_chat(
    chat: Function,
    max_attempts: JsValue,
    signal: Option<AbortSignal>,
) -> Result<EventPull, JsValue> {
    let attempts = number("maxAttempts", &max_attempts, 1, DEFAULT_MAX_ATTEMPTS);
    let attempts = attempts.map_err(|failure| to_error(&failure))?;
    Ok(turn(with_retry(attempts, move || open(&chat), Math::random, sleep), signal))
}

/// The events of the job that `start()` begins. Nobody else knows its id, so any ending but `usage`
/// calls `cancel()`, and an abort does so without waiting for the next read.
#[wasm_bindgen(js_name = jobChat)]
pub fn job_chat(start: Function, cancel: Function, signal: Option<AbortSignal>) -> EventPull {
    let events = stream::once(ready(())).flat_map(move |()| {
        let mut job = CancelOnDrop(Some(cancel.clone()));
        open(&start).inspect(move |event| {
            if event.is(&["usage"]) {
                job.disarm();
            }
        })
    });
    turn(events, signal)
}

fn turn(events: impl Stream<Item = Event> + 'static, signal: Option<AbortSignal>) -> EventPull {
    EventPull::new(abortable_turn(events, signal).map(|event| event.0))
}

struct CancelOnDrop(Option<Function>);

impl CancelOnDrop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        notify(self.0.as_ref(), &JsValue::UNDEFINED);
    }
}

/// The events of `chat(signal)`, whose signal fires when they are dropped. A throw becomes an event.
fn open(chat: &Function) -> LocalBoxStream<'static, Event> {
    let chat = chat.clone();
    let steps = iterate_call(move |signal| chat.call1(&JsValue::NULL, signal));
    steps.map(move |step| step.map_or_else(Event::thrown, Event)).boxed_local()
}
