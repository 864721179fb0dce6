use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::oneshot;

use super::file::BUSY_TIMEOUT;
use crate::store::{Error, Result};

/// A connection on a thread of its own, which runs work in order of arrival. Behind an async lock
/// instead, each piece would wait a whole turn of a busy scheduler.
pub struct Session(mpsc::Sender<Task>);

type Task = Box<dyn FnOnce(&mut Connection) + Send>;

impl Session {
    pub fn start(mut connection: Connection, behavior: TransactionBehavior) -> Self {
        connection.set_transaction_behavior(behavior);
        let (sender, tasks) = mpsc::channel::<Task>();
        thread::spawn(move || tasks.into_iter().for_each(|task| task(&mut connection)));
        Self(sender)
    }

    /// Runs `work` in a transaction.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let transact = |connection: &mut Connection| {
            let db = connection.transaction()?;
            let value = work(&db)?;
            db.commit().map(|()| value)
        };
        self.send(|connection| {
            transact(connection).inspect_err(|error| {
                // The WAL cannot grow, so the next write must use it from its start.
                if error.sqlite_error_code() == Some(ErrorCode::DiskFull) {
                    let _ = checkpoint(connection, "RESTART");
                }
            })
        })
        .await
    }

    /// Moves the WAL into the file and empties it. False if another process's reader was in the way.
    pub async fn empty_wal(&self) -> Result<bool> {
        self.send(|connection| checkpoint(connection, "TRUNCATE")).await
    }

    async fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(|connection| drop(answer.send(work(connection)))));
        Ok(answered.await.map_err(|_| Error::Failed("SQLite's thread has died".into()))??)
    }
}

/// No commit passes while this waits for readers, and a backup may read for minutes.
fn checkpoint(db: &Connection, mode: &str) -> rusqlite::Result<bool> {
    db.busy_timeout(Duration::from_millis(20))?;
    let busy =
        db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get::<_, bool>(0));
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!busy?)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
