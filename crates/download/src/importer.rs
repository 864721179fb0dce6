//! The importer, which packs a model's files. It is a WebAssembly module of its own, weights-wasm.

use std::borrow::Cow;

use inbrowser_contract::engine::between::{Footprint, ImportCall, Wanted};
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_js::{Module, sleep};
use js_sys::Uint8Array;
use wasm_bindgen::{JsCast, JsValue};

use crate::fetch::SILENCE_MS;
use crate::{ModelFiles, Runtime};

/// Each method makes the [`ImportCall`] of its name.
pub struct Importer(Module);

impl Importer {
    /// Fetches the module. The request has a deadline, since the model's lock is held meanwhile.
    pub async fn open(runtime: &Runtime) -> Result<Self, Failure> {
        let message = "The server was silent when asked for weights_bg.wasm. Load again.";
        let opening = before(sleep(SILENCE_MS), runtime.open_weights()).await;
        let opened = opening.ok_or_else(|| Failure::new(ErrorCode::WasmUnavailable, message))?;
        inbrowser_js::opened(opened).map(Self)
    }

    pub fn begin(&self, files: ModelFiles<'_>) -> Result<(), Failure> {
        let (model, dtype, files) =
            (Cow::Borrowed(files.model), files.dtype, files.known.map(Cow::Borrowed));
        self.call(&ImportCall::Begin { model, dtype, files }).map(drop)
    }

    pub fn resume(&self, checkpoint: &str) -> Result<(), Failure> {
        self.call(&ImportCall::Resume(checkpoint.into())).map(drop)
    }

    pub fn remaining(&self) -> Result<Vec<Wanted>, Failure> {
        self.0.call(&ImportCall::Remaining)
    }

    pub fn push(&self, bytes: &Uint8Array) -> Result<Uint8Array, Failure> {
        self.0.call_with(&ImportCall::Push, bytes).map(JsCast::unchecked_into)
    }

    pub fn end_file(&self) -> Result<Uint8Array, Failure> {
        self.call(&ImportCall::EndFile).map(JsCast::unchecked_into)
    }

    pub fn skip_file(&self) -> Result<(), Failure> {
        self.call(&ImportCall::SkipFile).map(drop)
    }

    pub fn checkpoint(&self) -> Result<String, Failure> {
        self.call(&ImportCall::Checkpoint).map(text)
    }

    pub fn footprint(&self) -> Result<Option<Footprint>, Failure> {
        self.0.call(&ImportCall::Footprint)
    }

    pub fn add_shard(&self, shard: &Uint8Array) -> Result<String, Failure> {
        self.0.call_with(&ImportCall::AddShard, shard).map(text)
    }

    pub fn manifest(&self) -> Result<String, Failure> {
        self.call(&ImportCall::Manifest).map(text)
    }

    fn call(&self, call: &ImportCall) -> Result<JsValue, Failure> {
        self.0.call_with(call, &JsValue::UNDEFINED)
    }
}

fn text(reply: JsValue) -> String {
    reply.as_string().unwrap_or_default()
}
