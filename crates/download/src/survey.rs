//! What a model would take, found out without loading it.

use inbrowser_contract::Failure;
use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::engine::between::Footprint;

use crate::cache::{Cache, Entry};
use crate::download::Download;
use crate::fetch::{Fetcher, Opened};
use crate::{ModelFiles, Runtime};

/// What loading a model would take.
pub struct Survey {
    /// Whether it loads with no request.
    pub cached: bool,
    /// What is still to be fetched. An estimate, where a file's size is not told.
    pub download_bytes: u64,
    /// Its memory.
    pub footprint: Footprint,
}

/// Asks the cache, or else fetches the model's first files. It does not wait out an outage.
pub async fn survey(files: ModelFiles<'_>, runtime: &Runtime) -> Result<Survey, Failure> {
    let entry = match Cache::of(files, runtime.store()) {
        Some(cache) => cache.entry().await,
        None => None,
    };
    let cached = entry.as_ref().is_some_and(|entry| entry.resume.is_none());
    let (footprint, download_bytes) = match entry {
        Some(Entry { footprint: Some(footprint), resume: None, .. }) => (footprint, 0),
        _ => {
            let (footprint, bytes) = measure(&Fetcher::new(files, runtime).impatient()).await?;
            let done = match entry.and_then(|entry| entry.resume?.progress) {
                Some(LoadProgress::Fetch { fraction, .. }) => fraction,
                _ => 0.0,
            };
            (footprint, (bytes as f64 * (1.0 - done)).round() as u64)
        }
    };
    Ok(Survey { cached, download_bytes, footprint })
}

/// Reads as far as the model's shape, and adds up the sizes of its files.
async fn measure(fetcher: &Fetcher<'_>) -> Result<(Footprint, u64), Failure> {
    let mut download = Download::begin(fetcher, &|_| {}).await?;
    let footprint = loop {
        if let Some(footprint) = download.importer.footprint()? {
            break footprint;
        }
        download.next().await?;
    };
    let (mut bytes, remaining) = (download.finished_bytes(), download.importer.remaining()?);
    drop(download);
    for wanted in remaining {
        let size = match wanted.size {
            Some(size) => Some(size),
            None => match fetcher.open(&wanted.file, 0, &|_| {}).await? {
                Opened::File(source) => source.size,
                Opened::Absent(_) => None,
            },
        };
        // Weights that are sharded, or of no told size, are taken to have 16 bits each.
        let weights = wanted.file == "model.safetensors";
        bytes += size.unwrap_or(if weights { 2 * footprint.parameters } else { 0 });
    }
    Ok((footprint, bytes))
}
