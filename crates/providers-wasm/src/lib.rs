//! The providers for JavaScript. They are a module of their own, so that neither a page that
//! only reads a relay nor a relay that brings its own providers loads them.
#![cfg(target_family = "wasm")]

use futures::StreamExt;
use inbrowser_contract::{ModelRequest, from_json};
use inbrowser_js::{EventPull, abortable_turn, to_error, to_js_as_json};
use inbrowser_providers::{Config, Kind};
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
/// It comes as bytes, since the glue would copy a long string one character at a time.
#[wasm_bindgen]
pub fn chat(
    json: &[u8],
    signal: Option<AbortSignal>,
    run_program: JsValue,
) -> Result<EventPull, JsValue> {
    let Chat { kind, options, request } =
        from_json("the request", json).map_err(|failure| to_error(&failure))?;
    let events = kind.chat(&Config { run_program, ..options }, &request);
    Ok(EventPull::new(abortable_turn(events, signal).map(|event| to_js_as_json(&event))))
}
