//! The models that are on the device.

use inbrowser_contract::engine::{Dtype, ModelRef};

use super::context::{self, delete_context};
use super::store::{Store, StoreError};
use super::{Entry, delete, read_entry};

/// A model in the cache.
pub struct Stored {
    /// Which model.
    pub model: ModelRef,
    /// How it is packed.
    pub dtype: Dtype,
    /// The storage that it takes.
    pub bytes: u64,
    /// `false` for a download that the next load will finish.
    pub complete: bool,
}

/// Every model in the cache, unfinished downloads too.
pub async fn list_models(store: &Store) -> Vec<Stored> {
    let describe = |(_, entry): (_, Entry)| Stored {
        bytes: entry.bytes(),
        complete: entry.resume.is_none(),
        model: entry.model,
        dtype: entry.dtype,
    };
    entries(store).await.into_iter().map(describe).collect()
}

/// Whether `model` is cached whole, in any `dtype` and from any host.
pub async fn is_any_cached(store: &Store, model: &ModelRef) -> bool {
    entries(store).await.iter().any(|(_, entry)| entry.model == *model && entry.resume.is_none())
}

/// Removes `model` and its saved context, for `dtype` or for every one. Says whether the model was there.
pub async fn delete_model(
    store: &Store,
    model: &ModelRef,
    dtype: Option<Dtype>,
) -> Result<bool, StoreError> {
    let mut found = false;
    for (folder, entry) in entries(store).await {
        if entry.model == *model && dtype.is_none_or(|dtype| dtype == entry.dtype) {
            delete(store, &folder).await?;
            found = true;
        }
    }
    delete_context(store, model, dtype).await?;
    Ok(found)
}

async fn entries(store: &Store) -> Vec<(String, Entry)> {
    let mut entries = Vec::new();
    for folder in store.folders().await {
        if !folder.starts_with(context::PREFIX) {
            entries.extend(read_entry(store, &folder).await.map(|entry| (folder, entry)));
        }
    }
    entries
}
