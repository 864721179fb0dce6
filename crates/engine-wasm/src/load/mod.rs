//! From a preset to a model in memory: from the cache, the network, or some of each.

mod backoff;
mod cache;
mod download;
mod fetcher;
mod inventory;
mod lock;
mod pack;
mod progress;
mod refusal;
mod source;
mod stall;
mod stop;
mod writer;

use std::pin::pin;

use futures::StreamExt;
use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_js::{AbortOnDrop, from_js};
use js_sys::Uint8Array;
use wasm_bindgen_futures::JsFuture;

use self::cache::{Cache, Entry};
use self::download::Download;
use self::fetcher::Fetcher;
pub use self::inventory::is_cached;
use self::lock::Lock;
use self::stall::StallWatch;
use self::stop::Stop;
use self::writer::Writer;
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

/// Is told of each step of a load.
type Report<'a> = &'a dyn Fn(&LoadProgress);

pub async fn load(
    options: &Options,
    runtime: &Runtime,
    report: Report<'_>,
) -> Result<Loaded, Stop> {
    let cache = Cache::of(options, runtime);
    let entry = match &cache {
        Some(cache) => cache.entry().await,
        None => None,
    };
    // A download is reported before any request, since a chat may be waiting to hear of one.
    let whole = match entry {
        Some(entry) if entry.resume.is_none() => Some(entry),
        entry => {
            let progress = entry.and_then(|entry| entry.resume?.progress);
            report(&progress.unwrap_or_else(|| progress::nothing_yet(&options.preset)));
            None
        }
    };

    let open = AbortOnDrop::default();
    let instance: ModelInstance =
        opened(runtime.open_model(options.threads(runtime), &open.signal()).await)?;
    let (fetcher, breather) = (&Fetcher::new(options, runtime), &Breather::new(runtime));
    let load = Load { fetcher, report, instance: &instance, breather };
    let model = match &cache {
        Some(cache) => load.through(cache, whole).await,
        None => load.download(None).await,
    };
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
        breather.breathe().await;
        model
            .evaluate(&vec![0; tokens], 4, 0)
            .map_err(|thrown| instance.explain(failure(thrown)))?;
    }
    Ok(Loaded { model, instance, _open: open })
}

struct Load<'a> {
    fetcher: &'a Fetcher<'a>,
    report: Report<'a>,
    instance: &'a ModelInstance,
    breather: &'a Breather,
}

impl Load<'_> {
    /// Reads the cache, and downloads into it what it lacks. `whole` is its entry, if complete.
    async fn through(&self, cache: &Cache, whole: Option<Entry>) -> Result<Model, Stop> {
        let was_whole = whole.is_some();
        if let Some(entry) = whole
            && let Some(model) = self.cached(cache, entry).await?
        {
            return Ok(model);
        }
        let mut times_passed_over = 0;
        loop {
            let lock = cache.lock(StallWatch::for_load(times_passed_over), self.report).await;
            let Some(lock) = lock else { return self.download(None).await };
            let holding = async {
                // Whoever held the lock may have finished the download, or mended the damage.
                if let Some(entry) = cache.entry().await.filter(|entry| entry.resume.is_none()) {
                    if !was_whole {
                        (self.report)(&progress::all_here(&self.fetcher.options.preset));
                    }
                    if let Some(model) = self.cached(cache, entry).await? {
                        return Ok(model);
                    }
                }
                self.download_into(cache, &lock).await
            };
            match before(lock.until_lost(), holding).await {
                Some(model) => return model,
                None => times_passed_over += 1,
            }
        }
    }

    /// Finishes the cache's entry, and shares its progress with those who wait for `lock`.
    async fn download_into(&self, cache: &Cache, lock: &Lock) -> Result<Model, Stop> {
        let report = &|progress: &LoadProgress| {
            lock.share(progress);
            (self.report)(progress);
        };
        let mut writer = Writer::new(cache, lock);
        let model = Load { report, ..*self }.download(Some(&mut writer)).await;
        if let Err(ErrorCode::BadModel | ErrorCode::Unsupported) =
            model.as_ref().map_err(Stop::code)
        {
            writer.discard().await;
        }
        model
    }

    /// The model of a complete `entry`. If that is damaged, it reports the download to come.
    async fn cached(&self, cache: &Cache, entry: Entry) -> Result<Option<Model>, Failure> {
        match self.replay(cache, &entry).await?.map(|loader| loader.finish().map_err(failure)) {
            None | Some(Err(Failure { code: ErrorCode::BadModel, .. })) => {
                (self.report)(&progress::nothing_yet(&self.fetcher.options.preset));
                Ok(None)
            }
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
    async fn download(&self, mut writer: Option<&mut Writer<'_>>) -> Result<Model, Stop> {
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
                    (Download::begin(self.fetcher, self.report).await?, self.new_loader()?)
                }
            };
            match self.transfer(&mut download, &loader, writer.as_deref_mut()).await {
                Err(Stop::Changed(_)) if !std::mem::replace(&mut restarted, true) => {}
                model => return model,
            }
        }
    }

    async fn resume(
        &self,
        writer: &mut Writer<'_>,
    ) -> Result<Option<(Download<'_>, Owned<Loader>)>, Failure> {
        let Some(entry) = writer.cache.entry().await else { return Ok(None) };
        let Some(resume) = &entry.resume else { return Ok(None) };
        let Some(download) = Download::resume(self.fetcher, self.report, resume).await? else {
            return Ok(None);
        };
        let loader = self.replay(writer.cache, &entry).await?;
        writer.continue_from(entry).await;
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
                (Err(stop), Some(writer)) if stop.code() == ErrorCode::DownloadFailed => {
                    writer.suspend(download).await;
                    return Err(stop);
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
        let template = self.fetcher.options.preset.chat_template.as_deref();
        self.instance
            .new_loader(template, self.fetcher.options.context_window())
            .map(Owned)
            .map_err(failure)
    }
}
