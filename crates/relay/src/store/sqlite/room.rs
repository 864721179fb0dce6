//! How much more the file may hold. A delete is a write too, so the store never fills its disk.

use std::fs;
use std::path::Path;

use rusqlite::{Connection, Result, ffi};

use super::file::beside;

/// Kept for the WAL at its usual size, and one step of expiry on top.
const RESERVE_BYTES: u64 = 8 << 20;
/// With less than this on the disk, something else has filled it.
const FULL_DISK_BYTES: u64 = 1 << 20;
/// The most that new jobs leave for the running ones to finish in.
const FINISHING_BYTES: u64 = 256 << 20;

/// What one transaction may add.
pub struct Room {
    capacity: u64,
    left: u64,
    disk_is_full: bool,
}

impl Room {
    pub fn measure(db: &Connection, max_bytes: u64) -> Result<Self> {
        let pragma =
            |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0).map(u64::from));
        let page = pragma("page_size")?;
        let (size, unused) = (pragma("page_count")? * page, pragma("freelist_count")? * page);

        let path = Path::new(db.path().unwrap_or_default());
        // A file system that does not tell leaves only the limit.
        let available = fs4::available_space(path).unwrap_or(u64::MAX);
        let on_disk = |suffix| fs::metadata(beside(path, suffix)).map_or(0, |file| file.len());
        let ours = available.saturating_add(on_disk("") + on_disk("-wal"));
        let capacity = (ours - RESERVE_BYTES.min(ours / 2)).max(size).min(max_bytes);
        let left = capacity.saturating_sub(size - unused);
        Ok(Self { capacity, left, disk_is_full: available < FULL_DISK_BYTES })
    }

    pub fn admits_job(&self) -> Result<bool> {
        self.has((self.capacity / 8).min(FINISHING_BYTES))
    }

    /// Takes room for `bytes`, if there is enough. They are in the WAL and the file at once.
    pub fn take(&mut self, bytes: usize) -> Result<bool> {
        let needed = 2 * bytes as u64;
        let fits = self.has(needed)?;
        self.left -= if fits { needed } else { 0 };
        Ok(fits)
    }

    /// A disk that others have filled is an outage, through which running jobs wait.
    fn has(&self, bytes: u64) -> Result<bool> {
        if bytes > self.left && self.disk_is_full {
            let full = ffi::Error::new(ffi::SQLITE_FULL);
            return Err(rusqlite::Error::SqliteFailure(full, Some("the disk is full".into())));
        }
        Ok(bytes <= self.left)
    }
}
