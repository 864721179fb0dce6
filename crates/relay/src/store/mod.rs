//! Where jobs are logged. Any number of relays may share one [`Store`].

mod memory;
mod redis;
#[cfg(not(target_family = "wasm"))]
mod sqlite;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use inbrowser_contract::{ErrorCode, ModelEvent};

pub use self::memory::MemoryStore;
pub use self::redis::{REDIS_SCRIPT, RedisScript, RedisStore};
#[cfg(not(target_family = "wasm"))]
pub use self::sqlite::SqliteStore;
use crate::{Id, Lines};

/// About how much of a log is written or read in one piece.
pub const PAGE_BYTES: usize = 64 << 10;

/// A log of events per job, with a lease on each running one. Times are on the store's clock.
///
/// The calls that take a list answer in its order, and a list names no job twice.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds a running job with an empty log. If its claim is taken, returns the holder instead.
    async fn create(&self, job: NewJob, lease: Duration) -> Result<Option<Claimed>>;

    /// The job that holds the claim with this key.
    async fn claimed(&self, key: Id) -> Result<Option<Claimed>>;

    /// Makes each write whole or not at all. After an `Err` the same batch is offered again.
    async fn append(&self, batch: Arc<[Append]>, retention: Duration) -> Result<Vec<Appended>>;

    /// Where a job stands, unless it is unknown or expired.
    async fn status(&self, job: Id) -> Result<Option<Status>>;

    /// The events at each cursor. `None`: the job is gone, or its log is shorter than that.
    async fn read(&self, cursors: Vec<Cursor>) -> Result<Vec<Option<Page>>>;

    /// Extends leases, and says of each job whether it is still running.
    async fn renew(&self, jobs: Vec<Id>, lease: Duration) -> Result<Vec<bool>>;

    /// The leases that do not look freshly renewed.
    async fn overdue(&self, sweep: Sweep) -> Result<Vec<Lease>>;

    /// Removes the jobs that are past their retention.
    async fn expire(&self) -> Result<()>;
}

/// A search for neglected leases.
#[derive(Debug, Clone, Copy)]
pub struct Sweep {
    /// How far ahead a renewal sets a lease's end.
    pub lease: Duration,
    /// How long a renewal stays fresh.
    pub slack: Duration,
    /// Whether anyone waits for the result. If not, a store that is paid by the call may skip it.
    pub urgent: bool,
}

impl Sweep {
    /// Where a fresh lease ends, if the store's clock shows `now`. After a step back, a dead job's
    /// ends later.
    fn fresh(self, now: i64) -> RangeInclusive<i64> {
        let latest = now + self.lease.as_millis() as i64;
        latest - self.slack.as_millis() as i64..=latest
    }
}

/// A running job's lease. Each renewal makes it another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lease {
    /// The job.
    pub job: Id,
    /// Its end, in milliseconds on the store's clock.
    pub until: i64,
}

/// Why a store call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no room for a new job.
    #[error("the store is full")]
    Full,
    /// The store is down or broken. A write may have happened all the same.
    #[error("{0}")]
    Failed(String),
}

/// The result of a store call.
pub type Result<T> = std::result::Result<T, Error>;

/// All that is stored of a request.
#[derive(Debug, Clone)]
pub struct NewJob {
    /// In the same shard as the claim's key.
    pub id: Id,
    /// The provider's name.
    pub provider: String,
    /// The model's name.
    pub model: String,
    /// The caller, never empty.
    pub owner: Option<String>,
    /// Set if the request had an `Idempotency-Key`.
    pub claim: Option<Claim>,
}

/// What recognises the repeat of a request. It lasts as long as its job.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    /// A hash of the owner and the `Idempotency-Key`.
    pub key: Id,
    /// An HMAC of the body under the `Idempotency-Key`.
    pub body: Id,
}

/// The holder of a claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Claimed {
    /// The job.
    pub job: Id,
    /// Its [`Claim::body`].
    pub body: Id,
}

/// A write to one job's log.
#[derive(Debug, Clone)]
pub struct Append {
    /// The job.
    pub job: Id,
    /// The length that the log must have. `None` writes after whatever is there.
    pub at: Option<u32>,
    /// At least one event.
    pub lines: Lines,
    /// Ends the job in the same write.
    pub end: Option<FinalState>,
}

impl Append {
    /// The fence: what becomes of this write without making it, if a running job's log has `len`.
    fn settled_at(&self, len: u32) -> Option<Appended> {
        match self.at? {
            at if at == len => None,
            at if at + self.lines.count() == len => Some(Appended::Stored),
            _ => Some(Appended::Refused),
        }
    }
}

/// What became of an [`Append`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// It is in the log, from this call or from an earlier try.
    Stored,
    /// The job is over or gone, or its log does not have the expected length.
    Refused,
    /// The store is full. It still takes a write with no `at`.
    NoRoom,
}

/// How a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FinalState {
    /// With `usage`.
    Done,
    /// With an `error`.
    Error,
    /// With the `error` of a cancel.
    Cancelled,
}

impl FinalState {
    pub(crate) const ALL: [Self; 3] = [Self::Done, Self::Error, Self::Cancelled];

    pub(crate) fn after(terminal: &ModelEvent) -> Self {
        match terminal {
            ModelEvent::Error { code: Some(ErrorCode::Cancelled), .. } => Self::Cancelled,
            ModelEvent::Error { .. } => Self::Error,
            _ => Self::Done,
        }
    }

    /// The stored form.
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
        }
    }
}

/// Where a job stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    /// Who may read and cancel it.
    pub owner: Option<String>,
    /// The number of events in its log.
    pub len: u32,
    /// Whether the last of them is the terminal one.
    pub ended: bool,
}

/// A place in a job's log.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    /// The job.
    pub job: Id,
    /// The offset of the first event wanted.
    pub from: u32,
}

/// The events at a cursor: about [`PAGE_BYTES`] of them at most, and none only at the log's end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Page {
    /// The events.
    pub lines: Lines,
    /// Whether the job is over, and has no event after these.
    pub last: bool,
}
