//! A model on the device: a folder of shards that, joined, are its packed stream, and `entry.json`.
//!
//! The entry is written after the shards that it lists, so it is always true. Until the model has
//! loaded whole it holds a checkpoint, and dropping that is the commit. It is also the folder's first
//! file and its last, so whatever a killed process leaves can be listed and deleted.

pub mod context;
pub mod inventory;
pub mod lock;
pub mod stall;
pub mod store;
pub mod writer;

use futures::stream::{self, Stream, StreamExt};
use inbrowser_contract::engine::between::{Footprint, receive, send};
use inbrowser_contract::engine::{Dtype, ModelRef};
use inbrowser_js::to_js;
use js_sys::Uint8Array;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;

use self::lock::Lock;
use self::stall::StallWatch;
use self::store::{FolderLock, Store, StoreError};
use crate::download::Resume;
use crate::{ModelFiles, Report};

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

    /// Each shard's name and length. The name is its place in the stream, so one name always means
    /// the same bytes.
    fn shard_files(&self) -> impl Iterator<Item = (String, u32)> {
        self.shards.iter().scan(0, |offset, &length| {
            let name = format!("{offset}+{length}.bin");
            *offset += u64::from(length);
            Some((name, length))
        })
    }

    async fn write(&self, folder: &FolderLock) -> Option<()> {
        folder.write(ENTRY, send(self).as_bytes().into()).await.ok()
    }

    /// Writes `shard`, the last of this entry's, and then the entry.
    pub async fn append(&self, folder: &FolderLock, shard: Uint8Array) -> Option<()> {
        if self.shards.len() == 1 {
            let (model, resume) = (self.model.clone(), Some(Resume::default()));
            Self { model, shards: Vec::new(), resume, ..*self }.write(folder).await?;
        }
        folder.write(&self.shard_files().last()?.0, shard).await.ok()?;
        self.write(folder).await
    }

    /// Removes the files that this entry does not list, which a writer that died has left.
    pub async fn prune(&self, folder: &FolderLock) {
        let listed = self.shard_files().map(|(name, _)| name).chain([ENTRY.to_owned()]);
        let _ = folder.keep_only(to_js(&listed.collect::<Vec<_>>())).await;
    }
}

/// Removes a folder, if it is there. Its entry goes last.
async fn clear(folder: &FolderLock) -> Result<(), JsValue> {
    folder.keep_only(to_js(&[ENTRY])).await?;
    folder.keep_only(js_sys::Array::new().into()).await
}

/// Removes a folder under its lock. A holder that stands still is not waited for.
async fn delete(store: &Store, folder: &str) -> Result<(), StoreError> {
    Lock::acquire_with(store, folder, StallWatch::for_delete(), &|_| {}).await?.clear().await
}

pub struct Cache {
    store: Store,
    folder: String,
    model: ModelRef,
    dtype: Dtype,
}

impl Cache {
    /// The model's place in the cache, unless it is not to be cached.
    pub fn of(files: ModelFiles<'_>, store: Store) -> Option<Self> {
        let folder = files.cache_folder()?;
        Some(Self { store, folder, model: files.model.clone(), dtype: files.dtype })
    }

    pub async fn entry(&self) -> Option<Entry> {
        read_entry(&self.store, &self.folder).await
    }

    /// Waits for the right to write. `None` means that there is no storage to write to.
    pub async fn lock(&self, watch: StallWatch, report: Report<'_>) -> Option<Lock> {
        Lock::acquire_with(&self.store, &self.folder, watch, report).await.ok()
    }

    pub fn new_entry(
        &self,
        shards: Vec<u32>,
        footprint: Option<Footprint>,
        resume: Option<Resume>,
    ) -> Entry {
        let (model, dtype) = (self.model.clone(), self.dtype);
        Entry { version: VERSION, model, dtype, footprint, shards, resume }
    }

    /// The shards in order, read a few ahead. One that cannot be read whole is `None`.
    pub fn shards(&self, entry: &Entry) -> impl Stream<Item = Option<Uint8Array>> {
        let read = move |(name, length): (String, u32)| async move {
            self.store.read(&self.folder, &name).await.filter(|shard| shard.length() == length)
        };
        stream::iter(entry.shard_files()).map(read).buffered(4)
    }
}

pub async fn read_entry(store: &Store, folder: &str) -> Option<Entry> {
    let bytes = store.read(folder, ENTRY).await?.to_vec();
    let entry: Entry = receive(str::from_utf8(&bytes).ok()?).ok()?;
    (entry.version == VERSION).then_some(entry)
}
