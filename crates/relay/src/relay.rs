//! A relay's state and its life, from `new` to `stop`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inbrowser_contract::{ErrorCode, Failure, ModelEvent, before};
use parking_lot::Mutex;

use crate::commit::Commits;
use crate::feed::Feeds;
use crate::follow::Followers;
use crate::job::Job;
use crate::metrics::Metrics;
use crate::runtime::{AsyncContext, Instant, sleep};
use crate::slots::{Slot, Slots};
use crate::store::{self, Append, Appended, FinalState};
use crate::{Id, Level, Options, Record, lease};

/// How long a stopping relay waits for the store to take its last events.
const FLUSH: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_millis(20);
/// A failing store is logged once per outage, which this much quiet ends.
const OUTAGE_GAP: Duration = Duration::from_secs(10);

/// Starts, streams and cancels jobs. Clones share one relay.
#[derive(Clone)]
pub struct Relay(pub(crate) Arc<Shared>);

pub struct Shared {
    pub options: Options,
    pub slots: Slots,
    /// The jobs that run here.
    pub jobs: Mutex<HashMap<Id, (Arc<Job>, Slot)>>,
    pub feeds: Feeds,
    pub commits: Commits,
    pub followers: Followers,
    pub metrics: Metrics,
    /// Work that serves all jobs runs in this context, and so in that of no request.
    pub context: AsyncContext,
    store_failed_at: Mutex<Option<Instant>>,
    draining: AtomicBool,
    stopped: AtomicBool,
}

impl Relay {
    /// Checks `options` and starts sweeping the store. Natively, call it inside a tokio runtime.
    pub fn new(options: Options) -> Result<Self, Failure> {
        options.check()?;
        let relay = Arc::new(Shared {
            options,
            slots: Slots::default(),
            jobs: Mutex::default(),
            feeds: Feeds::default(),
            commits: Commits::default(),
            followers: Followers::default(),
            metrics: Metrics::default(),
            context: AsyncContext::current(),
            store_failed_at: Mutex::default(),
            draining: AtomicBool::default(),
            stopped: AtomicBool::default(),
        });
        lease::keep(&relay);
        Ok(Self(relay))
    }

    /// Why this instance should get no traffic, if there is a reason.
    pub fn ailment(&self) -> Option<&'static str> {
        if self.0.is_draining() {
            Some("shutting down")
        } else {
            self.0.store_failed_within(Duration::from_secs(5)).then_some("the store is failing")
        }
    }

    /// Resolves once this instance has no more work to do for the job.
    pub async fn finished(&self, id: Id) {
        if let Some(job) = self.0.job(id) {
            job.retired().await;
        }
    }

    /// Refuses new jobs, lets the running ones go on for the grace period, ends the rest with
    /// `shutting_down`, and closes the streams of jobs that run elsewhere.
    pub async fn stop(&self) {
        let relay = &self.0;
        relay.draining.store(true, Ordering::SeqCst);
        let until_idle = async |ending: Option<ModelEvent>| {
            while relay.slots.taken() > 0 || relay.commits.busy() {
                if let Some(ending) = &ending {
                    relay.running().iter().for_each(|job| job.end(relay, ending));
                }
                sleep(RECHECK).await;
            }
        };
        let grace = Duration::from_millis(relay.options.limits.shutdown_grace_ms.into());
        before(sleep(grace), until_idle(None)).await;
        let message = "The relay shut down before the answer ended. Send the request again.";
        let ending = Failure::new(ErrorCode::ShuttingDown, message).into();
        before(sleep(FLUSH), until_idle(Some(ending))).await;

        relay.stopped.store(true, Ordering::SeqCst);
        for job in relay.running() {
            job.retire(relay);
        }
        relay.feeds.all().iter().for_each(|feed| feed.cut());
    }
}

impl Shared {
    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::SeqCst)
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }

    /// The job, if it runs here.
    pub fn job(&self, id: Id) -> Option<Arc<Job>> {
        self.jobs.lock().get(&id).map(|(job, _)| Arc::clone(job))
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().values().map(|(job, _)| Arc::clone(job)).collect()
    }

    /// Ends jobs wherever their logs have got to, and returns those that were still running.
    pub async fn end_in_store(&self, jobs: &[Id], failure: Failure) -> store::Result<Vec<Id>> {
        let event = ModelEvent::from(failure);
        let state = FinalState::after(&event);
        let ending = |&job| Append { job, at: None, lines: (&event).into(), end: Some(state) };
        let (batch, retention) =
            (jobs.iter().map(ending).collect(), self.options.limits.retention_ms);
        let outcomes = self.observe(self.options.store.append(batch, retention.0).await)?;
        let stored = |(&job, outcome)| (outcome == Appended::Stored).then_some(job);
        let ended: Vec<Id> = jobs.iter().zip(outcomes).filter_map(stored).collect();
        ended.iter().for_each(|&job| self.record_end(job, state));
        Ok(ended)
    }

    pub fn record_end(&self, job: Id, state: FinalState) {
        self.metrics.ended[state as usize].add(1);
        self.log(Level::Info, "Job ended", Some(job), state.name());
    }

    /// Passes on the result of a store call, and takes note of a failure.
    pub fn observe<T>(&self, result: store::Result<T>) -> store::Result<T> {
        if let Err(store::Error::Failed(cause)) = &result {
            if !self.store_failed_within(OUTAGE_GAP) {
                self.log(Level::Error, "The store is failing", None, cause);
            }
            *self.store_failed_at.lock() = Some(Instant::now());
            self.metrics.store_errors.add(1);
        }
        result
    }

    pub fn store_failed_within(&self, time: Duration) -> bool {
        self.store_failed_at.lock().is_some_and(|failed| failed.elapsed() < time)
    }

    pub fn log(&self, level: Level, message: &'static str, job: Option<Id>, detail: &str) {
        (self.options.logger)(Record { level, message, job, detail });
    }
}
