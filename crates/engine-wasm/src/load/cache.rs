//! A model on the device: a folder of shards that, joined, are its packed stream, and `entry.json`.
//!
//! The entry is written after the shards that it lists, so it is always true. Until the model has
//! loaded whole it holds a checkpoint, and dropping that is the commit.

use futures::stream::{self, Stream, StreamExt};
use inbrowser_contract::engine::between::{Footprint, send};
use inbrowser_contract::engine::{Dtype, ModelRef};
use inbrowser_js::AbortOnDrop;
use js_sys::Uint8Array;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsCast;
use xxhash_rust::xxh64::xxh64;

use super::download::Resume;
use super::source::folder_url;
use crate::options::Options;
use crate::runtime::{Runtime, Store};

const VERSION: u32 = 1;
const ENTRY: &str = "entry.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    version: u32,
    pub model: ModelRef,
    pub dtype: Dtype,
    pub footprint: Option<Footprint>,
    /// Each shard's length.
    pub shards: Vec<u32>,
    /// Present while the download is unfinished.
    pub resume: Option<Resume>,
}

impl Entry {
    pub fn bytes(&self) -> u64 {
        self.shards.iter().copied().map(u64::from).sum()
    }
}

/// A shard is named by its place in the stream, so one name always means the same bytes.
fn shard_name(offset: u64, length: u32) -> String {
    format!("{offset}+{length}.bin")
}

#[derive(Clone)]
pub struct Cache {
    store: Store,
    folder: String,
    model: ModelRef,
    dtype: Dtype,
}

impl Cache {
    /// The model's place in the cache, unless it is not to be cached.
    pub fn of(options: &Options, runtime: &Runtime) -> Option<Self> {
        let preset = &options.preset;
        let weights = preset.model.file.as_deref().unwrap_or("model.safetensors");
        let hash = preset.files.as_ref().and_then(|files| files.get(weights)?.sha256.clone());
        let url = folder_url(options);
        // Files in a local folder are edited in place, and nothing would show that.
        if options.settings.cache == Some(false) || (hash.is_none() && url.starts_with("file:")) {
            return None;
        }
        // With a known hash it is the same model from any host.
        let identity = send(&(&preset.model, preset.dtype, hash.unwrap_or(url)));
        let folder = format!("{:016x}", xxh64(identity.as_bytes(), 0));
        Some(Self {
            store: runtime.store(),
            folder,
            model: preset.model.clone(),
            dtype: preset.dtype,
        })
    }

    pub async fn entry(&self) -> Option<Entry> {
        read_entry(&self.store, &self.folder).await
    }

    /// Waits for the right to write. `None` means that there is no storage to write to.
    pub async fn lock(&self) -> Option<AbortOnDrop> {
        let held = AbortOnDrop::default();
        self.store.lock(&self.folder, &held.signal()).await.ok().map(|()| held)
    }

    /// Writes `shard`, the last of `shards`, and then the entry that lists them.
    pub async fn append(
        &self,
        shard: Uint8Array,
        shards: Vec<u32>,
        footprint: Option<Footprint>,
        resume: Option<Resume>,
    ) -> Option<()> {
        let entry = Entry {
            version: VERSION,
            model: self.model.clone(),
            dtype: self.dtype,
            footprint,
            shards,
            resume,
        };
        let name = shard_name(entry.bytes() - u64::from(shard.length()), shard.length());
        self.store.write(&self.folder, &name, shard).await.ok()?;
        self.store.write(&self.folder, ENTRY, send(&entry).as_bytes().into()).await.ok()
    }

    /// Removes the folder, if it is there.
    pub async fn remove(&self) {
        let _ = self.store.remove(&self.folder).await;
    }

    /// The shards in order, read a few ahead. One that cannot be read whole is `None`.
    pub fn shards(&self, entry: &Entry) -> impl Stream<Item = Option<Uint8Array>> {
        let places = entry.shards.iter().scan(0, |end, &length| {
            *end += u64::from(length);
            Some((*end - u64::from(length), length))
        });
        let read = async |(offset, length)| {
            read(&self.store, &self.folder, &shard_name(offset, length))
                .await
                .filter(|shard| shard.length() == length)
        };
        stream::iter(places).map(move |place| async move { read(place).await }).buffered(4)
    }
}

async fn read(store: &Store, folder: &str, name: &str) -> Option<Uint8Array> {
    Some(store.read(folder, name).await.ok()?.unchecked_into())
}

pub async fn read_entry(store: &Store, folder: &str) -> Option<Entry> {
    let entry: Entry = serde_json::from_slice(&read(store, folder, ENTRY).await?.to_vec()).ok()?;
    (entry.version == VERSION).then_some(entry)
}
