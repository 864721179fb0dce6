//! What an engine is made from, and what it reports while it loads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Failure, require};

/// A model and how to hold it: what `createEngine` needs at the least.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify), tsify(hashmap_as_object))]
#[serde(rename_all = "camelCase")]
pub struct ModelPreset {
    /// Where the model is published.
    pub model: ModelRef,
    /// How the weights are held in memory.
    pub dtype: Dtype,
    /// What the model can do.
    pub capabilities: Capabilities,
    /// Jinja text to use in place of the model's own chat template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat_template: Option<String>,
    /// The files that are known in advance, by name. A download that differs is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<BTreeMap<String, FileInfo>>,
}

/// A model's name on the Hugging Face hub, or under `weightsBaseUrl`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct ModelRef {
    /// Such as `HuggingFaceTB/SmolLM2-360M-Instruct`.
    pub model_id: String,
    /// A commit, tag or branch. Default: `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// A `.gguf` file, or a packed model's `.json` manifest. Default: the safetensors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// What a model file must be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
pub struct FileInfo {
    /// Its length in bytes.
    pub size: u64,
    /// Its SHA-256, in hex. For JSON, that of its compact form with sorted keys also passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// How weights are held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    /// A byte a weight.
    Q8,
    /// Half a byte for most weights.
    Q4,
}

impl Dtype {
    /// Every way to hold weights.
    pub const ALL: [Self; 2] = [Self::Q8, Self::Q4];
}

/// What a model can do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    /// It was trained to call tools with `<tool_call>`.
    pub supports_tools: bool,
    /// It can reason before it answers.
    pub supports_thinking: bool,
    /// It reads images.
    pub supports_vision: bool,
    /// It hears audio.
    pub supports_audio: bool,
    /// The most tokens in a prompt and its answer together.
    pub context_window: u32,
    /// How it marks its reasoning. Default: `<think>` and `</think>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking_tags: Option<ThinkingTags>,
}

/// The marks around a model's reasoning.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(default, rename_all = "camelCase")]
pub struct ThinkingTags {
    /// Default: `<think>`.
    pub open_tag: String,
    /// Default: `</think>`.
    pub close_tag: String,
    /// The answer starts inside the reasoning, because the template wrote the open tag.
    pub implicit_open: bool,
}

impl ThinkingTags {
    /// Refuses a tag that would be found everywhere.
    pub fn validate(&self) -> Result<(), Failure> {
        require(&[
            (!self.open_tag.is_empty(), "openTag", "not be empty"),
            (!self.close_tag.is_empty(), "closeTag", "not be empty"),
        ])
    }
}

impl Default for ThinkingTags {
    fn default() -> Self {
        Self { open_tag: "<think>".into(), close_tag: "</think>".into(), implicit_open: false }
    }
}

/// The options of an engine, beside its preset, that are plain data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct EngineSettings {
    /// Serves the files at `<base>/<modelId>/<file>`; in Node, a folder too. Default: the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights_base_url: Option<String>,
    /// From 1 to 64. A page needs cross-origin isolation for more than 1. Default: by core count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<u32>,
    /// Lowers the model's context window, and with it the most memory that a chat can take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u32>,
    /// Keep the packed model on the device. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<bool>,
    /// Keep what the model has read on the device, so that it is not read again after a reload.
    /// It holds what users typed. Default: `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub persist_context: Option<bool>,
    /// How long a download keeps trying while it gets nothing. Time offline does not count, and 0
    /// never waits. Default: 60,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub download_retry_ms: Option<u32>,
}

/// Where an engine is in its life. After `error`, the next call loads again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum EngineState {
    /// Nothing has asked for the model.
    #[default]
    Idle,
    /// The model is on its way.
    Loading,
    /// The model is in memory.
    Ready,
    /// The last load failed, or the engine crashed.
    Error,
    /// For good.
    Disposed,
}

/// The instructions that the kernels use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// With the byte dot product and fused multiply-add.
    RelaxedSimd,
    /// Plain 128-bit SIMD.
    Simd,
}

/// Why a download stands still. It goes on by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum WaitReason {
    /// The browser says that the device has no network.
    Offline,
    /// The connection broke or is silent, or the server cannot be reached.
    Network,
    /// The server answered 408, 429 or 5xx.
    Server,
}

/// One step of a load: `fetch` unless the model is cached, then `init`, `warmup` and `ready`.
///
/// A progress bar shows `fraction`, which runs from 0 to 1 over the whole model. The bytes are those
/// of one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(tag = "phase", rename_all = "lowercase")]
pub enum LoadProgress {
    /// A file is being downloaded. A cached model has no such step.
    #[serde(rename_all = "camelCase")]
    Fetch {
        /// Its name.
        file: String,
        /// How much of it is here, from earlier visits too.
        loaded_bytes: u64,
        /// Its length: never under `loadedBytes`, and an estimate if the server does not tell.
        total_bytes: u64,
        /// How much of the whole model is here, from 0 to 1: what a progress bar shows.
        fraction: f64,
        /// Present while the download stands still, and says why.
        #[serde(skip_serializing_if = "Option::is_none")]
        waiting: Option<WaitReason>,
    },
    /// The weights are in memory.
    #[serde(rename_all = "camelCase")]
    Init {
        /// The kernels that were chosen.
        backend: Backend,
        /// How many threads run them.
        threads: u32,
        /// The context window, now that the model's own is known.
        context_window: u32,
    },
    /// The kernels are being run once, so that the first answer is fast.
    Warmup,
    /// The engine can answer.
    Ready,
}
