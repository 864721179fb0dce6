//! The providers for JavaScript. They are a module of their own, so that neither a page that
//! only reads a relay nor a relay that brings its own providers loads them.
#![cfg(target_family = "wasm")]

use futures::StreamExt;
use inbrowser_contract::{ErrorCode, Failure, ModelEvent, ModelRequest};
use inbrowser_js::{EventPull, abortable_turn, to_error};
use inbrowser_providers::{Config, Kind};
use js_sys::JSON;
use serde::Deserialize;
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

#[derive(Deserialize)]
struct Chat {
    kind: Kind,
    options: Config,
    request: ModelRequest,
}

/// One turn. `json` holds `{kind, options, request}`: as text, its depth is bounded by the parser.
#[wasm_bindgen]
pub fn chat(
    json: &str,
    signal: Option<AbortSignal>,
    run_program: JsValue,
) -> Result<EventPull, JsValue> {
    let chat = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
    let Chat { kind, options, request } = chat.map_err(|error| {
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        to_error(&Failure::new(ErrorCode::BadRequest, format!("Fix `{}`: {cause}.", error.path())))
    })?;
    let events = kind.chat(&Config { run_program, ..options }, &request);
    Ok(EventPull::new(abortable_turn(events, signal).map(|event| plain(&event))))
}

/// Goes through JSON, since a model's tool arguments may hold integers past 2^53 or the key
/// `__proto__`, which a direct conversion would refuse or misplace.
fn plain(event: &ModelEvent) -> JsValue {
    JSON::parse(&serde_json::to_string(event).unwrap_throw()).unwrap_throw()
}
