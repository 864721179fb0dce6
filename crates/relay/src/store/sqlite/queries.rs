//! The store's operations in SQL. Each runs inside one transaction.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};

use super::room::Room;
use crate::store::{
    Append, Appended, Claimed, Cursor, Lease, NewJob, PAGE_BYTES, Page, Status, Sweep,
};
use crate::{Id, Lines};

/// A longer write is split, so that erasing any one chunk takes little room on the disk.
const MAX_CHUNK_BYTES: usize = 256 << 10;

pub fn from_now(time: Duration) -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + time).as_millis() as i64
}

fn select<T>(db: &Connection, sql: &str, params: impl Params) -> Result<Option<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    db.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()
}

pub fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

pub fn create(db: &Connection, job: &NewJob, lease: Duration) -> Result<()> {
    let NewJob { id, provider, model, owner, claim } = job;
    let (key, body) = claim.map(|claim| (claim.key.0, claim.body.0)).unzip();
    execute(
        db,
        "INSERT INTO jobs (id, provider, model, owner, claim_key, claim_body, floor)
         VALUES (?, ?, ?, ?, ?, ?, (SELECT ifnull(max(id), 0) FROM chunks))",
        params![id.0, provider, model, owner, key, body],
    )?;
    execute(db, "INSERT INTO running VALUES (?, 0, 0, 0, ?)", (id.0, from_now(lease)))?;
    Ok(())
}

pub fn claimed(db: &Connection, key: Id) -> Result<Option<Claimed>> {
    let holder = select(db, "SELECT id, claim_body FROM jobs WHERE claim_key = ?", [key.0])?;
    Ok(holder.map(|(job, body)| Claimed { job: Id(job), body: Id(body) }))
}

pub fn append(
    db: &Connection,
    batch: &[Append],
    keep: Duration,
    mut room: Room,
) -> Result<Vec<Appended>> {
    let mut find =
        db.prepare_cached("SELECT len, head, unmarked_bytes FROM running WHERE job = ?")?;
    let mut insert = db.prepare_cached("INSERT INTO chunks VALUES (NULL, ?, ?, ?)")?;
    let mut advance = db
        .prepare_cached("UPDATE running SET len = ?, head = ?, unmarked_bytes = ? WHERE job = ?")?;
    let write = |append: &Append| {
        let Append { job: Id(job), at, lines, end } = append;
        let found = find.query_row([job], |row| <(u32, i64, i64)>::try_from(row)).optional()?;
        let Some((len, mut head, unmarked)) = found else { return Ok(Appended::Refused) };
        if let Some(outcome) = append.settled_at(len) {
            return Ok(outcome);
        }
        if at.is_some() && !room.take(lines.text().len())? {
            return Ok(Appended::NoRoom);
        }
        let (mut first, mut rest) = (len, lines.text());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_CHUNK_BYTES));
            head = insert.insert((head, first, piece))?;
            // No read may begin with a later piece, so each names the event after this write.
            first = len + lines.count();
        }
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

pub fn status(db: &Connection, job: Id) -> Result<Option<Status>> {
    let sql = "SELECT owner, ifnull(jobs.len, running.len), state IS NOT NULL
               FROM jobs LEFT JOIN running ON job = id WHERE id = ? AND expires_at IS NOT 0";
    Ok(select(db, sql, [job.0])?.map(|(owner, len, ended)| Status { owner, len, ended }))
}

pub fn read(db: &Connection, Cursor { job, from }: Cursor) -> Result<Option<Page>> {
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

pub fn renew(db: &Connection, jobs: &[Id], lease: Duration) -> Result<Vec<bool>> {
    let until = from_now(lease);
    let mut update = db.prepare_cached("UPDATE running SET lease_until = ? WHERE job = ?")?;
    jobs.iter().map(|job| Ok(update.execute((until, job.0))? == 1)).collect()
}

pub fn overdue(db: &Connection, sweep: Sweep) -> Result<Vec<Lease>> {
    let sql = "SELECT job, lease_until FROM running WHERE lease_until NOT BETWEEN ? AND ?";
    let lease = |row: &Row| Ok(Lease { job: Id(row.get(0)?), until: row.get(1)? });
    db.prepare_cached(sql)?
        .query_map(sweep.fresh(from_now(Duration::ZERO)).into_inner(), lease)?
        .collect()
}
