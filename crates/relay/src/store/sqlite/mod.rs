//! Jobs in a SQLite file, laid out as `schema.sql` explains.

mod expiry;
mod file;
mod queries;
mod room;
mod session;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::TransactionBehavior;
use tokio::sync::Mutex;

use self::expiry::Expiry;
use self::queries::{append, claimed, create, overdue, read, renew, status};
use self::room::Room;
use self::session::Session;
use super::{
    Append, Appended, Claimed, Cursor, Error, Lease, NewJob, Page, Result, Status, Store, Sweep,
};
use crate::Id;

/// Jobs in a SQLite file, which processes on one machine may share.
pub struct SqliteStore {
    writer: Session,
    reader: Session,
    expiry: Mutex<Expiry>,
    max_bytes: u64,
}

impl SqliteStore {
    /// The default size: 16 GB.
    pub const DEFAULT_BYTES: u64 = 16 << 30;

    /// Opens the file, or creates it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self {
            writer: Session::start(file::open(path.as_ref())?, TransactionBehavior::Immediate),
            reader: Session::start(file::connect(path.as_ref())?, TransactionBehavior::Deferred),
            expiry: Mutex::new(Expiry::new()),
            max_bytes: Self::DEFAULT_BYTES,
        })
    }

    /// Near this size, or the end of the disk, the store refuses new jobs until old ones expire.
    pub fn with_max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, job: NewJob, lease: Duration) -> Result<Option<Claimed>> {
        let max_bytes = self.max_bytes;
        let attempt = self.writer.run(move |db| {
            if let Some(claim) = job.claim
                && let Some(holder) = claimed(db, claim.key)?
            {
                return Ok(Ok(Some(holder)));
            }
            if !Room::measure(db, max_bytes)?.admits_job()? {
                return Ok(Err(Error::Full));
            }
            create(db, &job, lease).map(|()| Ok(None))
        });
        attempt.await?
    }

    async fn claimed(&self, key: Id) -> Result<Option<Claimed>> {
        self.reader.run(move |db| claimed(db, key)).await
    }

    async fn append(&self, batch: Arc<[Append]>, retention: Duration) -> Result<Vec<Appended>> {
        let max_bytes = self.max_bytes;
        self.writer
            .run(move |db| append(db, &batch, retention, Room::measure(db, max_bytes)?))
            .await
    }

    async fn status(&self, job: Id) -> Result<Option<Status>> {
        self.reader.run(move |db| status(db, job)).await
    }

    async fn read(&self, cursors: Vec<Cursor>) -> Result<Vec<Option<Page>>> {
        self.reader.run(|db| cursors.into_iter().map(|cursor| read(db, cursor)).collect()).await
    }

    async fn renew(&self, jobs: Vec<Id>, lease: Duration) -> Result<Vec<bool>> {
        self.writer.run(move |db| renew(db, &jobs, lease)).await
    }

    async fn overdue(&self, sweep: Sweep) -> Result<Vec<Lease>> {
        // As a writer, it waits for the lock as renewals do, and so never counts a stall against them.
        self.writer.run(move |db| overdue(db, sweep)).await
    }

    async fn expire(&self) -> Result<()> {
        self.expiry.lock().await.run(&self.writer, &self.reader).await
    }
}
