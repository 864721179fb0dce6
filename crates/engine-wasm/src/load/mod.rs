//! From a preset to a model in memory: from the cache, the network, or some of each.

mod cache;
mod download;
mod inventory;
mod pack;
mod source;
mod writer;

use std::pin::pin;

use futures::{StreamExt, future};
use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{AbortOnDrop, from_js, sleep};
use js_sys::Uint8Array;
use wasm_bindgen_futures::JsFuture;

use self::cache::{Cache, Entry};
use self::download::{Download, Stop};
use self::writer::Writer;
use crate::engine::Emitter;
use crate::modules::{Loader, Model, ModelInstance, Owned, failure, opened};
use crate::options::Options;
use crate::runtime::{Breather, Runtime};

/// A model in its own WebAssembly instance.
pub struct Loaded {
    pub model: Model,
    pub instance: ModelInstance,
    /// Ends the instance's threads.
    _open: AbortOnDrop,
}

/// Which model is wanted, the means to get it, and who hears of its progress.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub runtime: &'a Runtime,
    pub emitter: &'a Emitter,
}

pub async fn load(context: Context<'_>) -> Result<Loaded, Failure> {
    let Context { options, runtime, emitter } = context;
    let open = AbortOnDrop::default();
    let instance: ModelInstance =
        opened(runtime.open_model(options.threads(runtime), &open.signal()).await)?;
    let load = Load { context, instance: &instance, breather: Breather::new(runtime) };
    let model = match Cache::of(options, runtime) {
        Some(cache) => load.through(&cache).await,
        None => load.download(None).await,
    };
    let model = model.map_err(|failure| instance.explain(failure))?;

    let threads = from_js("threads", JsFuture::from(instance.threads()).await.map_err(failure)?)?;
    let backend = from_js("backend", instance.backend())?;
    emitter.load(&LoadProgress::Init { backend, threads, context_window: model.context_window() });
    emitter.load(&LoadProgress::Warmup);
    // A browser optimises the functions that it has seen run: here, those for 4 tokens and for 1.
    for tokens in [4, 1] {
        load.breather.breathe().await;
        model
            .evaluate(&vec![0; tokens], 4, 0)
            .map_err(|thrown| instance.explain(failure(thrown)))?;
    }
    Ok(Loaded { model, instance, _open: open })
}

struct Load<'a> {
    context: Context<'a>,
    instance: &'a ModelInstance,
    breather: Breather,
}

impl Load<'_> {
    /// Reads the cache, and downloads into it what it lacks.
    async fn through(&self, cache: &Cache) -> Result<Model, Failure> {
        if let Some(model) = self.cached(cache).await? {
            return Ok(model);
        }
        let watch = pin!(self.watch_other_tab(cache));
        let lock = future::select(pin!(cache.lock()), watch).await.factor_first().0;
        let Some(lock) = lock else { return self.download(None).await };
        // Whoever held the lock may have finished the download.
        if let Some(model) = self.cached(cache).await? {
            return Ok(model);
        }
        let mut writer = Writer::new(cache, lock);
        let model = self.download(Some(&mut writer)).await;
        if model.as_ref().is_err_and(|failure| {
            matches!(failure.code, ErrorCode::BadModel | ErrorCode::Unsupported)
        }) {
            writer.discard().await;
        }
        model
    }

    /// Reports the progress of whoever holds the lock. It never returns.
    async fn watch_other_tab(&self, cache: &Cache) -> Option<AbortOnDrop> {
        loop {
            sleep(500).await;
            if let Some(progress) = cache.entry().await.and_then(|entry| entry.resume?.progress) {
                self.context.emitter.load(&progress);
            }
        }
    }

    async fn cached(&self, cache: &Cache) -> Result<Option<Model>, Failure> {
        let Some(entry) = cache.entry().await.filter(|entry| entry.resume.is_none()) else {
            return Ok(None);
        };
        match self.replay(cache, &entry).await?.map(|loader| loader.finish().map_err(failure)) {
            Some(Err(failure)) if failure.code == ErrorCode::BadModel => Ok(None),
            model => model.transpose(),
        }
    }

    /// A loader that has read `entry`'s shards, or `None` if one is gone or damaged.
    async fn replay(&self, cache: &Cache, entry: &Entry) -> Result<Option<Owned<Loader>>, Failure> {
        let loader = self.new_loader()?;
        let mut shards = pin!(cache.shards(entry));
        while let Some(shard) = shards.next().await {
            match shard.map(|shard| loader.push(&shard).map_err(failure)) {
                Some(Ok(())) => self.breather.breathe_if_due().await,
                Some(Err(failure)) if failure.code != ErrorCode::BadModel => return Err(failure),
                _ => return Ok(None),
            }
        }
        Ok(Some(loader))
    }

    /// Downloads the model, going on from the cache's checkpoint if it has a sound one.
    async fn download(&self, mut writer: Option<&mut Writer<'_>>) -> Result<Model, Failure> {
        let mut resumed = None;
        if let Some(writer) = &mut writer {
            resumed = self.resume(writer).await?;
        }
        let mut restarted = false;
        loop {
            let (mut download, loader) = match resumed.take() {
                Some(resumed) => resumed,
                None => {
                    if let Some(writer) = &mut writer {
                        writer.discard().await;
                    }
                    (Download::begin(self.context).await?, self.new_loader()?)
                }
            };
            match self.transfer(&mut download, &loader, writer.as_deref_mut()).await {
                Err(Stop::Changed(_)) if !std::mem::replace(&mut restarted, true) => {}
                model => return model.map_err(Failure::from),
            }
        }
    }

    async fn resume(
        &self,
        writer: &mut Writer<'_>,
    ) -> Result<Option<(Download<'_>, Owned<Loader>)>, Failure> {
        let Some(entry) = writer.cache.entry().await else { return Ok(None) };
        let Some(resume) = &entry.resume else { return Ok(None) };
        let Some(download) = Download::resume(self.context, resume).await? else {
            return Ok(None);
        };
        let loader = self.replay(writer.cache, &entry).await?;
        writer.continue_from(entry);
        Ok(loader.map(|loader| (download, loader)))
    }

    async fn transfer(
        &self,
        download: &mut Download<'_>,
        loader: &Loader,
        mut writer: Option<&mut Writer<'_>>,
    ) -> Result<Model, Stop> {
        loop {
            let packed: Option<Uint8Array> = match (download.next().await, &mut writer) {
                (Err(Stop::Failed(failure)), Some(writer))
                    if failure.code == ErrorCode::DownloadFailed =>
                {
                    writer.suspend(download).await;
                    return Err(failure.into());
                }
                (packed, _) => packed?,
            };
            let Some(packed) = packed else { break };
            loader.push(&packed).map_err(failure)?;
            if let Some(writer) = &mut writer {
                writer.append(&packed, download).await;
            }
            self.breather.breathe_if_due().await;
        }
        let model = loader.finish().map_err(failure)?;
        if let Some(writer) = writer {
            writer.commit(download).await;
        }
        Ok(model)
    }

    fn new_loader(&self) -> Result<Owned<Loader>, Failure> {
        let template = self.context.options.preset.chat_template.as_deref();
        self.instance
            .new_loader(template, self.context.options.context_window())
            .map(Owned)
            .map_err(failure)
    }
}
