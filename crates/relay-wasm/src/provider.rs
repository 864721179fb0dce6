//! Any JavaScript `ModelClient` as a provider of the core.

use futures::StreamExt;
use inbrowser_contract::{ErrorCode, Failure, ModelEvent};
use inbrowser_js::{get, iterate_call, to_failure};
use inbrowser_relay::Chat;
use js_sys::JSON;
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

pub fn chat(hooks: SendWrapper<Hooks>) -> Chat {
    Box::new(move |request| {
        let hooks = hooks.clone();
        let steps = iterate_call(move |signal| hooks.chat(&request.to_json(), signal));
        let events = steps.map(|step| step.and_then(|event| read(event.unchecked_ref())));
        SendWrapper::new(events.map(|event| event.unwrap_or_else(|thrown| failed(&thrown)))).boxed()
    })
}

fn read(event: &Event) -> Result<ModelEvent, JsValue> {
    let kind = event.kind()?.as_string().unwrap_or_default();
    Ok(match (&*kind, event.text()?.as_string()) {
        // Nearly all events are these, so they skip the detour through JSON.
        ("text", Some(text)) => ModelEvent::Text { text },
        ("thinking", Some(text)) => ModelEvent::Thinking { text },
        _ => match serde_json::from_str(&JSON::stringify(event)?.as_string().unwrap_or_default()) {
            Ok(event) => event,
            // An error with a code of its own still has a message to keep.
            Err(_) if kind == "error" && get(event, "message").is_string() => failed(event),
            Err(cause) => {
                let message = format!("Fix the provider: it yielded no `ModelEvent` ({cause}).");
                Failure::new(ErrorCode::BadResponse, message).into()
            }
        },
    })
}

fn failed(thrown: &JsValue) -> ModelEvent {
    to_failure(thrown, ErrorCode::UpstreamFailed).into()
}
