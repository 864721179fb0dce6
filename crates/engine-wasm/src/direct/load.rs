//! From a preset to a model in its own WebAssembly instance.

use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::engine::between::ModelCall;
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_download::{Load, Report, Sink, Stop};
use inbrowser_js::{AbortOnDrop, Module, from_js, opened};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::options::Options;
use crate::runtime::Runtime;

#[wasm_bindgen]
extern "C" {
    /// `ModelInstance` in pkg/src/local/model.ts.
    type ModelInstance;
    #[wasm_bindgen(method, getter)]
    fn module(this: &ModelInstance) -> Module;
    #[wasm_bindgen(method, getter)]
    fn memory(this: &ModelInstance) -> Memory;
    #[wasm_bindgen(method, getter)]
    fn backend(this: &ModelInstance) -> JsValue;
    #[wasm_bindgen(method, getter)]
    fn threads(this: &ModelInstance) -> Promise;

    type Memory;
    #[wasm_bindgen(method, catch)]
    fn grow(this: &Memory, pages: u32) -> Result<u32, JsValue>;
}

/// A model whose weights are in memory.
pub struct Loaded {
    pub module: Module,
    instance: ModelInstance,
    context_window: u32,
    /// Ends the instance's threads, and has its memory returned.
    _open: AbortOnDrop,
}

impl Loaded {
    pub async fn load(
        options: &Options,
        runtime: &Runtime,
        report: Report<'_>,
    ) -> Result<Self, Stop> {
        let load = Load::announce(options.files(), runtime, report).await;
        let open = AbortOnDrop::default();
        let instance: ModelInstance =
            opened(runtime.open_model(options.threads(runtime), &open.signal()).await)?;
        let mut this = Self { module: instance.module(), instance, context_window: 0, _open: open };
        match load.run(&mut ModelSink { options, module: &this.module }).await {
            Ok(context_window) => this.context_window = context_window,
            Err(Stop::Failed(failure)) => return Err(this.explain(failure).into()),
            Err(stop) => return Err(stop),
        }
        Ok(this)
    }

    /// The load's `init` step, once the threads have started.
    pub async fn init_step(&self) -> Result<LoadProgress, Failure> {
        let threads = JsFuture::from(self.instance.threads()).await.unwrap_or_default();
        Ok(LoadProgress::Init {
            backend: from_js("backend", self.instance.backend())?,
            threads: from_js("threads", threads)?,
            context_window: self.context_window,
        })
    }

    /// Tells the trap of a small allocation that failed from any other: the memory cannot grow.
    pub fn explain(&self, failure: Failure) -> Failure {
        const PAGES_IN_64_MB: u32 = 1024;
        if failure.code != ErrorCode::Crashed || self.instance.memory().grow(PAGES_IN_64_MB).is_ok()
        {
            return failure;
        }
        let message =
            "Memory ran out. Choose a smaller model, `dtype: \"q4\"` or a lower `contextWindow`.";
        Failure::new(ErrorCode::OutOfMemory, message)
    }
}

/// Builds the model in its module, and gives its context window.
struct ModelSink<'a> {
    options: &'a Options,
    module: &'a Module,
}

impl Sink for ModelSink<'_> {
    type Output = u32;

    fn start_over(&mut self) {
        let chat_template = self.options.preset.chat_template.clone();
        let load = ModelCall::Load { chat_template, context_window: self.options.context_window() };
        // It fails only by a trap, which the next call reports.
        let _ = self.module.call_with(&load, &JsValue::UNDEFINED);
    }

    fn push(&mut self, packed: &Uint8Array) -> Result<(), Failure> {
        self.module.call_with(&ModelCall::Push, packed).map(drop)
    }

    fn finish(&mut self) -> Result<u32, Failure> {
        self.module.call(&ModelCall::Finish)
    }
}
