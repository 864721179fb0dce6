//! Pages that outlast the engine's memory: a file for each, and an index of the sequences that they
//! make up. This decides what to read and write, and the engine's driver does it.
//!
//! Any file may be missing or damaged. Its tokens are then read again, and saved again.

mod file;

use std::collections::BTreeMap;

use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::{CONTEXT_INDEX, Progress, SavePlan};
use inbrowser_kernels::PAGE;

pub use self::file::Key;
use self::file::{HEADER_BYTES, read_index, write_index};
use crate::Backend;
use crate::prefix_cache::{PrefixCache, Sequence, common_prefix};

/// Keeps the index under a megabyte, since each save writes it whole.
const MAX_INDEX_TOKENS: usize = 1 << 18;

/// Fewer tokens than this are read sooner than a file is.
const WORTH_A_FILE: usize = 8;

pub struct SavedContext {
    fingerprint: Key,
    /// The index, the most recently used first.
    sequences: Vec<Vec<u32>>,
    /// Each page of the index: a sequence that it is in, and where in that it ends.
    pages: BTreeMap<Key, (usize, usize)>,
    /// The pages that have been asked for, and not yet supplied.
    loading: Vec<(Key, Priority)>,
    /// The pages that the index lists, and that turned out to be missing or damaged.
    lost: Vec<Key>,
    /// The cache's time at the last save.
    saved_at: u64,
}

impl SavedContext {
    pub fn new(fingerprint: u64) -> Self {
        let (sequences, pages, loading, lost, saved_at) = Default::default();
        Self { fingerprint: Key(fingerprint), sequences, pages, loading, lost, saved_at }
    }

    /// Takes `index` for the truth. One that is damaged or of another model counts as empty.
    pub fn open(&mut self, index: &[u8]) {
        self.sequences = self.fingerprint.open(index).map(read_index).unwrap_or_default();
        self.pages.clear();
        for (sequence, tokens) in self.sequences.iter().enumerate() {
            for (key, end) in self.fingerprint.pages(tokens) {
                self.pages.insert(key, (sequence, end));
            }
        }
        self.lost.retain(|key| self.pages.contains_key(key));
    }

    /// Asks in `progress` for the files that hold more of `tokens` than the `cached` first ones. Returns
    /// the last page to wait for.
    pub fn request(
        &mut self,
        tokens: &[u32],
        cached: usize,
        priority: Priority,
        progress: &mut Progress,
    ) -> Option<Key> {
        let matches = self.sequences.iter().map(|saved| (saved, common_prefix(saved, tokens)));
        let (saved, common) = matches.max_by_key(|&(_, common)| common)?;
        let mut last = None;
        for (index, (key, _)) in self.fingerprint.pages(saved).enumerate().skip(cached / PAGE) {
            if common < cached.max(index * PAGE) + WORTH_A_FILE || self.lost.contains(&key) {
                break;
            }
            // Each priority has a queue of its own, so that none waits for a lower one's files.
            if !self.loading.contains(&(key, priority)) {
                self.loading.push((key, priority));
                progress.wanted.push(key.file_name());
                progress.wanted_at = priority;
            }
            last = Some(key);
        }
        last
    }

    pub fn is_loading(&self, key: Key) -> bool {
        self.loading.iter().any(|&(loading, _)| loading == key)
    }

    /// Puts the page in the file `name` into `cache`, if it is sound and there is a place for it.
    pub fn supply(
        &mut self,
        name: &str,
        file: &[u8],
        cache: &mut PrefixCache,
        backend: &mut impl Backend,
    ) {
        let Some(key) = Key::from_file_name(name) else { return };
        self.loading.retain(|&(loading, _)| loading != key);
        let Some((before, own)) = self.tokens_of(key) else { return };
        let size = own.len() * backend.properties().bytes_per_position;
        let Some(payload) = key.open(file).filter(|payload| payload.len() == size) else {
            return self.lost.push(key);
        };

        let mut sequence = Sequence::default();
        cache.catch_up(&mut sequence, before, backend);
        if sequence.len() == before.len()
            && cache.reserve(&mut sequence, before.len() + own.len(), backend).is_ok()
        {
            backend.import_page(sequence.pages()[before.len() / PAGE], payload);
            cache.commit(&mut sequence, own);
        }
        cache.release(&mut sequence);
    }

    /// Puts what `cache` has used since the last save at the front of `index`, which another engine
    /// may have changed, and drops from its end what does not fit in `limit_bytes`.
    pub fn plan(
        &mut self,
        index: &[u8],
        limit_bytes: u64,
        cache: &PrefixCache,
        backend: &impl Backend,
    ) -> SavePlan {
        self.open(index);
        let used = cache.used_since(std::mem::replace(&mut self.saved_at, cache.now()));
        let (used_count, old_pages) = (used.len(), std::mem::take(&mut self.pages));
        let candidates = [used, std::mem::take(&mut self.sequences)].concat();

        let bytes_per_position = backend.properties().bytes_per_position;
        let (mut plan, mut bytes, mut index_tokens) = (SavePlan::default(), 0, 0);
        for (age, mut tokens) in candidates.into_iter().enumerate() {
            if index_tokens + tokens.len() > MAX_INDEX_TOKENS || self.lists(&tokens) {
                continue;
            }
            let mut kept = 0;
            for (key, end) in self.fingerprint.pages(&tokens) {
                if !self.pages.contains_key(&key) {
                    let size = (HEADER_BYTES + (end - kept) * bytes_per_position) as u64;
                    let is_there = old_pages.contains_key(&key) && !self.lost.contains(&key);
                    if bytes + size > limit_bytes || (!is_there && age >= used_count) {
                        break;
                    }
                    bytes += size;
                    self.pages.insert(key, (self.sequences.len(), end));
                    plan.keep.push(key.file_name());
                    plan.write.extend((!is_there).then(|| key.file_name()));
                }
                kept = end;
            }
            tokens.truncate(kept);
            if kept > 0 && !self.lists(&tokens) {
                index_tokens += kept;
                self.sequences.push(tokens);
            }
        }
        self.lost.clear();
        plan.write.insert(0, CONTEXT_INDEX.into());
        plan.keep.push(CONTEXT_INDEX.into());
        plan
    }

    /// The file `name` of the last plan, unless its page has been evicted since.
    pub fn export(
        &self,
        name: &str,
        cache: &PrefixCache,
        backend: &impl Backend,
    ) -> Option<Vec<u8>> {
        if name == CONTEXT_INDEX {
            return Some(self.fingerprint.seal(|payload| write_index(&self.sequences, payload)));
        }
        let key = Key::from_file_name(name)?;
        let (before, own) = self.tokens_of(key)?;
        let page = cache.find(&[before, own].concat())?;
        Some(key.seal(|payload| backend.export_page(page, own.len(), payload)))
    }

    /// Whether a sequence of the index starts with `tokens`.
    fn lists(&self, tokens: &[u32]) -> bool {
        // From the end, since many share a long start.
        let is_same = |start: &[u32]| start.iter().rev().eq(tokens.iter().rev());
        self.sequences.iter().any(|listed| listed.get(..tokens.len()).is_some_and(is_same))
    }

    /// The tokens before the page `key`, and its own.
    fn tokens_of(&self, key: Key) -> Option<(&[u32], &[u32])> {
        let &(sequence, end) = self.pages.get(&key)?;
        Some(self.sequences[sequence][..end].split_at((end - 1) / PAGE * PAGE))
    }
}
