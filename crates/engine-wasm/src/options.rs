//! The argument of `createEngine`.

use inbrowser_contract::engine::{EngineSettings, ModelPreset, ModelRef};
use inbrowser_contract::{Failure, require};
use inbrowser_download::ModelFiles;
use inbrowser_js::{from_js, get, to_js};
use js_sys::Object;
use wasm_bindgen::prelude::*;

use crate::runtime::Runtime;

const READ_IN_TYPESCRIPT: [&str; 2] = ["workerUrl", "wasmBaseUrl"];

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
        this.check_names(options)?;
        this.validate().map(|()| this)
    }

    /// Refuses an option that nothing has read. A misspelt `weightsBaseUrl` would mean the hub.
    fn check_names(&self, given: &JsValue) -> Result<(), Failure> {
        let read = [to_js(&self.preset), to_js(&self.settings)];
        let is_unknown = |name: &String| {
            !get(given, name).is_null()
                && !READ_IN_TYPESCRIPT.contains(&name.as_str())
                && read.iter().all(|read| get(read, name).is_undefined())
        };
        let names = Object::keys(given.unchecked_ref::<Object>());
        match names.iter().filter_map(|name| name.as_string()).find(is_unknown) {
            Some(name) => Err(Failure::bad_request(format!(
                "Fix `{name}`: an engine has no such option. docs/engine.md lists them."
            ))),
            None => Ok(()),
        }
    }

    fn validate(&self) -> Result<(), Failure> {
        const PATH: &str = "be a name, or names joined by `/`";
        let is_path = |path: &String| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        let ModelRef { model_id, revision, file } = &self.preset.model;
        require(&[
            (matches!(self.settings.threads, None | Some(1..=64)), "threads", "be from 1 to 64"),
            (self.context_window() >= 2, "contextWindow", "be 2 or more"),
            (is_path(model_id), "model.modelId", PATH),
            (revision.iter().all(is_path), "model.revision", PATH),
            (file.iter().all(is_path), "model.file", PATH),
        ])?;
        self.preset.capabilities.thinking_tags.iter().try_for_each(|tags| tags.validate())
    }

    pub fn files(&self) -> ModelFiles<'_> {
        ModelFiles {
            model: &self.preset.model,
            dtype: self.preset.dtype,
            known: self.preset.files.as_ref(),
            base_url: self.settings.weights_base_url.as_deref(),
            cache: self.settings.cache != Some(false),
            retry_ms: self.settings.download_retry_ms,
        }
    }

    pub fn context_window(&self) -> u32 {
        let lowered = self.settings.context_window.unwrap_or(u32::MAX);
        self.preset.capabilities.context_window.min(lowered)
    }

    /// How many threads to ask for. Decoding is bound by memory, and half of a large machine's
    /// cores are hyperthreads or efficiency cores.
    pub fn threads(&self, runtime: &Runtime) -> u32 {
        let fitting = || (runtime.cores() / 2).clamp(2, 8).min(runtime.cores()).max(1);
        if runtime.can_share_memory() { self.settings.threads.unwrap_or_else(fitting) } else { 1 }
    }
}
