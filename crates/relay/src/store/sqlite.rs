//! Jobs in a SQLite file, laid out as `sqlite.sql` explains.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};
use tokio::sync::Mutex;

use super::{
    Append, Appended, Claimed, Cursor, Error, NewJob, PAGE_BYTES, Page, Result, Status, Store,
};
use crate::{Id, Lines};

/// Expiry deletes in small transactions, between which commits go on.
const EXPIRED_JOBS_PER_STEP: u32 = 100;
const EXPIRED_CHUNKS_PER_STEP: u32 = 2000;

/// Jobs in a SQLite file, which processes on one machine may share.
pub struct SqliteStore {
    writer: Session,
    reader: Session,
}

impl SqliteStore {
    /// Opens the file, or creates it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut writer = connect(path.as_ref())?;
        let setup = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found =
            "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
        match setup.query_row(found, [], |row| <(u32, u32)>::try_from(row))? {
            (0, 0) => setup.execute_batch(include_str!("sqlite.sql"))?,
            (1, _) => {}
            (version, _) => {
                return Err(Error::Failed(format!(
                    "the file has schema version {version}, and this relay reads version 1. \
                     Upgrade the relay, or give it a file of its own"
                )));
            }
        }
        setup.commit()?;
        writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        Ok(Self {
            writer: Session::new(writer, TransactionBehavior::Immediate),
            reader: Session::new(connect(path.as_ref())?, TransactionBehavior::Deferred),
        })
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// A connection that runs one transaction at a time, in order of arrival, off the async threads.
struct Session(Arc<Mutex<Connection>>);

impl Session {
    fn new(mut connection: Connection, behavior: TransactionBehavior) -> Self {
        connection.set_transaction_behavior(behavior);
        Self(Arc::new(Mutex::new(connection)))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = Arc::clone(&self.0).lock_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let db = connection.transaction()?;
            let value = work(&db)?;
            db.commit()?;
            Ok(value)
        });
        done.await.map_err(|error| Error::Failed(error.to_string()))?
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, job: NewJob, lease: Duration) -> Result<Option<Claimed>> {
        self.writer.run(move |db| create(db, &job, lease)).await
    }

    async fn claimed(&self, key: Id) -> Result<Option<Claimed>> {
        self.reader.run(move |db| claimed(db, key)).await
    }

    async fn append(&self, batch: Arc<[Append]>, retention: Duration) -> Result<Vec<Appended>> {
        self.writer.run(move |db| append(db, &batch, retention)).await
    }

    async fn status(&self, job: Id) -> Result<Option<Status>> {
        self.reader.run(move |db| status(db, job)).await
    }

    async fn read(&self, cursors: Vec<Cursor>) -> Result<Vec<Option<Page>>> {
        self.reader.run(|db| cursors.into_iter().map(|cursor| read(db, cursor)).collect()).await
    }

    async fn renew(&self, jobs: Vec<Id>, lease: Duration) -> Result<Vec<bool>> {
        let renew = move |db: &Transaction| {
            let until = from_now(lease);
            let mut update =
                db.prepare_cached("UPDATE running SET lease_until = ? WHERE job = ?")?;
            jobs.iter().map(|job| Ok(update.execute((until, job.0))? == 1)).collect()
        };
        self.writer.run(renew).await
    }

    async fn sweep(&self) -> Result<Vec<Id>> {
        // A backlog of expired rows waits for the next sweep rather than hold up lapsed leases.
        let began = std::time::Instant::now();
        while self.writer.run(expire).await? && began.elapsed() < Duration::from_secs(1) {}
        let lapsed = |db: &Transaction| {
            let mut select = db.prepare_cached("SELECT job FROM running WHERE lease_until <= ?")?;
            select.query_map([from_now(Duration::ZERO)], |row| row.get(0).map(Id))?.collect()
        };
        self.reader.run(lapsed).await
    }
}

fn from_now(time: Duration) -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + time).as_millis() as i64
}

fn select<T>(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<Option<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    db.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

fn create(db: &Connection, job: &NewJob, lease: Duration) -> rusqlite::Result<Option<Claimed>> {
    let NewJob { id, provider, model, owner, claim } = job;
    if let Some(claim) = claim
        && let Some(holder) = claimed(db, claim.key)?
    {
        return Ok(Some(holder));
    }
    let (key, body) = claim.map(|claim| (claim.key.0, claim.body.0)).unzip();
    execute(
        db,
        "INSERT INTO jobs (id, provider, model, owner, claim_key, claim_body, floor)
         VALUES (?, ?, ?, ?, ?, ?, (SELECT ifnull(max(id), 0) FROM chunks))",
        params![id.0, provider, model, owner, key, body],
    )?;
    execute(db, "INSERT INTO running VALUES (?, 0, 0, 0, ?)", (id.0, from_now(lease)))?;
    Ok(None)
}

fn claimed(db: &Connection, key: Id) -> rusqlite::Result<Option<Claimed>> {
    let holder = select(db, "SELECT id, claim_body FROM jobs WHERE claim_key = ?", [key.0])?;
    Ok(holder.map(|(job, body)| Claimed { job: Id(job), body: Id(body) }))
}

fn append(db: &Connection, batch: &[Append], keep: Duration) -> rusqlite::Result<Vec<Appended>> {
    let mut find =
        db.prepare_cached("SELECT len, head, unmarked_bytes FROM running WHERE job = ?")?;
    let mut insert = db.prepare_cached("INSERT INTO chunks VALUES (NULL, ?, ?, ?)")?;
    let mut advance = db
        .prepare_cached("UPDATE running SET len = ?, head = ?, unmarked_bytes = ? WHERE job = ?")?;
    let write = |append: &Append| {
        let Append { job: Id(job), lines, end, .. } = append;
        let found = find.query_row([job], |row| <(u32, i64, i64)>::try_from(row)).optional()?;
        let Some((len, head, unmarked)) = found else { return Ok(Appended::Refused) };
        if let Some(outcome) = append.settled_at(len) {
            return Ok(outcome);
        }
        let head = insert.insert((head, len, lines.text()))?;
        let (len, mut unmarked) = (len + lines.count(), unmarked + lines.text().len() as i64);
        if end.is_some() || unmarked >= PAGE_BYTES as i64 {
            execute(db, "INSERT INTO marks VALUES (?, ?, ?)", (job, len, head))?;
            unmarked = 0;
        }
        if let Some(state) = end {
            let finish = "UPDATE jobs SET state = ?, len = ?, expires_at = ? WHERE id = ?";
            execute(db, finish, (state.name(), len, from_now(keep), job))?;
            execute(db, "DELETE FROM running WHERE job = ?", [job])?;
        } else {
            advance.execute((len, head, unmarked, job))?;
        }
        Ok(Appended::Stored)
    };
    batch.iter().map(write).collect()
}

fn status(db: &Connection, job: Id) -> rusqlite::Result<Option<Status>> {
    let sql = "SELECT owner, ifnull(jobs.len, running.len), state IS NOT NULL
               FROM jobs LEFT JOIN running ON job = id WHERE id = ?";
    Ok(select(db, sql, [job.0])?.map(|(owner, len, ended)| Status { owner, len, ended }))
}

fn read(db: &Connection, Cursor { job, from }: Cursor) -> rusqlite::Result<Option<Page>> {
    let Some(status) = status(db, job)?.filter(|status| from <= status.len) else {
        return Ok(None);
    };
    let next_mark = "SELECT * FROM (
                       SELECT len, head FROM marks WHERE job = ?1 AND len > ?2 ORDER BY len LIMIT 1
                     ) UNION ALL SELECT len, head FROM running WHERE job = ?1";
    let (len, mut head): (u32, i64) = select(db, next_mark, (job.0, from))?.unwrap_or((from, 0));
    let mut chunk = db.prepare_cached("SELECT previous, first, lines FROM chunks WHERE id = ?")?;
    let (mut first, mut texts) = (len, Vec::<String>::new());
    while first > from {
        let text;
        (head, first, text) = chunk.query_row([head], |row| row.try_into())?;
        texts.push(text);
    }
    let lines = Lines::new(texts.into_iter().rev().collect()).keep_last(len - from);
    Ok(Some(Page { lines, last: status.ended && len == status.len }))
}

/// Deletes some of what has expired, and says whether there may be more.
fn expire(db: &Transaction) -> rusqlite::Result<bool> {
    let jobs = execute(
        db,
        "DELETE FROM jobs WHERE serial IN (SELECT serial FROM jobs WHERE expires_at <= ? LIMIT ?)",
        (from_now(Duration::ZERO), EXPIRED_JOBS_PER_STEP),
    )?;
    let chunks = execute(
        db,
        "DELETE FROM chunks WHERE id < min(
           (SELECT min(id) FROM chunks) + ?,
           ifnull((SELECT floor FROM jobs ORDER BY serial LIMIT 1), 1 << 62))",
        [EXPIRED_CHUNKS_PER_STEP],
    )?;
    Ok(jobs + chunks > 0)
}
