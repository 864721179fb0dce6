//! The order of the turns: by priority, then by arrival, and none waits for ever.

use std::cmp::Reverse;

use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::TurnId;

use crate::prefix_cache::Sequence;
use crate::saved::Key;
use crate::turn::Turn;

/// How long higher priorities may keep the others waiting without a break.
const STARVED_MS: f64 = 30_000.0;

/// How far a turn is with its saved pages. It asks for them once.
#[derive(Clone, Copy)]
pub enum Restore {
    NotAsked,
    /// For this page, which is the last.
    Waiting(Key),
    Done,
}

/// A turn, and what the scheduler keeps for it.
pub struct Slot {
    pub id: TurnId,
    /// The caller's.
    own_priority: Priority,
    /// The one that it runs at, which is higher while it is boosted.
    priority: Priority,
    pub turn: Turn,
    pub sequence: Sequence,
    pub restore: Restore,
}

impl Slot {
    pub fn new(id: TurnId, priority: Priority, turn: Turn) -> Self {
        let (sequence, restore) = (Sequence::default(), Restore::NotAsked);
        Self { id, own_priority: priority, priority, turn, sequence, restore }
    }

    /// How many tokens of its context have yet to be read.
    pub fn unread(&self) -> usize {
        self.turn.context().len() - self.sequence.len()
    }

    fn is_boosted(&self) -> bool {
        self.priority > self.own_priority
    }
}

#[derive(Default)]
pub struct Queue {
    /// After [`rank`](Self::rank), each may take the pages of those behind it.
    pub slots: Vec<Slot>,
    /// Since when some turn has been passed over, with none boosted in its place.
    starving_since: f64,
    /// Whether the last pass served the prompt that was nearest its end, rather than the oldest.
    pub shortest_first: bool,
}

impl Queue {
    /// Adds a turn. Only new turns can keep others waiting for ever, so this is where one that has
    /// waited too long is boosted by a level.
    pub fn push(&mut self, slot: Slot, now: f64) {
        let since = if self.starving().is_some() { self.starving_since } else { now };
        self.slots.push(slot);
        self.starving_since = since;
        if let Some(starving) = self.starving().filter(|_| now - since >= STARVED_MS) {
            let slot = self.get(starving);
            let is_lowest = slot.priority == Priority::Background;
            slot.priority = if is_lowest { Priority::Normal } else { Priority::Interactive };
            self.starving_since = now;
        }
    }

    pub fn abort(&mut self, id: TurnId) {
        self.slots.iter_mut().filter(|slot| slot.id == id).for_each(|slot| slot.turn.abort());
    }

    /// The slot of a turn that is known to have one.
    pub fn get(&mut self, id: TurnId) -> &mut Slot {
        self.slots.iter_mut().find(|slot| slot.id == id).expect("a slot outlives its pass")
    }

    pub fn is_running(&self, id: TurnId) -> bool {
        self.running().any(|slot| slot.id == id)
    }

    /// The priority that runs now. A boost ends here, once nobody of that level is left.
    pub fn top_priority(&mut self) -> Option<Priority> {
        let top = self.running().map(|slot| slot.own_priority).max()?;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_boosted()) {
            slot.priority = slot.priority.min(top).max(slot.own_priority);
        }
        Some(top)
    }

    /// Puts the turns in order.
    pub fn rank(&mut self, now: f64) {
        if self.starving().is_none() {
            self.starving_since = now;
        }
        let order = |slot: &Slot| {
            (slot.turn.has_ended(), Reverse(slot.priority), !slot.is_boosted(), slot.id)
        };
        // An insertion sort, since they are few and all but the newest are in order.
        for unsorted in 1..self.slots.len() {
            let own = order(&self.slots[unsorted]);
            let place = self.slots[..unsorted].partition_point(|slot| order(slot) < own);
            self.slots[place..=unsorted].rotate_right(1);
        }
    }

    /// The turns that run at `priority`. After [`rank`](Self::rank), the top one's come first.
    pub fn at(&self, priority: Priority) -> impl Iterator<Item = &Slot> {
        self.running().filter(move |slot| slot.priority == priority)
    }

    /// The turn to boost next, if it is being passed over: the one that is boosted already, or else the
    /// oldest. There is one at a time, so that a long backlog never stands in front of a user.
    fn starving(&self) -> Option<TurnId> {
        let top = self.running().map(|slot| slot.priority).max()?;
        let any_boosted = self.running().any(Slot::is_boosted);
        let candidates = self.running().filter(|slot| slot.is_boosted() == any_boosted);
        candidates.filter(|slot| slot.priority < top).map(|slot| slot.id).min()
    }

    fn running(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.turn.has_ended())
    }
}
