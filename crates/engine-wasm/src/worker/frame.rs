//! The messages between a page and its worker.

use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{get, to_js};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    // To the worker.
    Init,
    EnsureReady,
    EnsureReadyAbort,
    GenerateStart,
    GenerateAbort,
    CountTokens,
    Dispose,
    // To the page.
    Hello,
    InitAck,
    State,
    Load,
    Ack,
    Reject,
    Event,
    EventEnd,
}

/// A frame. Its payloads pass through as they are, so they are not parsed here.
#[derive(Clone)]
pub struct Frame {
    pub kind: Kind,
    /// The call that it belongs to, from 1. A `reject` of 0 is the failure of the host itself.
    pub seq: Option<u32>,
    fields: JsValue,
}

impl Frame {
    pub fn new(kind: Kind, seq: Option<u32>) -> Self {
        let frame =
            Self { kind, seq, fields: js_sys::Object::new().into() }.with("kind", &to_js(&kind));
        match seq {
            Some(seq) => frame.with("seq", &seq.into()),
            None => frame,
        }
    }

    pub fn reject(seq: u32, Failure { code, message }: &Failure) -> Self {
        Self::new(Kind::Reject, Some(seq))
            .with("message", &message.into())
            .with("code", &to_js(code))
    }

    /// `None` for a message that is not ours: the worker may have other business too.
    pub fn read(fields: JsValue) -> Option<Self> {
        let kind = inbrowser_js::from_js("kind", get(&fields, "kind")).ok()?;
        Some(Self { kind, seq: get(&fields, "seq").as_f64().map(|seq| seq as u32), fields })
    }

    pub fn with(self, key: &str, value: &JsValue) -> Self {
        if !value.is_undefined() {
            let _ = js_sys::Reflect::set(&self.fields, &key.into(), value);
        }
        self
    }

    pub fn get(&self, key: &str) -> JsValue {
        get(&self.fields, key)
    }

    /// What a `reject` says.
    pub fn failure(&self) -> Failure {
        inbrowser_js::to_failure(&self.fields, ErrorCode::WorkerFailed)
    }

    pub fn as_js(&self) -> &JsValue {
        &self.fields
    }
}
