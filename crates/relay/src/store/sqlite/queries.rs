//! The store's operations in SQL. Each runs inside one transaction.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};

use crate::store::{Append, Appended, Claimed, Cursor, NewJob, PAGE_BYTES, Page, Status};
use crate::{Id, Lines};

/// Expiry deletes in small transactions, between which commits go on.
const EXPIRED_JOBS_PER_STEP: u32 = 100;
const EXPIRED_CHUNKS_PER_STEP: u32 = 2000;

fn from_now(time: Duration) -> i64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + time).as_millis() as i64
}

fn select<T>(db: &Connection, sql: &str, params: impl Params) -> Result<Option<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    db.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()
}

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

pub fn create(db: &Connection, job: &NewJob, lease: Duration) -> Result<Option<Claimed>> {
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

pub fn claimed(db: &Connection, key: Id) -> Result<Option<Claimed>> {
    let holder = select(db, "SELECT id, claim_body FROM jobs WHERE claim_key = ?", [key.0])?;
    Ok(holder.map(|(job, body)| Claimed { job: Id(job), body: Id(body) }))
}

pub fn append(db: &Connection, batch: &[Append], keep: Duration) -> Result<Vec<Appended>> {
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

pub fn status(db: &Connection, job: Id) -> Result<Option<Status>> {
    let sql = "SELECT owner, ifnull(jobs.len, running.len), state IS NOT NULL
               FROM jobs LEFT JOIN running ON job = id WHERE id = ?";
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

pub fn lapsed(db: &Connection) -> Result<Vec<Id>> {
    let mut select = db.prepare_cached("SELECT job FROM running WHERE lease_until <= ?")?;
    select.query_map([from_now(Duration::ZERO)], |row| row.get(0).map(Id))?.collect()
}

/// Deletes some of what has expired, and says whether there may be more.
pub fn expire(db: &Connection) -> Result<bool> {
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
