//! Reads a caller's arguments, and refuses those that are too large before it copies them.

use inbrowser_contract::engine::{EngineMessage, EngineSettings, GenerateOpts, ModelPreset};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, from_js, get};
use js_sys::{Array, JSON, JsString, Object, Reflect};
use wasm_bindgen::prelude::*;

use crate::runtime::Runtime;

/// Some 30 times what the longest context window holds.
const MAX_CHAT_CHARS: u64 = 4_000_000;
const MAX_MESSAGES: u32 = 100_000;
const MAX_SCHEMA_CHARS: u32 = 1_000_000;
const MAX_THREADS: u32 = 64;

fn bad_request(message: impl Into<String>) -> Failure {
    Failure::new(ErrorCode::BadRequest, message)
}

/// The arguments of `generate`.
pub struct Request {
    pub messages: Vec<EngineMessage>,
    pub opts: GenerateOpts,
}

impl Request {
    pub fn read(messages: JsValue, opts: JsValue) -> Result<Self, Failure> {
        let opts: GenerateOpts = from_js("opts", with_plain_schemas(&opts)?)?;
        opts.validate()?;
        Ok(Self { messages: read_messages(messages)?, opts })
    }
}

pub fn read_messages(messages: JsValue) -> Result<Vec<EngineMessage>, Failure> {
    check_length(&messages)?;
    match from_js::<Vec<_>>("messages", messages)? {
        messages if messages.is_empty() => {
            Err(bad_request("`messages` is empty. Send at least one."))
        }
        messages => Ok(messages),
    }
}

/// Refuses a chat by its length in JavaScript, which costs nothing to ask for.
pub fn check_length(messages: &JsValue) -> Result<(), Failure> {
    let example = "`messages` must be a list, such as [{ role: 'user', text: 'Hello' }].";
    let messages: &Array = messages.dyn_ref().ok_or_else(|| bad_request(example))?;
    let chars = |message: JsValue| {
        let length = |key| get(&message, key).dyn_ref().map_or(0, JsString::length);
        u64::from(length("text")) + u64::from(length("resultJson"))
    };
    let excess = match messages.length() {
        count if count > MAX_MESSAGES => {
            format!("{count} messages, and the limit is {MAX_MESSAGES}")
        }
        _ => match messages.iter().map(chars).sum() {
            ..=MAX_CHAT_CHARS => return Ok(()),
            count => format!("{count} characters, and the limit is {MAX_CHAT_CHARS}"),
        },
    };
    Err(Failure::new(ErrorCode::ContextOverflow, format!("The chat has {excess}. Shorten it.")))
}

/// A copy of `opts` whose `tools` and `responseFormat` are [`plain_json`].
pub fn with_plain_schemas(opts: &JsValue) -> Result<JsValue, Failure> {
    let copy = Object::assign(&Object::new(), opts.unchecked_ref());
    for key in ["tools", "responseFormat"] {
        let _ = Reflect::set(&copy, &key.into(), &plain_json(key, get(opts, key))?);
    }
    Ok(copy.into())
}

/// `value` as JSON would carry it. What is circular, huge or too deep to walk is refused.
pub fn plain_json(name: &str, value: JsValue) -> Result<JsValue, Failure> {
    if !value.is_object() {
        return Ok(value);
    }
    let fix = |cause: String| bad_request(format!("Fix `{name}`: {cause}."));
    let json = JSON::stringify(&value).map_err(|thrown| fix(describe(&thrown)))?;
    if json.length() > MAX_SCHEMA_CHARS {
        return Err(fix(format!("it has over {MAX_SCHEMA_CHARS} characters")));
    }
    let json = String::from(json);
    // This parser stops at a depth of 128.
    serde_json::from_str::<serde_json::Value>(&json).map_err(|error| fix(error.to_string()))?;
    JSON::parse(&json).map_err(|thrown| fix(describe(&thrown)))
}

/// The argument of `createEngine`.
#[derive(Clone)]
pub struct Options {
    pub preset: ModelPreset,
    pub settings: EngineSettings,
}

impl Options {
    pub fn read(options: &JsValue) -> Result<Self, Failure> {
        let this = Self {
            preset: from_js("options", options.clone())?,
            settings: from_js("options", options.clone())?,
        };
        if this.settings.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            return Err(bad_request(format!("`threads` must be from 1 to {MAX_THREADS}.")));
        }
        if this.context_window() < 2 {
            return Err(bad_request("`contextWindow` must be 2 or more."));
        }
        let model = &this.preset.model;
        for (name, path) in [
            ("modelId", Some(&model.model_id)),
            ("revision", model.revision.as_ref()),
            ("file", model.file.as_ref()),
        ] {
            if path.is_some_and(|path| path.split('/').any(|part| matches!(part, "" | "." | "..")))
            {
                return Err(bad_request(format!(
                    "Fix `model.{name}`: it must be a name, or names joined by `/`."
                )));
            }
        }
        let tags = this.preset.capabilities.thinking_tags.as_ref();
        tags.map_or(Ok(()), crate::tags::check)?;
        Ok(this)
    }

    pub fn context_window(&self) -> u32 {
        self.preset
            .capabilities
            .context_window
            .min(self.settings.context_window.unwrap_or(u32::MAX))
    }

    /// How many threads to ask for. Decoding is bound by memory, and half of a large machine's
    /// cores are hyperthreads or efficiency cores.
    pub fn threads(&self, runtime: &Runtime) -> u32 {
        let fitting = || (runtime.cores() / 2).clamp(2, 8).min(runtime.cores()).max(1);
        if runtime.can_share_memory() { self.settings.threads.unwrap_or_else(fitting) } else { 1 }
    }
}
