//! The order of the turns: by priority, then by arrival, and none waits for ever.

use std::cmp::Reverse;

use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::TurnId;

use crate::prefix_cache::Sequence;
use crate::saved::Key;
use crate::turn::Turn;

/// How long higher priorities may keep the others waiting without a break.
const STARVED_MS: f64 = 30_000.0;

/// A turn, and what the scheduler keeps for it.
pub struct Slot {
    pub id: TurnId,
    priority: Priority,
    pub turn: Turn,
    pub sequence: Sequence,
    /// `None` until it has asked for its saved pages. Then the last of them, if there were any.
    pub awaited: Option<Option<Key>>,
}

impl Slot {
    pub fn new(id: TurnId, priority: Priority, turn: Turn) -> Self {
        Self { id, priority, turn, sequence: Sequence::default(), awaited: None }
    }

    /// How many tokens of its context have yet to be read.
    pub fn unread(&self) -> usize {
        self.turn.context().len() - self.sequence.len()
    }
}

#[derive(Default)]
pub struct Queue {
    /// After [`rank`](Self::rank), each may take the pages of those behind it.
    pub slots: Vec<Slot>,
    /// A turn that has waited too long, and now runs beside those of the top priority.
    boosted: Option<TurnId>,
    /// Since when some turn has been passed over.
    starving_since: Option<f64>,
    /// Whether the last pass served the prompt that was nearest its end, rather than the oldest.
    pub shortest_first: bool,
}

impl Queue {
    pub fn push(&mut self, slot: Slot) {
        // Whoever was passed over before has gone, or has been running.
        if self.running().all(|other| Some(other.priority) == self.top_priority()) {
            self.starving_since = None;
        }
        self.slots.push(slot);
    }

    pub fn abort(&mut self, id: TurnId) {
        self.slots.iter_mut().filter(|slot| slot.id == id).for_each(|slot| slot.turn.abort());
    }

    /// The slot of a turn that is in a pass.
    pub fn get(&mut self, id: TurnId) -> &mut Slot {
        self.slots.iter_mut().find(|slot| slot.id == id).expect("a slot outlives its pass")
    }

    pub fn is_running(&self, id: TurnId) -> bool {
        self.running().any(|slot| slot.id == id)
    }

    pub fn top_priority(&self) -> Option<Priority> {
        self.running().map(|slot| slot.priority).max()
    }

    /// Puts the turns in order, and boosts the oldest of those that are starving. Only one is boosted
    /// at a time, so that a long backlog never stands in front of a user.
    pub fn rank(&mut self, now: f64) {
        let top = self.top_priority();
        let passed_over = || self.running().filter(|slot| Some(slot.priority) < top);
        let oldest = passed_over().map(|slot| slot.id).min();
        let boosted = self.boosted.filter(|&id| passed_over().any(|slot| slot.id == id));
        let since = self.starving_since.unwrap_or(now);
        self.boosted = boosted.or(oldest.filter(|_| now - since >= STARVED_MS));
        self.starving_since = (oldest.is_some() && self.boosted.is_none()).then_some(since);

        let boosted = self.boosted;
        let order = |slot: &Slot| {
            (slot.turn.has_ended(), Some(slot.id) != boosted, Reverse(slot.priority), slot.id)
        };
        // An insertion sort, since they are few and all but the newest are in order.
        for unsorted in 1..self.slots.len() {
            let own = order(&self.slots[unsorted]);
            let place = self.slots[..unsorted].partition_point(|slot| order(slot) < own);
            self.slots[place..=unsorted].rotate_right(1);
        }
    }

    /// After [`rank`](Self::rank), the turns that may run now, which are the first ones.
    pub fn eligible(&self) -> impl Iterator<Item = &Slot> {
        let top = self.top_priority();
        self.running()
            .take_while(move |slot| Some(slot.priority) == top || Some(slot.id) == self.boosted)
    }

    fn running(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.turn.has_ended())
    }
}
