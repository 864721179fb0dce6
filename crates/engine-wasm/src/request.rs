//! Reads a chat and its options, and refuses what is too large before it copies it.

use inbrowser_contract::engine::GenerateOpts;
use inbrowser_contract::{ErrorCode, Failure, ModelMessage, check_messages, from_json, require};
use inbrowser_js::{from_js, get};
use js_sys::{Array, JsString};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

/// Some 30 times what the longest context window holds.
const MAX_CHAT_CHARS: u64 = 4_000_000;
const MAX_MESSAGES: u32 = 100_000;
const MAX_OPTS_CHARS: u32 = 2_000_000;

/// The arguments of `generate` and `prefill`.
pub struct Request {
    pub messages: Vec<ModelMessage>,
    pub opts: GenerateOpts,
}

impl Request {
    /// `opts` is the JSON of `{opts}`.
    pub fn read(messages: JsValue, opts: &JsString) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Named {
            opts: GenerateOpts,
        }
        let fit = opts.length() <= MAX_OPTS_CHARS;
        require(&[(fit, "opts", "have at most 2,000,000 characters as JSON")])?;
        let Named { opts } = from_json("`opts`", String::from(opts).as_bytes())?;
        opts.validate()?;
        Ok(Self { messages: read_messages(messages)?, opts })
    }
}

pub fn read_messages(messages: JsValue) -> Result<Vec<ModelMessage>, Failure> {
    check_length(&messages)?;
    match from_js::<Vec<_>>("messages", messages)? {
        messages if messages.is_empty() => {
            Err(Failure::bad_request("`messages` is empty. Send at least one."))
        }
        messages => {
            check_messages(&messages)?;
            Ok(messages.iter().map(ModelMessage::without_tools).collect())
        }
    }
}

/// Refuses a chat by its length in JavaScript, which costs nothing to ask for.
fn check_length(messages: &JsValue) -> Result<(), Failure> {
    let example = "`messages` must be a list, such as [{ role: 'user', text: 'Hello' }].";
    let messages: &Array = messages.dyn_ref().ok_or_else(|| Failure::bad_request(example))?;
    if messages.length() > MAX_MESSAGES {
        return Err(too_long(messages.length().into(), "messages", MAX_MESSAGES.into()));
    }
    let chars = |message| u64::from(get(&message, "text").dyn_ref().map_or(0, JsString::length));
    match messages.iter().map(chars).sum() {
        ..=MAX_CHAT_CHARS => Ok(()),
        count => Err(too_long(count, "characters", MAX_CHAT_CHARS)),
    }
}

fn too_long(count: u64, unit: &str, limit: u64) -> Failure {
    let message = format!("The chat has {count} {unit}, and the limit is {limit}. Shorten it.");
    Failure::new(ErrorCode::ContextOverflow, message)
}
