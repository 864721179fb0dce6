//! Pours a model's packed stream into a sink: from the cache, the network, or some of each.

use std::pin::pin;

use futures::StreamExt;
use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::{ErrorCode, Failure, before};
use js_sys::Uint8Array;

use crate::cache::stall::StallWatch;
use crate::cache::writer::Writer;
use crate::cache::{Cache, Entry};
use crate::download::Download;
use crate::fetch::Fetcher;
use crate::{Lock, ModelFiles, Report, Runtime, Stop, Yielder, progress};

/// What consumes a packed stream. It reports damage as `bad_model`, and a cached copy is then
/// fetched again.
pub trait Sink {
    /// What a whole stream makes.
    type Output;

    /// Forgets what it was given. This comes before each pass over the stream, the first too, and
    /// may follow a `finish` or a failure.
    fn start_over(&mut self);
    /// Takes the next bytes, which may be none, and may end anywhere in a record.
    fn push(&mut self, packed: &Uint8Array) -> Result<(), Failure>;
    /// The stream has ended. A download counts as whole only if this succeeds.
    fn finish(&mut self) -> Result<Self::Output, Failure>;
}

/// A load that has looked at the cache, and has made no request yet.
pub struct Load<'a> {
    fetcher: Fetcher<'a>,
    report: Report<'a>,
    cache: Option<Cache>,
    /// The cache's entry, if complete.
    whole: Option<Entry>,
}

impl<'a> Load<'a> {
    /// Reports the download to come, if there is one. Call this before any request, such as for the
    /// sink's own module, since a caller may be waiting to hear of a download.
    pub async fn announce(files: ModelFiles<'a>, runtime: &'a Runtime, report: Report<'a>) -> Self {
        let cache = Cache::of(files, runtime.store());
        let entry = match &cache {
            Some(cache) => cache.entry().await,
            None => None,
        };
        let whole = match entry {
            Some(entry) if entry.resume.is_none() => Some(entry),
            entry => {
                let progress = entry.and_then(|entry| entry.resume?.progress);
                report(&progress.unwrap_or_else(|| progress::nothing_yet(files)));
                None
            }
        };
        Self { fetcher: Fetcher::new(files, runtime), report, cache, whole }
    }

    /// Gives `sink` the whole stream, and caches what it downloads. Dropping the future stops it.
    pub async fn run<S: Sink>(self, sink: &mut S) -> Result<S::Output, Stop> {
        let (fetcher, yielder) = (&self.fetcher, &Yielder::new(self.fetcher.runtime));
        let mut run = Run { fetcher, report: self.report, yielder, sink };
        match &self.cache {
            Some(cache) => run.through(cache, self.whole).await,
            None => run.download(None).await,
        }
    }
}

struct Run<'a, S> {
    fetcher: &'a Fetcher<'a>,
    report: Report<'a>,
    yielder: &'a Yielder,
    sink: &'a mut S,
}

impl<'a, S: Sink> Run<'a, S> {
    /// Reads the cache, and downloads into it what it lacks. `whole` is its entry, if complete.
    async fn through(&mut self, cache: &Cache, whole: Option<Entry>) -> Result<S::Output, Stop> {
        let was_whole = whole.is_some();
        if let Some(entry) = whole
            && let Some(model) = self.cached(cache, entry).await?
        {
            return Ok(model);
        }
        let mut times_passed_over = 0;
        loop {
            // What a failed pass has built is not kept during the wait.
            self.sink.start_over();
            let lock = cache.lock(StallWatch::for_load(times_passed_over), self.report).await;
            let Some(lock) = lock else { return self.download(None).await };
            let holding = async {
                // Whoever held the lock may have finished the download, or mended the damage.
                if let Some(entry) = cache.entry().await.filter(|entry| entry.resume.is_none()) {
                    if !was_whole {
                        (self.report)(&progress::all_here(self.fetcher.files));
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
    async fn download_into(&mut self, cache: &Cache, lock: &Lock) -> Result<S::Output, Stop> {
        let outer = self.report;
        let report = &|progress: &LoadProgress| {
            lock.share(progress);
            outer(progress);
        };
        let mut writer = Writer::new(cache, lock);
        let model =
            Run { report, sink: &mut *self.sink, ..*self }.download(Some(&mut writer)).await;
        if let Err(ErrorCode::BadModel | ErrorCode::Unsupported) =
            model.as_ref().map_err(Stop::code)
        {
            writer.discard().await;
        }
        model
    }

    /// The model of a complete `entry`. If that is damaged, it reports the download to come.
    async fn cached(&mut self, cache: &Cache, entry: Entry) -> Result<Option<S::Output>, Failure> {
        match self.replay(cache, &entry).await?.then(|| self.sink.finish()) {
            None | Some(Err(Failure { code: ErrorCode::BadModel, .. })) => {
                (self.report)(&progress::nothing_yet(self.fetcher.files));
                Ok(None)
            }
            model => model.transpose(),
        }
    }

    /// Gives the sink `entry`'s shards. `false` if one is gone or damaged.
    async fn replay(&mut self, cache: &Cache, entry: &Entry) -> Result<bool, Failure> {
        self.sink.start_over();
        let mut shards = pin!(cache.shards(entry));
        while let Some(shard) = shards.next().await {
            match shard.map(|shard| self.sink.push(&shard)) {
                Some(Ok(())) => self.yielder.yield_if_due().await,
                Some(Err(failure)) if failure.code != ErrorCode::BadModel => return Err(failure),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Downloads the model, going on from the cache's checkpoint if it has a sound one.
    async fn download(&mut self, mut writer: Option<&mut Writer<'_>>) -> Result<S::Output, Stop> {
        let mut resumed = None;
        if let Some(writer) = &mut writer {
            resumed = self.resume(writer).await?;
        }
        let mut restarted = false;
        loop {
            let mut download = match resumed.take() {
                Some(resumed) => resumed,
                None => {
                    if let Some(writer) = &mut writer {
                        writer.discard().await;
                    }
                    self.sink.start_over();
                    Download::begin(self.fetcher, self.report).await?
                }
            };
            match self.transfer(&mut download, writer.as_deref_mut()).await {
                Err(Stop::Changed(_)) if !std::mem::replace(&mut restarted, true) => {}
                model => return model,
            }
        }
    }

    async fn resume(&mut self, writer: &mut Writer<'_>) -> Result<Option<Download<'a>>, Failure> {
        let Some(entry) = writer.cache.entry().await else { return Ok(None) };
        let Some(resume) = &entry.resume else { return Ok(None) };
        let Some(download) = Download::resume(self.fetcher, self.report, resume).await? else {
            return Ok(None);
        };
        let is_sound = self.replay(writer.cache, &entry).await?;
        writer.continue_from(entry).await;
        Ok(is_sound.then_some(download))
    }

    async fn transfer(
        &mut self,
        download: &mut Download<'_>,
        mut writer: Option<&mut Writer<'_>>,
    ) -> Result<S::Output, Stop> {
        loop {
            let packed: Option<Uint8Array> = match (download.next().await, &mut writer) {
                (Err(stop), Some(writer)) if stop.code() == ErrorCode::DownloadFailed => {
                    writer.suspend(download).await;
                    return Err(stop);
                }
                (packed, _) => packed?,
            };
            let Some(packed) = packed else { break };
            self.sink.push(&packed)?;
            if let Some(writer) = &mut writer {
                writer.append(&packed, download).await;
            }
            self.yielder.yield_if_due().await;
        }
        let model = self.sink.finish()?;
        if let Some(writer) = writer {
            writer.commit(download).await;
        }
        Ok(model)
    }
}
