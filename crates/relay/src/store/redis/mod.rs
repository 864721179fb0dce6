//! Jobs on Redis Streams. `store.lua` holds the operations and the layout of the keys; this file
//! spreads lists over the shards, and a [`RedisScript`] carries the calls.

#[cfg(not(target_family = "wasm"))]
mod connection;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use inbrowser_contract::before;
use parking_lot::Mutex;

use super::{
    Append, Appended, Claimed, Cursor, Error, Lease, NewJob, Page, Result, Status, Store, Sweep,
};
use crate::runtime::{Instant, sleep};
use crate::{Id, Lines};

/// The one Lua script that the store runs.
pub const REDIS_SCRIPT: &str = include_str!("store.lua");

/// Clients may queue commands for as long as Redis is away, so the store keeps its own time.
const TIMEOUT: Duration = Duration::from_secs(3);
/// Keeps a script short, and its arguments under what Lua can unpack.
const ITEMS_PER_CALL: usize = 500;
/// Hosts charge by the command, so dead jobs that nobody reads are looked for this seldom.
const PATROL: Duration = Duration::from_secs(60);

/// A Redis client, as far as the store needs one.
#[async_trait]
pub trait RedisScript: Send + Sync {
    /// Runs [`REDIS_SCRIPT`] with one key.
    async fn run(&self, key: String, args: Vec<String>) -> Result<Vec<String>>;
}

/// Jobs in Redis or Valkey, for any number of instances.
pub struct RedisStore {
    client: Box<dyn RedisScript>,
    /// The shard that the next unhurried sweep looks at, and when.
    patrol: Mutex<(u8, Instant)>,
}

impl RedisStore {
    /// A store that talks through `client`.
    pub fn new(client: impl RedisScript + 'static) -> Self {
        // A process may live too briefly to go round, so each starts somewhere else.
        let shard = Id::random().map_or(0, Id::shard);
        Self { client: Box::new(client), patrol: Mutex::new((shard, Instant::now())) }
    }

    fn shard_to_patrol(&self) -> Option<u8> {
        let (mut patrol, now) = (self.patrol.lock(), Instant::now());
        let (shard, due) = *patrol;
        (due <= now).then(|| {
            *patrol = ((shard + 1) % Id::SHARDS, now + PATROL);
            shard
        })
    }

    /// Runs an operation once per entry of `calls`, which are each a shard and its items.
    async fn run(
        &self,
        operation: &str,
        time: Duration,
        calls: Vec<(u8, Vec<String>)>,
    ) -> Result<Vec<Vec<String>>> {
        let answers = calls.into_iter().map(|(shard, mut args)| {
            args.splice(..0, [operation.into(), time.as_millis().to_string()]);
            self.client.run(format!("inbrowser:v1:{{{shard:x}}}:running"), args)
        });
        let late = || Err(Error::Failed("Redis did not answer within 3 s".into()));
        before(sleep(TIMEOUT), try_join_all(answers)).await.unwrap_or_else(late)
    }

    async fn run_on(&self, id: Id, operation: &str) -> Result<Vec<String>> {
        let call = (id.shard(), vec![id.to_string()]);
        Ok(self.run(operation, Duration::ZERO, vec![call]).await?.concat())
    }

    /// Runs an operation on each item in its job's shard, and gives the answers in the items' order.
    async fn run_each<T, const ARGS: usize, const ANSWER: usize>(
        &self,
        operation: &str,
        time: Duration,
        items: &[T],
        job: impl Fn(&T) -> Id,
        args: impl Fn(&T) -> [String; ARGS],
    ) -> Result<Vec<[String; ANSWER]>> {
        let shard = |&index: &usize| job(&items[index]).shard();
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_unstable_by_key(shard);
        let shards = order.chunk_by(|one, other| shard(one) == shard(other));
        let calls = shards.flat_map(|group| group.chunks(ITEMS_PER_CALL)).map(|group| {
            (shard(&group[0]), group.iter().flat_map(|&index| args(&items[index])).collect())
        });
        let calls = calls.collect();
        let answered = self.run(operation, time, calls).await?;
        if answered.iter().map(Vec::len).sum::<usize>() != items.len() * ANSWER {
            return Err(garbled());
        }
        let mut fields = answered.into_iter().flatten();
        let mut answers = vec![[const { String::new() }; ANSWER]; items.len()];
        for index in order {
            answers[index].fill_with(|| fields.next().unwrap_or_default());
        }
        Ok(answers)
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn create(&self, job: NewJob, lease: Duration) -> Result<Option<Claimed>> {
        let NewJob { id, provider, model, owner, claim } = job;
        let (key, body) = claim.map(|claim| (claim.key, claim.body)).unzip();
        let args = vec![id.to_string(), provider, model, text(owner), text(key), text(body)];
        let found = holder(&self.run("create", lease, vec![(id.shard(), args)]).await?.concat())?;
        // A client that sends the call again after a lost answer finds the job itself.
        Ok(found.filter(|holder| holder.job != id))
    }

    async fn claimed(&self, key: Id) -> Result<Option<Claimed>> {
        holder(&self.run_on(key, "claimed").await?)
    }

    async fn append(&self, batch: Arc<[Append]>, retention: Duration) -> Result<Vec<Appended>> {
        let args = |Append { job, at, lines, end }: &Append| {
            let after = at.unwrap_or(0) + lines.count();
            let state = text(end.map(|state| state.name()));
            [job.to_string(), text(*at), after.to_string(), lines.text().into(), state]
        };
        let answers = self.run_each("append", retention, &batch, |append| append.job, args).await?;
        let outcome = |[stored]: [String; 1]| match &*stored {
            "" => Appended::Refused,
            _ => Appended::Stored,
        };
        Ok(answers.into_iter().map(outcome).collect())
    }

    async fn status(&self, job: Id) -> Result<Option<Status>> {
        let [owner, len, ended] = &self.run_on(job, "status").await?[..] else { return Ok(None) };
        Ok(Some(Status {
            owner: (!owner.is_empty()).then(|| owner.clone()),
            len: len.parse().map_err(|_| garbled())?,
            ended: !ended.is_empty(),
        }))
    }

    async fn read(&self, cursors: Vec<Cursor>) -> Result<Vec<Option<Page>>> {
        let args = |cursor: &Cursor| [cursor.job.to_string(), cursor.from.to_string()];
        let answers = self.run_each("read", Duration::ZERO, &cursors, |at| at.job, args).await?;
        let page = |([reached, last, text], cursor): ([String; 3], Cursor)| {
            let count = reached.parse::<u32>().ok()?.checked_sub(cursor.from)?;
            let lines = Lines::new(text).keep_last(count);
            // Fewer would mean that Redis evicted the start of the log.
            (lines.count() == count).then_some(Page { lines, last: !last.is_empty() })
        };
        Ok(answers.into_iter().zip(cursors).map(page).collect())
    }

    async fn renew(&self, jobs: Vec<Id>, lease: Duration) -> Result<Vec<bool>> {
        let answers = self.run_each("renew", lease, &jobs, |&job| job, |job| [job.to_string()]);
        Ok(answers.await?.iter().map(|[held]| !held.is_empty()).collect())
    }

    async fn overdue(&self, Sweep { lease, slack, urgent }: Sweep) -> Result<Vec<Lease>> {
        let shards =
            if urgent { (0..Id::SHARDS).collect() } else { Vec::from_iter(self.shard_to_patrol()) };
        let calls = shards.into_iter().map(|shard| (shard, vec![slack.as_millis().to_string()]));
        let fields = self.run("overdue", lease, calls.collect()).await?.concat();
        let read = |[job, until]: &[String; 2]| {
            Some(Lease { job: Id::parse(job)?, until: until.parse().ok()? })
        };
        fields.as_chunks().0.iter().map(|lease| read(lease).ok_or_else(garbled)).collect()
    }

    async fn expire(&self) -> Result<()> {
        // Each key of a finished job has its own expiry.
        Ok(())
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn holder(answer: &[String]) -> Result<Option<Claimed>> {
    let [job, body] = answer else { return Ok(None) };
    let (job, body) = Id::parse(job).zip(Id::parse(body)).ok_or_else(garbled)?;
    Ok(Some(Claimed { job, body }))
}

fn garbled() -> Error {
    Error::Failed("Redis gave an answer that the relay cannot read".into())
}
