//! Any JavaScript `ModelClient` as a provider of the core.

use std::rc::Rc;

use futures::StreamExt;
use inbrowser_contract::{ErrorCode, Failure, ModelEvent};
use inbrowser_js::{describe, get, iterate_call_then, thrown_key, to_failure};
use inbrowser_relay::{Call, JobHandle};
use js_sys::{JSON, Reflect};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

use crate::options::Hooks;

#[wasm_bindgen]
extern "C" {
    type Event;
    #[wasm_bindgen(method, getter, catch)]
    fn kind(this: &Event) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, getter, catch)]
    fn text(this: &Event) -> Result<JsValue, JsValue>;
}

pub fn call(hooks: SendWrapper<Hooks>) -> Call {
    Box::new(move |request, job| {
        let (hooks, guarded, job) = (hooks.clone(), job.is_guarded(), Rc::new(job));
        let held = Rc::clone(&job);
        let steps = iterate_call_then(
            move |signal| hooks.chat(&request.to_json(), signal, guarded),
            Box::new(move |thrown| {
                thrown.iter().for_each(|thrown| held.log_failure(trace(thrown)))
            }),
        );
        let events = steps.map(move |step| {
            let event = step.and_then(|event| read(event.unchecked_ref(), &job));
            event.unwrap_or_else(|thrown| {
                withhold(&job, to_failure(&thrown, ErrorCode::UpstreamFailed).code, trace(&thrown))
            })
        });
        SendWrapper::new(events).boxed()
    })
}

fn read(event: &Event, job: &JobHandle) -> Result<ModelEvent, JsValue> {
    let kind = event.kind()?.as_string().unwrap_or_default();
    Ok(match (&*kind, event.text()?.as_string()) {
        // Nearly all events are these, so they skip the detour through JSON.
        ("text", Some(text)) => ModelEvent::Text { text },
        ("thinking", Some(text)) => ModelEvent::Thinking { text },
        // `withRetry` and `withFallback` make an event of what their clients throw.
        ("error", _) if Reflect::has(event, &thrown_key())? => {
            return Err(Reflect::get(event, &thrown_key())?);
        }
        _ => match serde_json::from_str(&JSON::stringify(event)?.as_string().unwrap_or_default()) {
            Ok(event) => event,
            // An error with a code of its own still has a message to keep.
            Err(_) if kind == "error" && get(event, "message").is_string() => {
                to_failure(event, ErrorCode::UpstreamFailed).into()
            }
            Err(cause) => withhold(
                job,
                ErrorCode::BadResponse,
                format!("It yielded no `ModelEvent`: {cause}."),
            ),
        },
    })
}

/// The event for a failure that was not written for readers, and so may hold a secret.
fn withhold(job: &JobHandle, code: ErrorCode, cause: String) -> ModelEvent {
    job.log_failure(cause);
    Failure::new(code, "The provider failed. The relay's log has the cause.").into()
}

/// What was thrown, with its stack if it has one.
fn trace(thrown: &JsValue) -> String {
    let message = describe(thrown);
    get(thrown, "stack").as_string().filter(|stack| stack.contains(&message)).unwrap_or(message)
}
