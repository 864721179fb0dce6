//! Takes expired jobs out of the file, in small transactions between which commits go on.
//!
//! A job is first hidden, by an `expires_at` of 0. Chunks are deleted in the order of their ids, which
//! writes each page once. Those that lie behind a job that is still kept must wait for it, so their
//! text is overwritten where it stands.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::queries::{execute, from_now};
use super::session::Session;
use crate::store::Result;

const JOBS_PER_STEP: usize = 100;
const BYTES_PER_STEP: u32 = 1 << 20;
/// Jobs that ended together share pages, so their chunks are overwritten together.
const JOBS_PER_ROUND: u32 = 1000;
const PAGE_BYTES: u32 = 4096;

/// The longer an erasure waits, the fewer pages it writes twice.
const PAUSE_PER_WORK: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Job = [u8; 16];
/// An id, and the length of its text.
type Chunk = (i64, u32);

pub struct Expiry {
    next_erasure: Instant,
    /// Whether the WAL may still hold text that has been erased.
    wal_is_stale: bool,
}

impl Expiry {
    pub fn new() -> Self {
        Self { next_erasure: Instant::now(), wal_is_stale: true }
    }

    pub async fn run(&mut self, writer: &Session, reader: &Session) -> Result<()> {
        while writer.run(hide).await? {}
        let began = Instant::now();
        if began < self.next_erasure {
            return Ok(());
        }
        while erase_hidden(writer, reader).await? {
            self.wal_is_stale = true;
        }
        while writer.run(delete_oldest_chunks).await? {
            self.wal_is_stale = true;
        }
        self.wal_is_stale = self.wal_is_stale && !writer.empty_wal().await?;
        self.next_erasure = Instant::now() + (began.elapsed() * PAUSE_PER_WORK).min(LONGEST_PAUSE);
        Ok(())
    }
}

/// Hides some of the expired jobs, and says whether there were any.
fn hide(db: &Connection) -> rusqlite::Result<bool> {
    let sql = "UPDATE jobs SET expires_at = 0, claim_key = NULL
               WHERE serial IN (SELECT serial FROM jobs WHERE expires_at BETWEEN 1 AND ? LIMIT ?)";
    Ok(execute(db, sql, (from_now(Duration::ZERO), JOBS_PER_STEP as u32))? > 0)
}

/// Overwrites and deletes some of the hidden jobs, and says whether there were any.
async fn erase_hidden(writer: &Session, reader: &Session) -> Result<bool> {
    let (jobs, floor) = reader.run(hidden).await?;
    let Some(&witness) = jobs.first() else { return Ok(false) };
    let mut chunks = Vec::new();
    for &job in &jobs {
        chunks.extend(reader.run(move |db| chunks_from(db, job, floor)).await?);
    }
    chunks.sort_unstable();
    let mut rest = &chunks[..];
    while let Some(step) = rest.split_off(..step_len(rest, PAGE_BYTES)).filter(|it| !it.is_empty())
    {
        let step = step.to_vec();
        if !writer.run(move |db| overwrite(db, witness, &step)).await? {
            return Ok(true);
        }
    }
    for step in jobs.chunks(JOBS_PER_STEP).map(<[Job]>::to_vec) {
        let delete =
            |db: &Connection, job| execute(db, "DELETE FROM jobs WHERE id = ?", [job]).map(drop);
        writer.run(move |db| step.into_iter().try_for_each(|job| delete(db, job))).await?;
    }
    Ok(true)
}

/// Some hidden jobs, and the first chunk that must stay once all such jobs are gone.
fn hidden(db: &Connection) -> rusqlite::Result<(Vec<Job>, i64)> {
    let mut find = db.prepare_cached("SELECT id FROM jobs WHERE expires_at = 0 LIMIT ?")?;
    let jobs =
        find.query_map([JOBS_PER_ROUND], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    // A job that begins meanwhile keeps the newest chunk.
    let kept = "SELECT coalesce(
                  (SELECT floor FROM jobs WHERE expires_at IS NOT 0 ORDER BY serial LIMIT 1),
                  (SELECT max(id) FROM chunks), 0)";
    Ok((jobs, db.query_row(kept, [], |row| row.get(0))?))
}

fn chunks_from(db: &Connection, job: Job, floor: i64) -> rusqlite::Result<Vec<Chunk>> {
    let sql = "WITH RECURSIVE chain (id) AS (
                 SELECT max(head) FROM marks WHERE job = ?1
                 UNION ALL SELECT previous FROM chain CROSS JOIN chunks USING (id) WHERE previous >= ?2
               ) SELECT id, octet_length(lines) FROM chain CROSS JOIN chunks USING (id) WHERE id >= ?2";
    db.prepare_cached(sql)?.query_map((job, floor), |row| row.try_into())?.collect()
}

/// False if `witness` is gone: another process has done this, and the ids may be in use again.
fn overwrite(db: &Connection, witness: Job, chunks: &[Chunk]) -> rusqlite::Result<bool> {
    if !db.prepare_cached("SELECT 1 FROM jobs WHERE id = ?")?.exists([witness])? {
        return Ok(false);
    }
    // At the same length a row stays in its place, and leaves no copy behind.
    let mut blank =
        db.prepare_cached("UPDATE chunks SET lines = format('%*s', ?2, '') WHERE id = ?1")?;
    chunks.iter().try_for_each(|&chunk| blank.execute(chunk).map(drop)).map(|()| true)
}

/// Deletes some of the chunks that precede every job, and says whether there were any.
fn delete_oldest_chunks(db: &Connection) -> rusqlite::Result<bool> {
    let sql = "SELECT id, octet_length(lines) FROM chunks
               WHERE id < ifnull((SELECT floor FROM jobs ORDER BY serial LIMIT 1), 1 << 62)
               ORDER BY id LIMIT 2000";
    let mut find = db.prepare_cached(sql)?;
    let chunks: Vec<Chunk> =
        find.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
    let Some(&(last, _)) = chunks[..step_len(&chunks, 0)].last() else { return Ok(false) };
    execute(db, "DELETE FROM chunks WHERE id <= ?", [last]).map(|_| true)
}

/// How many of `chunks` one step takes, if each has `overhead` bytes written beside its own.
fn step_len(chunks: &[Chunk], overhead: u32) -> usize {
    let mut written = 0;
    let has_room = |&&(_, bytes): &&Chunk| {
        let before = written;
        written += bytes + overhead;
        before < BYTES_PER_STEP
    };
    chunks.iter().take_while(has_room).count()
}
