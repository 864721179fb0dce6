//! Which tokens each of the back end's pages stands for.
//!
//! The pages form a tree, in which a page's parent holds the [`PAGE`] tokens before its own. A full
//! page never changes, so any number of sequences share it. A page that is not full has one writer
//! at most, and whoever wants only the start of a page takes a copy. A page that no sequence uses
//! stays in the tree until its memory is needed.

mod eviction;

use inbrowser_kernels::{OutOfMemory, PAGE};

pub use self::eviction::SHORT_PAGES;
use crate::Backend;

#[derive(Default)]
struct Page {
    parent: Option<usize>,
    /// Those that have been through every layer. A page with none is not in the tree.
    tokens: Vec<u32>,
    /// How many sequences hold it.
    users: usize,
    last_used: u64,
}

/// One run of tokens, and its pages. It must be [released](PrefixCache::release) in the end.
#[derive(Default)]
pub struct Sequence {
    pages: Vec<usize>,
    len: usize,
}

impl Sequence {
    /// How many of its tokens have been read.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn pages(&self) -> &[usize] {
        &self.pages
    }

    /// The parent of its page number `index`.
    fn before(&self, index: usize) -> Option<usize> {
        index.checked_sub(1).map(|before| self.pages[before])
    }
}

/// Every page is in use.
pub struct Full;

pub struct PrefixCache {
    pages: Vec<Page>,
    capacity: usize,
    /// Set while the device gives no more pages. It is asked again whenever one is needed.
    refusal: Option<OutOfMemory>,
    /// Counts the times that pages were let go of.
    clock: u64,
}

impl PrefixCache {
    /// A cache that grows to hold `tokens`.
    pub fn new(tokens: usize) -> Self {
        Self { pages: Vec::new(), capacity: tokens.div_ceil(PAGE), refusal: None, clock: 0 }
    }

    /// The most pages that it can have.
    pub fn capacity(&self) -> usize {
        if self.refusal.is_some() { self.pages.len() } else { self.capacity }
    }

    pub fn refusal(&self) -> Option<OutOfMemory> {
        self.refusal
    }

    /// Takes `sequence`, whose tokens are the start of `tokens`, as far along them as the tree goes.
    pub fn catch_up(
        &mut self,
        sequence: &mut Sequence,
        tokens: &[u32],
        backend: &mut impl Backend,
    ) {
        for (index, wanted) in tokens.chunks(PAGE).enumerate().skip(sequence.len / PAGE) {
            let parent = sequence.before(index);
            let Some((source, common)) = self.closest_child(parent, wanted) else { return };
            let whole = common == self.pages[source].tokens.len();
            let usable = if whole {
                common
            } else {
                common - common % backend.properties().snapshot_interval
            };
            if index * PAGE + usable <= sequence.len {
                return;
            }

            self.pages[source].users += 1;
            self.truncate(sequence, index);
            let unshared = self.pages[source].users == 1;
            let page = if whole && (usable == PAGE || unshared) {
                source
            } else if let Ok(copy) = self.allocate(backend) {
                backend.copy_page(source, copy);
                self.pages[source].users -= 1;
                copy
            } else if unshared {
                // It has no child, or that would have been evicted. So only its own end is lost.
                source
            } else {
                self.pages[source].users -= 1;
                return;
            };
            let Page { parent: own_parent, tokens: own_tokens, .. } = &mut self.pages[page];
            (*own_parent, *own_tokens) = (parent, wanted[..usable].to_vec());
            sequence.pages.push(page);
            sequence.len += usable;
            if usable < PAGE {
                return;
            }
        }
    }

    /// Gives `sequence` the pages for `len` tokens.
    pub fn reserve(
        &mut self,
        sequence: &mut Sequence,
        len: usize,
        backend: &mut impl Backend,
    ) -> Result<(), Full> {
        while sequence.pages.len() * PAGE < len {
            sequence.pages.push(self.allocate(backend)?);
        }
        Ok(())
    }

    /// Notes that the back end has written `tokens` at the end of `sequence`.
    pub fn commit(&mut self, sequence: &mut Sequence, tokens: &[u32]) {
        for &token in tokens {
            let index = sequence.len / PAGE;
            let own = sequence.pages[index];
            self.pages[own].parent = sequence.before(index);
            self.pages[own].tokens.push(token);
            sequence.len += 1;
            // One position has one result, so two pages of the same tokens are the same.
            if let Some(twin) = sequence.len.is_multiple_of(PAGE).then(|| self.twin(own)).flatten()
            {
                self.pages[own] = Page::default();
                self.pages[twin].users += 1;
                sequence.pages[index] = twin;
            }
        }
    }

    /// Empties `sequence`. What it has read stays cached.
    pub fn release(&mut self, sequence: &mut Sequence) {
        self.truncate(sequence, 0);
    }

    /// Forgets every page that is not in use.
    pub fn clear(&mut self) {
        for page in self.pages.iter_mut().filter(|page| page.users == 0) {
            *page = Page::default();
        }
    }

    /// The page that holds the last of `tokens`.
    pub fn find(&self, tokens: &[u32]) -> Option<usize> {
        let mut page = None;
        for wanted in tokens.chunks(PAGE) {
            let found = self.closest_child(page, wanted);
            page = Some(found.filter(|&(_, common)| common == wanted.len())?.0);
        }
        page
    }

    /// A moment to pass to [`used_since`](Self::used_since).
    pub fn now(&self) -> u64 {
        self.clock
    }

    /// The tokens of each sequence that is in use or was after `moment`, the latest first.
    pub fn used_since(&self, moment: u64) -> Vec<Vec<u32>> {
        let used_at = |page: &Page| if page.users > 0 { u64::MAX } else { page.last_used };
        let used = |page: &Page| !page.tokens.is_empty() && used_at(page) > moment;
        let mut is_tip: Vec<bool> = self.pages.iter().map(used).collect();
        for parent in self.pages.iter().filter(|page| used(page)).filter_map(|page| page.parent) {
            is_tip[parent] = false;
        }
        let mut tips: Vec<(u64, Vec<u32>)> = Vec::new();
        for (tip, page) in self.pages.iter().enumerate().filter(|&(tip, _)| is_tip[tip]) {
            let path: Vec<usize> = self.ancestry(tip).collect();
            let tokens = path.iter().rev().flat_map(|&page| &self.pages[page].tokens);
            let place = tips.partition_point(|&(later, _)| later > used_at(page));
            tips.insert(place, (used_at(page), tokens.copied().collect()));
        }
        tips.into_iter().map(|(_, tokens)| tokens).collect()
    }

    /// `page`, its parent, and so on.
    fn ancestry(&self, page: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(page), |&page| self.pages[page].parent)
    }

    /// Lets go of the pages of `sequence` from number `index` on.
    fn truncate(&mut self, sequence: &mut Sequence, index: usize) {
        self.clock += 1;
        sequence.len = sequence.len.min(index * PAGE);
        for mut page in sequence.pages.drain(index..) {
            self.pages[page].users -= 1;
            let is_partial = (1..PAGE).contains(&self.pages[page].tokens.len());
            if let Some(twin) = is_partial.then(|| self.twin(page)).flatten() {
                self.pages[page] = Page::default();
                page = twin;
            }
            self.pages[page].last_used = self.clock;
        }
    }

    fn children(&self, parent: Option<usize>) -> impl Iterator<Item = (usize, &[u32])> {
        let pages = self.pages.iter().enumerate();
        let children = pages.filter(move |(_, page)| page.parent == parent);
        children.map(|(child, page)| (child, &page.tokens[..])).filter(|child| !child.1.is_empty())
    }

    /// The child of `parent` that starts with the most of `tokens`, and with how many.
    fn closest_child(&self, parent: Option<usize>, tokens: &[u32]) -> Option<(usize, usize)> {
        let children = self.children(parent);
        let scored = children.map(|(child, own)| (child, common_prefix(own, tokens), own.len()));
        // Of two that are as close, one that ends there may need no copy.
        let (child, common, _) = scored.max_by_key(|&(_, common, len)| (common, common == len))?;
        Some((child, common))
    }

    /// Another page that holds all that `page` does.
    fn twin(&self, page: usize) -> Option<usize> {
        let Page { parent, tokens, .. } = &self.pages[page];
        let mut siblings = self.children(*parent);
        siblings
            .find(|&(other, theirs)| other != page && theirs.starts_with(tokens))
            .map(|twin| twin.0)
    }

    /// An empty page with one user: a free one, a new one, or one that is evicted.
    fn allocate(&mut self, backend: &mut impl Backend) -> Result<usize, Full> {
        let free = self.pages.iter().position(|page| page.users == 0 && page.tokens.is_empty());
        let page = free.or_else(|| self.grow(backend)).or_else(|| self.victim()).ok_or(Full)?;
        self.pages[page] = Page { users: 1, ..Page::default() };
        Ok(page)
    }

    fn grow(&mut self, backend: &mut impl Backend) -> Option<usize> {
        let count = self.pages.len();
        if count == self.capacity {
            return None;
        }
        self.refusal = backend.reserve(count + 1).err();
        if self.refusal.is_some() {
            return None;
        }
        self.pages.push(Page::default());
        Some(count)
    }
}

/// How many tokens `a` and `b` have in common at their start.
pub fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
