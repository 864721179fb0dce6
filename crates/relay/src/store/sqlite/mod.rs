//! Jobs in a SQLite file, laid out as `schema.sql` explains.

mod queries;

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use self::queries::{append, claimed, create, expire, lapsed, read, renew, status};
use super::{Append, Appended, Claimed, Cursor, Error, NewJob, Page, Result, Status, Store};
use crate::Id;

/// "inbr", as `schema.sql` sets it.
const APPLICATION_ID: i64 = 0x696e_6272;

/// Jobs in a SQLite file, which processes on one machine may share.
pub struct SqliteStore {
    writer: Session,
    reader: Session,
}

impl SqliteStore {
    /// Opens the file, or creates it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut writer = connect(path.as_ref())?;
        check_schema(&mut writer)?;
        // This switch does not wait for another process that is opening the file too.
        let switch =
            || writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
        for _ in 0..100 {
            if switch().is_ok() {
                break;
            }
            thread::sleep(Duration::from_millis(10));
        }
        switch()?;
        Ok(Self {
            writer: Session::start(writer, TransactionBehavior::Immediate),
            reader: Session::start(connect(path.as_ref())?, TransactionBehavior::Deferred),
        })
    }
}

fn check_schema(db: &mut Connection) -> Result<()> {
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let problem = match db.query_row(found, [], |row| <(i64, i64, i64)>::try_from(row))? {
        (0, 0, 0) => {
            db.execute_batch(include_str!("schema.sql"))?;
            return Ok(db.commit()?);
        }
        (APPLICATION_ID, 1, _) => return Ok(()),
        (APPLICATION_ID, ..) => "the file has a newer schema. Upgrade the relay",
        _ => "the file is another program's. Give the relay one of its own",
    };
    Err(Error::Failed(problem.into()))
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// A connection on a thread of its own, which runs transactions in order of arrival. Behind an async
/// lock instead, each would wait a whole turn of a busy scheduler.
struct Session(mpsc::Sender<Task>);

type Task = Box<dyn FnOnce(&mut Connection) + Send>;

impl Session {
    fn start(mut connection: Connection, behavior: TransactionBehavior) -> Self {
        connection.set_transaction_behavior(behavior);
        let (sender, tasks) = mpsc::channel::<Task>();
        thread::spawn(move || tasks.into_iter().for_each(|task| task(&mut connection)));
        Self(sender)
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let transact = |connection: &mut Connection| {
            let db = connection.transaction()?;
            let value = work(&db)?;
            db.commit()?;
            Ok(value)
        };
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(|connection| drop(answer.send(transact(connection)))));
        answered.await.unwrap_or_else(|_| Err(Error::Failed("SQLite's thread has died".into())))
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
        self.writer.run(move |db| renew(db, &jobs, lease)).await
    }

    async fn sweep(&self) -> Result<Vec<Id>> {
        // A backlog of expired rows waits for the next sweep rather than hold up lapsed leases.
        let began = std::time::Instant::now();
        while self.writer.run(expire).await? && began.elapsed() < Duration::from_secs(1) {}
        self.reader.run(lapsed).await
    }
}
