//! From a preset to a model in memory.

use inbrowser_contract::Failure;
use inbrowser_contract::engine::LoadProgress;
use inbrowser_download::{Load, Report, Sink, Stop, Yielder};
use inbrowser_js::{AbortOnDrop, from_js};
use js_sys::Uint8Array;
use wasm_bindgen_futures::JsFuture;

use crate::modules::{Loader, Model, ModelInstance, Owned, failure, opened};
use crate::options::Options;
use crate::runtime::Runtime;

/// A model in its own WebAssembly instance.
pub struct Loaded {
    pub model: Model,
    pub instance: ModelInstance,
    /// Ends the instance's threads.
    _open: AbortOnDrop,
}

pub async fn load(
    options: &Options,
    runtime: &Runtime,
    report: Report<'_>,
) -> Result<Loaded, Stop> {
    let load = Load::announce(options.files(), runtime, report).await;
    let open = AbortOnDrop::default();
    let instance: ModelInstance =
        opened(runtime.open_model(options.threads(runtime), &open.signal()).await)?;
    let model = load.run(&mut ModelSink { options, instance: &instance, loader: None }).await;
    let model = model.map_err(|stop| match stop {
        Stop::Failed(failure) => instance.explain(failure).into(),
        stop => stop,
    })?;

    let threads = from_js("threads", JsFuture::from(instance.threads()).await.map_err(failure)?)?;
    let backend = from_js("backend", instance.backend())?;
    report(&LoadProgress::Init { backend, threads, context_window: model.context_window() });
    report(&LoadProgress::Warmup);
    // A browser optimises the functions that it has seen run: here, those for 4 tokens and for 1.
    for tokens in [4, 1] {
        Yielder::new(runtime).yield_now().await;
        model
            .evaluate(&vec![0; tokens], 4, 0)
            .map_err(|thrown| instance.explain(failure(thrown)))?;
    }
    Ok(Loaded { model, instance, _open: open })
}

/// Builds the model in its instance.
struct ModelSink<'a> {
    options: &'a Options,
    instance: &'a ModelInstance,
    loader: Option<Owned<Loader>>,
}

impl ModelSink<'_> {
    fn loader(&mut self) -> Result<&Loader, Failure> {
        let loader = match self.loader.take() {
            Some(loader) => loader,
            None => {
                let template = self.options.preset.chat_template.as_deref();
                let loader = self.instance.new_loader(template, self.options.context_window());
                Owned(loader.map_err(failure)?)
            }
        };
        Ok(self.loader.insert(loader))
    }
}

impl Sink for ModelSink<'_> {
    type Output = Model;

    fn start_over(&mut self) {
        self.loader = None;
    }

    fn push(&mut self, packed: &Uint8Array) -> Result<(), Failure> {
        self.loader()?.push(packed).map_err(failure)
    }

    fn finish(&mut self) -> Result<Model, Failure> {
        self.loader()?.finish().map_err(failure)
    }
}
