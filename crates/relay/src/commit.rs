//! Group commit: one task writes the outboxes of all jobs together, then shows them to readers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inbrowser_contract::{ErrorCode, Failure};

use crate::backlog::Backlog;
use crate::follow;
use crate::job::Job;
use crate::relay::Shared;
use crate::runtime::{sleep, spawn};
use crate::store::{Append, Appended};

/// The pause between commits, in which the next batch gathers. An idle relay commits at once.
const GATHER: Duration = Duration::from_millis(4);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Commits {
    due: Backlog<Arc<Job>>,
    failing: AtomicBool,
}

impl Commits {
    /// Whether any event is still on its way to the store or to its readers.
    pub fn busy(&self) -> bool {
        self.due.has_worker()
    }

    /// Whether the last write failed, and is being tried again.
    pub fn failing(&self) -> bool {
        self.failing.load(Ordering::Acquire)
    }
}

/// Queues a job whose outbox has just stopped being empty.
pub fn schedule(relay: &Arc<Shared>, job: Arc<Job>) {
    relay.commits.due.push(job, || relay.context.run(|| spawn(run(Arc::clone(relay)))));
}

async fn run(relay: Arc<Shared>) {
    while let Some(jobs) = relay.commits.due.take() {
        let batch: Arc<[Append]> = jobs.iter().map(|job| job.take()).collect();
        let Some(outcomes) = write(&relay, &batch).await else { continue };
        for ((job, append), outcome) in jobs.iter().zip(&*batch).zip(outcomes) {
            match outcome {
                Appended::Stored => publish(&relay, job, append),
                Appended::Refused => disown(&relay, job),
                Appended::NoRoom => {
                    let message = "The relay's store is full. Send the request again later.";
                    let failure = Failure::new(ErrorCode::StoreFailed, message);
                    let _ = relay.end_in_store(&[append.job], failure).await;
                    disown(&relay, job);
                }
            }
        }
        sleep(GATHER).await;
    }
}

/// Offers the same batch until the store answers, or the relay has stopped.
async fn write(relay: &Shared, batch: &Arc<[Append]>) -> Option<Vec<Appended>> {
    while !relay.has_stopped() {
        let retention = relay.options.limits.retention_ms.0;
        let result = relay.observe(relay.options.store.append(Arc::clone(batch), retention).await);
        relay.commits.failing.store(result.is_err(), Ordering::Release);
        if let Ok(outcomes) = result {
            relay.metrics.commits.add(1);
            return Some(outcomes);
        }
        relay.running().iter().for_each(|job| job.room.notify_one());
        sleep(RETRY).await;
    }
    None
}

fn publish(relay: &Shared, job: &Job, append: &Append) {
    relay.metrics.events.add(append.lines.count().into());
    // The slot is free before anyone sees the end, so their next job is admitted.
    if let Some(state) = append.end {
        job.retire(relay);
        job.context.run(|| relay.record_end(append.job, state));
    }
    if let Some(at) = append.at {
        job.feed.publish(at, &append.lines, append.end.is_some());
    }
}

/// Lets go of a job that the store takes no more events for. Its readers learn the end from there.
pub fn disown(relay: &Arc<Shared>, job: &Job) {
    if job.retire(relay) {
        follow::start(relay, &job.feed);
    }
}
