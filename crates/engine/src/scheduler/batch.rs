//! Chooses what the next pass reads, and finds the pages for it.

use std::ops::Range;

use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::{Progress, TurnId};
use inbrowser_kernels::{GROUP, PAGE};

use super::queue::{Restore, Slot};
use super::{OpenPass, Scheduler};
use crate::prefix_cache::{SHORT_PAGES, common_prefix};
use crate::{Backend, Error, Segment};

/// With this many tokens a pass is bound by arithmetic, so more are hardly any cheaper.
const FULL_BATCH: usize = 2 * GROUP;

/// The most turns in a pass.
const MAX_TURNS: usize = 2 * FULL_BATCH;

/// The most prompt tokens in a pass: enough to hide the reading of the weights, and few enough that
/// a layer takes milliseconds.
const PROMPT_TOKENS: usize = 64;

/// The same beside turns that are writing, each of which gets a token for every pass.
const PROMPT_TOKENS_BESIDE_ANSWERS: usize = 16;

/// One turn's part of a pass.
pub struct Entry {
    pub turn: TurnId,
    /// How many tokens of its context are read.
    pub read: usize,
    /// The guesses that are read after them.
    pub draft: Vec<u32>,
    /// How many rows of the pass's logits are its own.
    pub logits: usize,
}

impl<B: Backend> Scheduler<B> {
    /// Opens a pass for the first turns of the ranked queue, unless none of them can go on yet.
    pub(super) fn begin_pass(&mut self, priority: Priority, progress: &mut Progress) {
        let ready: Vec<usize> = (0..self.admit(priority))
            .filter(|&rank| self.reuse(rank, priority, progress))
            .collect();
        let reads = self.share_tokens(&ready);

        let (turns, extra) = (reads.len() as f32, self.backend.properties().extra_token_cost);
        // A guess costs `extra`, and saves its turn's share of a pass.
        let draft_cost = extra * turns / (1.0 + extra * (turns - 1.0));
        let mut spare_rows = reads.len().next_multiple_of(FULL_BATCH) - reads.len();
        let (mut entries, mut batch) = (Vec::new(), Vec::new());
        for (rank, read) in reads {
            let slot = &mut self.queue.slots[rank];
            let has_lost_its_pages = slot.sequence.len() != read.start;
            let draft = match slot.unread() {
                1 => slot.turn.draft(spare_rows, draft_cost).to_vec(),
                _ => Vec::new(),
            };
            if has_lost_its_pages || !self.make_room(rank, read.end + draft.len()) {
                continue;
            }
            spare_rows -= draft.len();
            let Slot { id, turn, sequence, .. } = &self.queue.slots[rank];
            let is_last = read.end == turn.context().len();
            let logits = usize::from(is_last && turn.wants_logits()) + draft.len();
            let tokens = [&turn.context()[read.clone()], &draft].concat();
            let pages = sequence.pages().to_vec();
            batch.push(Segment { tokens, start: read.start, pages, logits });
            entries.push(Entry { turn: *id, read: read.len(), draft, logits });
        }
        if entries.is_empty() {
            // The first turn can always make room for itself, so only its files hold everything up.
            progress.idle = ready.first() != Some(&0);
            return;
        }
        match self.backend.begin(batch) {
            Ok(pass) => self.passes.push(OpenPass { pass, priority, entries }),
            Err(error) => self.fail(&entries, error.into()),
        }
    }

    /// How many of the first turns fit in the memory together. The rest wait, and the first never does.
    fn admit(&self, priority: Priority) -> usize {
        // Past a full batch, more turns are not worth the loss of a long prefix.
        let spare_pages = self.cache.capacity() - self.cache.long_pages();
        let most = (spare_pages / SHORT_PAGES).clamp(FULL_BATCH, MAX_TURNS);
        let (mut contexts, mut pages) = (Vec::<&[u32]>::new(), 0);
        for slot in self.queue.at(priority).take(most) {
            let shared = contexts.iter().map(|other| common_prefix(other, slot.turn.reusable()));
            pages += slot.turn.context().len().div_ceil(PAGE) - shared.max().unwrap_or(0) / PAGE;
            if pages > self.cache.capacity() && !contexts.is_empty() {
                break;
            }
            contexts.push(slot.turn.context());
        }
        contexts.len()
    }

    /// Gives a turn what the cache has of its context, and asks once for what is saved of it. Returns
    /// whether it can go on, which it cannot while those files are on their way.
    fn reuse(&mut self, rank: usize, priority: Priority, progress: &mut Progress) -> bool {
        // Only a boosted turn can be in a pass that was set aside.
        self.cancel_pass_of(rank);
        let Slot { turn, sequence, restore, .. } = &mut self.queue.slots[rank];
        self.cache.catch_up(sequence, turn.reusable(), &mut self.backend);
        if let Restore::NotAsked = restore {
            let last = self.saved.request(turn.reusable(), sequence.len(), priority, progress);
            *restore = last.map_or(Restore::Done, Restore::Waiting);
        }
        if matches!(*restore, Restore::Waiting(last) if !self.saved.is_loading(last)) {
            *restore = Restore::Done;
        }
        matches!(restore, Restore::Done)
    }

    /// Which of the `ready` turns get to read, in the same order, and which positions.
    fn share_tokens(&mut self, ready: &[usize]) -> Vec<(usize, Range<usize>)> {
        let slots: Vec<&Slot> = ready.iter().map(|&rank| &self.queue.slots[rank]).collect();
        let mut counts: Vec<usize> = slots.iter().map(|slot| (slot.unread() == 1).into()).collect();
        let mut budget = match counts.iter().sum() {
            0 => PROMPT_TOKENS,
            writing => (writing + PROMPT_TOKENS_BESIDE_ANSWERS).next_multiple_of(GROUP) - writing,
        };

        let has_leader =
            |at: usize| slots[..at].iter().any(|leader| reads_ahead(leader, slots[at]));
        let mut reading: Vec<usize> =
            (0..slots.len()).filter(|&at| counts[at] == 0 && !has_leader(at)).collect();
        // By turns, so that a short prompt never waits for a long one, nor a long one for many short.
        let shortest_first = !self.queue.shortest_first;
        let order = |at: usize| (if shortest_first { slots[at].unread() } else { 0 }, at);
        while let Some(next) = reading.iter().copied().min_by_key(|&at| order(at)) {
            reading.retain(|&at| at != next);
            counts[next] = slots[next].unread().min(budget);
            budget -= counts[next];
        }

        let positions = slots.iter().zip(counts).map(|(slot, count)| {
            let start = slot.sequence.len();
            start..start + count
        });
        let reads = ready.iter().copied().zip(positions).filter(|(_, read)| !read.is_empty());
        let reads = reads.collect();
        self.queue.shortest_first = shortest_first;
        reads
    }

    /// Gives a turn the pages for `len` tokens, at the cost of the turns behind it if need be. They
    /// go on later, from what is still cached of theirs. Returns whether there was room.
    fn make_room(&mut self, rank: usize, len: usize) -> bool {
        loop {
            let slots = &mut self.queue.slots;
            if self.cache.reserve(&mut slots[rank].sequence, len, &mut self.backend).is_ok() {
                return true;
            }
            let last = slots.iter().rposition(|slot| !slot.sequence.pages().is_empty());
            let Some(victim) = last.filter(|&victim| victim > rank) else {
                if let Some(refusal) = self.cache.refusal().filter(|_| rank == 0) {
                    slots[rank].turn.fail(Error::from(refusal).into());
                }
                return false;
            };
            self.cancel_pass_of(victim);
            self.cache.release(&mut self.queue.slots[victim].sequence);
        }
    }

    fn cancel_pass_of(&mut self, rank: usize) {
        let turn = self.queue.slots[rank].id;
        self.passes.retain(|open| !open.has(turn));
    }
}

/// Whether `leader` is about to read tokens that `follower` needs too, and will then find cached.
fn reads_ahead(leader: &Slot, follower: &Slot) -> bool {
    let common = common_prefix(leader.turn.context(), follower.turn.reusable());
    common > leader.sequence.len().max(follower.sequence.len())
}
