//! What an app can ask about models without loading one.

use inbrowser_contract::engine::between::Footprint;
use inbrowser_contract::engine::{Dtype, LoadProgress, ModelRef};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, from_js, to_error, to_js};
use serde::{Deserialize, Serialize};
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use super::cache::{Cache, Entry, clear, read_entry};
use super::download::Download;
use super::fetcher::Fetcher;
use super::lock::Lock;
use super::source::Opened;
use super::stall::StallWatch;
use crate::options::Options;
use crate::runtime::{Runtime, Store};

/// A model on this device.
#[derive(Serialize, Tsify)]
pub struct CachedModel {
    /// Which model.
    model: ModelRef,
    /// How it is packed.
    dtype: Dtype,
    /// The storage that it takes.
    bytes: u64,
    /// `false` for a download that the next load will finish.
    complete: bool,
}

/// What loading a model would take.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ModelNeeds {
    /// Whether it loads with no request.
    cached: bool,
    /// What is still to be fetched. An estimate, where neither the preset nor the server tells.
    download_bytes: u64,
    /// The packed weights, in memory and in the cache.
    weight_bytes: u64,
    /// The most memory that it can take: with a chat that fills the context window.
    memory_bytes: u64,
    /// The threads that it would ask for.
    threads: u32,
}

async fn entries(store: &Store) -> Vec<(String, Entry)> {
    let folders: Vec<String> = store
        .folders()
        .await
        .ok()
        .and_then(|names| from_js("folders", names).ok())
        .unwrap_or_default();
    let mut entries = Vec::new();
    for folder in folders {
        entries.extend(read_entry(store, &folder).await.map(|entry| (folder, entry)));
    }
    entries
}

/// The core of `listCachedModels`.
#[wasm_bindgen(js_name = listCached, unchecked_return_type = "CachedModel[]")]
pub async fn list_cached(store: Store) -> JsValue {
    let describe = |(_, entry): (_, Entry)| CachedModel {
        bytes: entry.bytes(),
        complete: entry.resume.is_none(),
        model: entry.model,
        dtype: entry.dtype,
    };
    to_js(&entries(&store).await.into_iter().map(describe).collect::<Vec<_>>())
}

/// The core of `deleteCachedModel`.
#[wasm_bindgen(js_name = deleteCached)]
pub async fn delete_cached(which: JsValue, store: Store) -> Result<bool, JsValue> {
    #[derive(Deserialize)]
    struct Which {
        model: ModelRef,
        dtype: Option<Dtype>,
    }
    let Which { model, dtype } = from_js("model", which).map_err(|failure| to_error(&failure))?;
    let refused = |thrown| {
        let message = format!("The model could not be deleted: {}. Try again.", describe(&thrown));
        to_error(&Failure::new(ErrorCode::StoreFailed, message))
    };
    let mut found = false;
    for (folder, entry) in entries(&store).await {
        if entry.model == model && dtype.is_none_or(|dtype| dtype == entry.dtype) {
            let lock = Lock::acquire(&store, &folder, StallWatch::for_delete(), &|_| {});
            let lock = lock.await.map_err(refused)?;
            clear(&lock.folder).await.map_err(refused)?;
            found = true;
        }
    }
    Ok(found)
}

/// The core of `inspectModel`.
#[wasm_bindgen(unchecked_return_type = "ModelNeeds")]
pub async fn inspect(options: JsValue, runtime: Runtime) -> Result<JsValue, JsValue> {
    let needs = async { needs(&Options::read(&options)?, &runtime).await };
    needs.await.map(|needs| to_js(&needs)).map_err(|failure| to_error(&failure))
}

async fn needs(options: &Options, runtime: &Runtime) -> Result<ModelNeeds, Failure> {
    let entry = match Cache::of(options, runtime) {
        Some(cache) => cache.entry().await,
        None => None,
    };
    let cached = entry.as_ref().is_some_and(|entry| entry.resume.is_none());
    let (footprint, download_bytes) = match entry {
        Some(Entry { footprint: Some(footprint), resume: None, .. }) => (footprint, 0),
        _ => {
            let (footprint, bytes) = survey(&Fetcher::new(options, runtime).impatient()).await?;
            let done = match entry.and_then(|entry| entry.resume?.progress) {
                Some(LoadProgress::Fetch { fraction, .. }) => fraction,
                _ => 0.0,
            };
            (footprint, (bytes as f64 * (1.0 - done)).round() as u64)
        }
    };
    let window = u64::from(options.context_window().min(footprint.context_window));
    Ok(ModelNeeds {
        cached,
        download_bytes,
        weight_bytes: footprint.weight_bytes,
        memory_bytes: footprint.weight_bytes
            + window * footprint.kv_bytes_per_token
            + footprint.working_bytes,
        threads: options.threads(runtime),
    })
}

/// Reads as far as the model's shape, and adds up the sizes of its files.
async fn survey(fetcher: &Fetcher<'_>) -> Result<(Footprint, u64), Failure> {
    let mut download = Download::begin(fetcher, &|_| {}).await?;
    let footprint = loop {
        if let Some(footprint) = download.footprint()? {
            break footprint;
        }
        download.next().await?;
    };
    let (mut bytes, remaining) = (download.finished_bytes(), download.remaining()?);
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

/// Whether `model` is cached whole, in any `dtype` and from any host.
pub async fn is_cached(store: &Store, model: &ModelRef) -> bool {
    entries(store).await.iter().any(|(_, entry)| entry.model == *model && entry.resume.is_none())
}
