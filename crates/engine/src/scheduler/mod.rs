//! Runs any number of turns on one back end.
//!
//! The turns of the highest priority share each pass. When a higher one arrives, the open pass is
//! set aside between two steps, and taken up again afterwards.

mod batch;
mod queue;

use std::sync::Arc;
use std::task::Poll;

use inbrowser_contract::Failure;
use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::{Progress, SavePlan, TurnId, TurnRequest};

use self::batch::Entry;
use self::queue::{Queue, Slot};
use crate::prefix_cache::PrefixCache;
use crate::saved::SavedContext;
use crate::turn::Turn;
use crate::{Backend, Chat, Constraint, Logits, Result};

/// The turns that are under way, and all that has been read for them and for earlier ones.
pub struct Scheduler<B: Backend> {
    chat: Arc<Chat>,
    backend: B,
    cache: PrefixCache,
    saved: SavedContext,
    queue: Queue,
    /// By rising priority. The last one runs, and the others are set aside.
    passes: Vec<OpenPass<B::Pass>>,
}

struct OpenPass<Pass> {
    pass: Pass,
    priority: Priority,
    entries: Vec<Entry>,
}

impl<B: Backend> Scheduler<B> {
    /// Saved context is used only if it was saved under the same `fingerprint`.
    pub fn new(chat: Arc<Chat>, backend: B, fingerprint: u64) -> Self {
        let (cache, saved) = (PrefixCache::new(chat.window), SavedContext::new(fingerprint));
        Self { chat, backend, cache, saved, queue: Queue::default(), passes: Vec::new() }
    }

    /// Adds a turn. `now` is a steady clock's, in milliseconds.
    pub fn start(
        &mut self,
        request: TurnRequest,
        constraint: Option<Box<dyn Constraint>>,
        now: f64,
    ) -> Result<()> {
        let (id, priority) = (request.id, request.priority());
        let turn = Turn::new(Arc::clone(&self.chat), request, constraint, now)?;
        self.queue.push(Slot::new(id, priority, turn), now);
        Ok(())
    }

    /// Stops a turn. A pass that others share goes on, or steady aborts would keep them from ever
    /// finishing one.
    pub fn abort(&mut self, id: TurnId) {
        self.queue.abort(id);
        let queue = &self.queue;
        self.passes.retain(|open| open.entries.iter().any(|entry| queue.is_running(entry.turn)));
        self.retire();
    }

    /// Does a few milliseconds of work, and adds what comes of it to `progress`.
    pub fn step(&mut self, now: impl Fn() -> f64, progress: &mut Progress) {
        let Some(priority) = self.queue.top_priority() else { return progress.idle = true };
        let is_open =
            |passes: &[OpenPass<_>]| passes.last().is_some_and(|open| open.priority >= priority);
        if !is_open(&self.passes) {
            self.queue.rank(now());
            self.begin_pass(priority, progress);
        }
        if is_open(&self.passes)
            && let Some(mut open) = self.passes.pop()
        {
            match self.backend.advance(&mut open.pass) {
                Ok(Poll::Pending) => self.passes.push(open),
                Ok(Poll::Ready(logits)) => self.end_pass(&open.entries, logits, now()),
                Err(error) => self.fail(&open.entries, error.into()),
            }
        }
        for slot in &mut self.queue.slots {
            progress
                .events
                .extend(slot.turn.take_events().into_iter().map(|event| (slot.id, event)));
        }
        self.retire();
    }

    fn end_pass(&mut self, entries: &[Entry], logits: Vec<Logits>, now: f64) {
        let mut logits = logits.into_iter();
        for Entry { turn, read, draft, logits: count } in entries {
            let own: Vec<Logits> = logits.by_ref().take(*count).collect();
            let Slot { turn, sequence, .. } = self.queue.get(*turn);
            let unread = &turn.context()[sequence.len()..];
            let is_last = *read == unread.len();
            self.cache.commit(sequence, &unread[..*read]);
            turn.note_read(*read);
            if is_last && !turn.has_ended() {
                let agreed = turn.accept(own, draft, now);
                self.cache.commit(sequence, &draft[..agreed]);
            }
        }
    }

    fn fail(&mut self, entries: &[Entry], failure: Failure) {
        for entry in entries {
            let turn = &mut self.queue.get(entry.turn).turn;
            if !turn.has_ended() {
                turn.fail(failure.clone());
            }
        }
    }

    /// Removes the turns that have ended, once no pass writes to their pages.
    fn retire(&mut self) {
        self.queue.slots.retain_mut(|slot| {
            let gone = slot.turn.has_ended() && !self.passes.iter().any(|open| open.has(slot.id));
            if gone {
                self.cache.release(&mut slot.sequence);
            }
            !gone
        });
    }

    /// Takes the saved context's index, whose pages turns will then ask for.
    pub fn open_context(&mut self, index: &[u8]) {
        self.saved.open(index);
    }

    /// Takes a file that [`Progress::wanted`] named. One that could not be read is empty.
    pub fn supply(&mut self, name: &str, file: &[u8]) {
        self.saved.supply(name, file, &mut self.cache, &mut self.backend);
    }

    /// What to write so that the folder whose index is `index` holds the latest context too.
    pub fn plan_save(&mut self, index: &[u8], limit_bytes: u64) -> SavePlan {
        self.saved.plan(index, limit_bytes, &self.cache, &self.backend)
    }

    /// A file of the last plan, unless its page has been evicted since.
    pub fn export(&self, name: &str) -> Option<Vec<u8>> {
        self.saved.export(name, &self.cache, &self.backend)
    }

    /// Forgets the index, and every prefix that no turn is using.
    pub fn forget(&mut self) {
        // An aborted turn would hold on to its pages for as long as its last pass is open.
        let queue = &self.queue;
        self.passes.retain(|open| open.entries.iter().all(|entry| queue.is_running(entry.turn)));
        self.retire();
        self.saved.open(&[]);
        self.cache.clear();
    }
}

impl<Pass> OpenPass<Pass> {
    fn has(&self, turn: TurnId) -> bool {
        self.entries.iter().any(|entry| entry.turn == turn)
    }
}
