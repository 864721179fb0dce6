//! Which cached page gives way to a new one.
//!
//! The least recently used goes first. But by that rule alone, enough short answers would push out a
//! long prompt that takes seconds to read again. So once short branches of the tree hold their share
//! of it, they make room for one another.

use super::PrefixCache;

/// A branch runs from a leaf up to the nearest fork. One of at most this many pages is short.
const SHORT_PAGES: usize = 4;

/// Short branches may push others out until they hold one in this many pages.
const SHORT_SHARE: usize = 4;

impl PrefixCache {
    /// The leaf to evict, unless all are in use.
    pub(super) fn victim(&self) -> Option<usize> {
        let cached = || self.pages.iter().enumerate().filter(|(_, page)| !page.tokens.is_empty());
        let mut children = vec![0; self.pages.len()];
        for parent in cached().filter_map(|(_, page)| page.parent) {
            children[parent] += 1;
        }

        let (mut unused, mut short_pages) = (Vec::new(), 0);
        for (leaf, page) in cached().filter(|&(leaf, _)| children[leaf] == 0) {
            let branch = self.ancestry(leaf).take_while(|&page| children[page] <= 1).count();
            let is_short = branch <= SHORT_PAGES;
            if is_short {
                short_pages += branch;
            }
            if page.users == 0 {
                unused.push((leaf, is_short, page.last_used));
            }
        }
        let short_first = short_pages > self.capacity / SHORT_SHARE;
        let first =
            unused.iter().min_by_key(|&&(_, is_short, used)| (short_first && !is_short, used));
        first.map(|&(leaf, ..)| leaf)
    }
}
