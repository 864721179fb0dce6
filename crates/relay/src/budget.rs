//! The memory that all request bodies share, from their first byte until their provider answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use inbrowser_contract::ErrorCode;
use tokio::sync::{Mutex, Notify};

use crate::Limits;
use crate::reply::Refusal;
use crate::runtime::let_others_run;

/// What a parsed JSON value is reckoned at, beside its text.
pub const VALUE_BYTES: usize = 64;

/// A body up to this size takes a few milliseconds to parse, hash or pass on.
const LIGHT_BYTES: usize = 256 << 10;
const BYTES_BETWEEN_PAUSES: usize = 4 << 20;
/// An event needs several turns of the event loop to reach its reader.
const TURNS_PER_PAUSE: u32 = 10;

pub struct Budget {
    free: AtomicUsize,
    /// The bytes that have been worked on since the last pause.
    unpaused: Mutex<usize>,
    shortage: Notify,
}

/// One body's part of the budget, given back on drop.
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    /// It always has room for one body of the largest size.
    pub fn new(limits: &Limits) -> Arc<Self> {
        let values = (limits.max_body_values as usize).saturating_mul(VALUE_BYTES);
        let least = values.saturating_add(limits.max_body_bytes as usize).saturating_mul(2);
        let free = least.max(limits.body_memory_bytes as usize).into();
        Arc::new(Self { free, unpaused: Mutex::default(), shortage: Notify::new() })
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { budget: Arc::clone(self), bytes: 0 }
    }
}

impl Share {
    /// A body must leave as much free as it has, so large ones never crowd out the small.
    pub fn grow(&mut self, more: usize) -> Result<(), Refusal> {
        let bytes = self.bytes.saturating_add(more);
        let take = |free: usize| free.checked_sub(more).filter(|&left| left >= bytes);
        self.budget.free.fetch_update(Ordering::AcqRel, Ordering::Acquire, take).map_err(|_| {
            self.budget.shortage.notify_waiters();
            let message = "The relay is holding too many large requests. Try again shortly.";
            Refusal::new(ErrorCode::RateLimited, message)
        })?;
        self.bytes = bytes;
        Ok(())
    }

    /// Resolves the next time that another body is refused for lack of room.
    pub async fn wanted_back(&self) {
        self.budget.shortage.notified().await;
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.budget.free.fetch_add(spare, Ordering::AcqRel);
        self.bytes -= spare;
    }

    /// Call this before each pass over the whole body.
    pub async fn pace(&self) {
        self.pace_by(self.bytes).await;
    }

    /// Call this before work on `bytes` of the body. Large bodies take turns, and streams flow between.
    pub async fn pace_by(&self, bytes: usize) {
        if self.bytes <= LIGHT_BYTES {
            return;
        }
        let mut unpaused = self.budget.unpaused.lock().await;
        if unpaused.saturating_add(bytes) > BYTES_BETWEEN_PAUSES {
            for _ in 0..TURNS_PER_PAUSE {
                let_others_run().await;
            }
            *unpaused = 0;
        }
        *unpaused += bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
