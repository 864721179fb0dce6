//! Writes a download to the cache, one shard behind it. When a write fails it removes what it wrote
//! and falls silent, since the model loads just as well without it.

use futures::channel::oneshot;
use inbrowser_js::spawn;
use js_sys::Uint8Array;

use super::lock::Lock;
use super::{Cache, Entry, clear};
use crate::download::{Download, Resume};

/// About what a closed tab loses: an eighth of what has been written, within these bounds.
const SHARD_BYTES: [u64; 2] = [256 << 10, 4 << 20];

pub struct Writer<'a> {
    pub cache: &'a Cache,
    /// `None` once it has given up.
    lock: Option<&'a Lock>,
    shards: Vec<u32>,
    unwritten: Vec<u8>,
    /// Is sent to when the write under way has gone well.
    writing: Option<oneshot::Receiver<()>>,
}

impl<'a> Writer<'a> {
    pub fn new(cache: &'a Cache, lock: &'a Lock) -> Self {
        Self { cache, lock: Some(lock), shards: Vec::new(), unwritten: Vec::new(), writing: None }
    }

    pub async fn continue_from(&mut self, entry: Entry) {
        if let Some(lock) = self.lock {
            entry.prune(&lock.folder).await;
        }
        self.shards = entry.shards;
    }

    /// Removes the model's folder, and starts over.
    pub async fn discard(&mut self) {
        self.settle().await;
        (self.shards, self.unwritten) = Default::default();
        if let Some(lock) = self.lock {
            let _ = lock.clear().await;
        }
    }

    /// Adds what `download` has just packed.
    pub async fn append(&mut self, packed: &Uint8Array, download: &Download<'_>) {
        if self.lock.is_some() {
            self.unwritten.extend(packed.to_vec());
        }
        let written: u64 = self.shards.iter().copied().map(u64::from).sum();
        if self.unwritten.len() as u64 >= (written / 8).clamp(SHARD_BYTES[0], SHARD_BYTES[1]) {
            self.checkpoint(download).await;
        }
    }

    /// Saves a download that has failed, as far as it got.
    pub async fn suspend(&mut self, download: &Download<'_>) {
        self.checkpoint(download).await;
        self.settle().await;
    }

    /// Marks the model as whole.
    pub async fn commit(&mut self, download: &Download<'_>) {
        self.write(download, None).await;
        self.settle().await;
    }

    async fn checkpoint(&mut self, download: &Download<'_>) {
        if let Some(resume) = download.checkpoint().ok().filter(|_| !self.unwritten.is_empty()) {
            self.write(download, Some(resume)).await;
        }
    }

    async fn write(&mut self, download: &Download<'_>, resume: Option<Resume>) {
        let shard = Uint8Array::from(&self.unwritten[..]);
        self.unwritten.clear();
        self.settle().await;
        let Some(folder) = self.lock.map(|lock| lock.folder.clone()) else { return };
        self.shards.push(shard.length());

        let footprint = download.importer.footprint().ok().flatten();
        let entry = self.cache.new_entry(self.shards.clone(), footprint, resume);
        let (succeeded, writing) = oneshot::channel();
        self.writing = Some(writing);
        spawn(async move {
            match entry.append(&folder, shard).await {
                Some(()) => _ = succeeded.send(()),
                // If the lock is gone, this is refused as the write was.
                None => _ = clear(&folder).await,
            }
        });
    }

    /// Waits for the write under way.
    async fn settle(&mut self) {
        if let Some(writing) = self.writing.take()
            && writing.await.is_err()
            && let Some(lock) = self.lock.take()
        {
            lock.release();
        }
    }
}
