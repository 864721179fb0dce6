use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Append, Appended, Claimed, Cursor, Error, Lease, NewJob, PAGE_BYTES, Page, Result, Status,
    Store, Sweep,
};
use crate::runtime::Instant;
use crate::{Id, Lines};

/// What a job is reckoned to take before its first event.
const JOB_BYTES: usize = 1024;

/// Jobs in this process's memory. They are gone when it exits.
pub struct MemoryStore(Mutex<Jobs>);

#[derive(Default)]
struct Jobs {
    by_id: HashMap<Id, Job>,
    claims: HashMap<Id, Claimed>,
    leases: HashMap<Id, i64>,
    /// The finished jobs, in the order in which they expire.
    expiries: BTreeSet<(Instant, Id)>,
    bytes: usize,
    max_bytes: usize,
}

struct Job {
    status: Status,
    claim_key: Option<Id>,
    /// Each page, with the log's length at its end.
    pages: Vec<(u32, Lines)>,
}

impl MemoryStore {
    /// The default size: 256 MB.
    pub const DEFAULT_BYTES: usize = 256 << 20;

    /// A store that drops its oldest finished jobs to stay under `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self(Mutex::new(Jobs { max_bytes, ..Jobs::default() }))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Self::DEFAULT_BYTES)
    }
}

impl Jobs {
    fn make_room(&mut self, bytes: usize) -> bool {
        while self.bytes + bytes > self.max_bytes {
            if self.drop_oldest().is_none() {
                return false;
            }
        }
        true
    }

    fn drop_oldest(&mut self) -> Option<()> {
        let job = self.by_id.remove(&self.expiries.pop_first()?.1)?;
        if let Some(key) = job.claim_key {
            self.claims.remove(&key);
        }
        self.bytes -=
            JOB_BYTES + job.pages.iter().map(|(_, page)| page.text().len()).sum::<usize>();
        Some(())
    }

    fn append(&mut self, append: &Append, retention: Duration) -> Appended {
        let Append { job: id, at, lines, end } = append;
        let fits = self.make_room(lines.text().len());
        let Some(Job { status, pages, .. }) =
            self.by_id.get_mut(id).filter(|job| !job.status.ended)
        else {
            return Appended::Refused;
        };
        if let Some(outcome) = append.settled_at(status.len) {
            return outcome;
        }
        if !fits && at.is_some() {
            return Appended::NoRoom;
        }
        self.bytes += lines.text().len();
        status.len += lines.count();
        match pages.last_mut() {
            Some((len, page)) if page.text().len() < PAGE_BYTES => {
                page.extend(lines);
                *len = status.len;
            }
            _ => pages.push((status.len, lines.clone())),
        }
        if end.is_some() {
            status.ended = true;
            // A copy has no spare capacity, so the count of bytes holds for what is kept long.
            *pages = pages.clone();
            self.leases.remove(id);
            self.expiries.insert((Instant::now() + retention, *id));
        }
        Appended::Stored
    }

    fn read(&self, Cursor { job, from }: Cursor) -> Option<Page> {
        let Job { status, pages, .. } =
            self.by_id.get(&job).filter(|job| from <= job.status.len)?;
        let (len, text) = match pages.get(pages.partition_point(|&(len, _)| len <= from)) {
            Some((len, page)) => (*len, page.last(len - from)),
            None => (from, ""),
        };
        Some(Page { lines: Lines::new(text.into()), last: status.ended && len == status.len })
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, job: NewJob, lease: Duration) -> Result<Option<Claimed>> {
        let NewJob { id, owner, claim, .. } = job;
        let mut jobs = self.0.lock();
        if let Some(&holder) = claim.and_then(|claim| jobs.claims.get(&claim.key)) {
            return Ok(Some(holder));
        }
        if !jobs.make_room(JOB_BYTES) {
            return Err(Error::Full);
        }
        jobs.bytes += JOB_BYTES;
        jobs.claims.extend(claim.map(|claim| (claim.key, Claimed { job: id, body: claim.body })));
        jobs.leases.insert(id, from_now(lease));
        let (status, claim_key) = (Status { owner, len: 0, ended: false }, claim.map(|c| c.key));
        jobs.by_id.insert(id, Job { status, claim_key, pages: Vec::new() });
        Ok(None)
    }

    async fn claimed(&self, key: Id) -> Result<Option<Claimed>> {
        Ok(self.0.lock().claims.get(&key).copied())
    }

    async fn append(&self, batch: Arc<[Append]>, retention: Duration) -> Result<Vec<Appended>> {
        let mut jobs = self.0.lock();
        Ok(batch.iter().map(|append| jobs.append(append, retention)).collect())
    }

    async fn status(&self, job: Id) -> Result<Option<Status>> {
        Ok(self.0.lock().by_id.get(&job).map(|job| job.status.clone()))
    }

    async fn read(&self, cursors: Vec<Cursor>) -> Result<Vec<Option<Page>>> {
        let jobs = self.0.lock();
        Ok(cursors.into_iter().map(|cursor| jobs.read(cursor)).collect())
    }

    async fn renew(&self, ids: Vec<Id>, lease: Duration) -> Result<Vec<bool>> {
        let (mut jobs, until) = (self.0.lock(), from_now(lease));
        Ok(ids
            .iter()
            .map(|id| jobs.leases.get_mut(id).map(|held| *held = until).is_some())
            .collect())
    }

    async fn overdue(&self, sweep: Sweep) -> Result<Vec<Lease>> {
        let (jobs, fresh) = (self.0.lock(), sweep.fresh(from_now(Duration::ZERO)));
        let leases = jobs.leases.iter().map(|(&job, &until)| Lease { job, until });
        Ok(leases.filter(|lease| !fresh.contains(&lease.until)).collect())
    }

    async fn expire(&self) -> Result<()> {
        let (mut jobs, now) = (self.0.lock(), Instant::now());
        while jobs.expiries.first().is_some_and(|&(expiry, _)| expiry <= now) {
            jobs.drop_oldest();
        }
        Ok(())
    }
}

/// The time on this store's clock once `time` has passed.
fn from_now(time: Duration) -> i64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    (EPOCH.elapsed() + time).as_millis() as i64
}
