//! Which cached page gives way to a new one.
//!
//! The least recently used goes first. But by that rule alone, enough short answers would push out a
//! long prompt that takes seconds to read again. So once short branches of the tree hold their share
//! of it, they make room for one another.

use super::PrefixCache;

/// A branch runs from a leaf up to the nearest fork. One of at most this many pages is short.
pub const SHORT_PAGES: usize = 4;

/// Short branches may push others out until they hold one in this many pages.
const SHORT_SHARE: usize = 4;

struct Branch {
    leaf: usize,
    pages: usize,
}

impl Branch {
    fn is_short(&self) -> bool {
        self.pages <= SHORT_PAGES
    }
}

fn short_pages(branches: &[Branch]) -> usize {
    branches.iter().filter(|branch| branch.is_short()).map(|branch| branch.pages).sum()
}

impl PrefixCache {
    /// The leaf to evict, unless all are in use.
    pub(super) fn victim(&self) -> Option<usize> {
        let branches = self.branches();
        let short_first = short_pages(&branches) > self.capacity() / SHORT_SHARE;
        let unused = branches.iter().filter(|branch| self.pages[branch.leaf].users == 0);
        let order = |branch: &&Branch| {
            (short_first && !branch.is_short(), self.pages[branch.leaf].last_used)
        };
        unused.min_by_key(order).map(|branch| branch.leaf)
    }

    /// How many pages of the tree are in no short branch.
    pub fn long_pages(&self) -> usize {
        self.in_tree().count() - short_pages(&self.branches())
    }

    fn branches(&self) -> Vec<Branch> {
        let mut children = vec![0; self.pages.len()];
        for parent in self.in_tree().filter_map(|page| self.pages[page].parent) {
            children[parent] += 1;
        }
        let branch = |leaf| {
            let pages = self.ancestry(leaf).take_while(|&page| children[page] <= 1).count();
            Branch { leaf, pages }
        };
        self.in_tree().filter(|&page| children[page] == 0).map(branch).collect()
    }

    fn in_tree(&self) -> impl Iterator<Item = usize> {
        (0..self.pages.len()).filter(|&page| !self.pages[page].tokens.is_empty())
    }
}
