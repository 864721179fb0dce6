//! Opening the file: its mode, its schema and its settings.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use crate::store::{Error, Result};

/// "inbr", as `schema.sql` sets it.
const APPLICATION_ID: i64 = 0x696e_6272;

/// How long a connection waits for another process's lock.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// A WAL that one large write has stretched goes back to its usual 1,000 pages.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4300000";

/// The connection for writing. It makes the file if there is none.
pub fn open(path: &Path) -> Result<Connection> {
    #[cfg(unix)]
    mode::create_private(path);
    let mut writer = connect(path)?;
    check_schema(&mut writer)?;
    #[cfg(unix)]
    for suffix in ["", "-wal", "-shm"] {
        mode::hide_from_others(&beside(path, suffix));
    }
    // The switch to WAL does not wait for another process that is opening the file too.
    for _ in 0..100 {
        if writer.execute_batch(SETTINGS).is_ok() {
            return Ok(writer);
        }
        thread::sleep(Duration::from_millis(10));
    }
    writer.execute_batch(SETTINGS)?;
    Ok(writer)
}

pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

/// One of the files that SQLite keeps beside `path`.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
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

/// SQLite gives its other files the mode of the first. It also reports a path that cannot be used.
#[cfg(unix)]
mod mode {
    use std::fs::{self, OpenOptions, Permissions};
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    use std::path::Path;

    const PRIVATE: u32 = 0o600;

    pub fn create_private(path: &Path) {
        let _ = OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(path);
    }

    /// A mode that admits only a group is the operator's own choice, and stays.
    pub fn hide_from_others(path: &Path) {
        if fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o007 != 0) {
            let _ = fs::set_permissions(path, Permissions::from_mode(PRIVATE));
        }
    }
}
