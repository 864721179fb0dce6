//! What this instance knows of a job's stored log. All its readers of that job share one feed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::store::Status;
use crate::{Id, Lines};

/// Past this size a feed forgets the older half. A reader that still needs it goes to the store.
const RECENT_BYTES: usize = 1024;

pub struct Feed {
    pub id: Id,
    pub owner: Option<String>,
    pub tail: watch::Sender<Tail>,
}

/// The end of a log. It holds only what the store already has.
pub struct Tail {
    /// The number of events in the log.
    pub len: u32,
    /// The last few of them.
    pub recent: Lines,
    pub flow: Flow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// The last event is the terminal one.
    Ended,
    /// This instance can follow the job no further, and its readers must reconnect.
    Cut,
}

impl Feed {
    pub fn len(&self) -> u32 {
        self.tail.borrow().len
    }

    pub fn flow(&self) -> Flow {
        self.tail.borrow().flow
    }

    /// Shows the readers stored events that start at offset `at`, unless they have them already.
    pub fn publish(&self, at: u32, lines: &Lines, last: bool) {
        self.tail.send_if_modified(|tail| {
            if tail.len != at {
                return false;
            }
            if tail.recent.text().len() > RECENT_BYTES {
                tail.recent = Lines::new(tail.recent.last(tail.recent.count() / 2).into());
            }
            tail.recent.extend(lines);
            tail.len += lines.count();
            if last {
                tail.flow = Flow::Ended;
            }
            true
        });
    }

    pub fn cut(&self) {
        self.tail.send_modify(|tail| {
            if tail.flow == Flow::Open {
                tail.flow = Flow::Cut;
            }
        });
    }
}

/// The feeds that a producer or a reader holds.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<Id, Weak<Feed>>>);

impl Feeds {
    /// The job's feed, and whether this call made it.
    pub fn open(&self, id: Id, Status { owner, len, ended }: Status) -> (Arc<Feed>, bool) {
        let mut feeds = self.0.lock();
        let known = feeds.get(&id).and_then(Weak::upgrade);
        if let Some(feed) = known.filter(|feed| feed.flow() != Flow::Cut) {
            return (feed, false);
        }
        let flow = if ended { Flow::Ended } else { Flow::Open };
        let tail = watch::Sender::new(Tail { len, recent: Lines::default(), flow });
        let feed = Arc::new(Feed { id, owner, tail });
        feeds.insert(id, Arc::downgrade(&feed));
        (feed, true)
    }

    pub fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn forget_unused(&self) {
        self.0.lock().retain(|_, feed| feed.strong_count() > 0);
    }
}
