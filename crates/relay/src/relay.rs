//! A relay's state and its life, from `new` to `stop`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inbrowser_contract::{ErrorCode, Failure, ModelEvent, before, redact};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::budget::Budget;
use crate::commit::Commits;
use crate::feed::Feeds;
use crate::follow::Followers;
use crate::job::Job;
use crate::late::LateStarts;
use crate::lease::Suspects;
use crate::metrics::Metrics;
use crate::runtime::{AsyncContext, Instant, sleep};
use crate::slots::{Slot, Slots};
use crate::store::{self, Append, Appended, FinalState};
use crate::{Id, Key, Level, Options, Record, lease};

/// How long a stopping relay waits for the jobs that it ends to be stored and cleaned up after.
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
    pub budget: Arc<Budget>,
    /// The jobs that run here.
    pub jobs: Mutex<HashMap<Id, (Arc<Job>, Slot)>>,
    /// Those, and the ended ones whose providers are still cleaning up. Each channel closes when done.
    pub unfinished: Mutex<HashMap<Id, watch::Sender<()>>>,
    pub feeds: Feeds,
    pub commits: Commits,
    pub followers: Followers,
    pub late_starts: LateStarts,
    pub suspects: Mutex<Suspects>,
    pub metrics: Metrics,
    /// Work that serves all jobs runs in this context, and so in that of no request.
    pub context: AsyncContext,
    pub store_failure: LastSeen,
    store_full: LastSeen,
    draining: AtomicBool,
    stopped: AtomicBool,
}

impl Relay {
    /// Checks `options` and starts sweeping the store. Natively, call it inside a tokio runtime.
    pub fn new(options: Options) -> Result<Self, Failure> {
        options.check()?;
        let relay = Arc::new(Shared {
            budget: Budget::new(&options.limits),
            options,
            slots: Slots::default(),
            jobs: Mutex::default(),
            unfinished: Mutex::default(),
            late_starts: LateStarts::default(),
            suspects: Mutex::default(),
            feeds: Feeds::default(),
            commits: Commits::default(),
            followers: Followers::default(),
            metrics: Metrics::default(),
            context: AsyncContext::current(),
            store_failure: LastSeen::default(),
            store_full: LastSeen::default(),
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
            self.0.store_failure.within(Duration::from_secs(5)).then_some("the store is failing")
        }
    }

    /// Resolves once this instance has no more work to do for the job, nor has the job's provider.
    pub async fn finished(&self, id: Id) {
        let unfinished = self.0.unfinished.lock().get(&id).map(watch::Sender::subscribe);
        if let Some(mut unfinished) = unfinished {
            let _closed = unfinished.changed().await;
        }
    }

    /// Refuses new jobs, lets the running ones go on for the grace period, ends the rest with
    /// `shutting_down`, and closes the streams of jobs that run elsewhere.
    pub async fn stop(&self) {
        let relay = &self.0;
        relay.draining.store(true, Ordering::SeqCst);
        let until_idle = async |ending: Option<ModelEvent>| {
            while relay.slots.taken() > 0
                || relay.commits.busy()
                || !relay.unfinished.lock().is_empty()
            {
                if let Some(ending) = &ending {
                    relay.running().iter().for_each(|job| job.end(relay, ending));
                }
                sleep(RECHECK).await;
            }
        };
        before(sleep(relay.grace()), until_idle(None)).await;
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

    fn grace(&self) -> Duration {
        Duration::from_millis(self.options.limits.shutdown_grace_ms.into())
    }

    /// The most time that [`Relay::stop`] takes.
    pub fn longest_stop(&self) -> Duration {
        self.grace() + FLUSH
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
        let (last, message, detail) = match &result {
            Ok(_) => return result,
            Err(store::Error::Full) => {
                (&self.store_full, "The store is full", "new jobs are refused")
            }
            Err(store::Error::Failed(cause)) => {
                self.metrics.store_errors.add(1);
                (&self.store_failure, "The store is failing", cause.as_str())
            }
        };
        if !last.within(OUTAGE_GAP) {
            self.log(Level::Error, message, None, detail);
        }
        *last.0.lock() = Some(Instant::now());
        result
    }

    /// `text` without a job's `key`, and without the operator's fixed ones.
    pub fn redact(&self, text: String, key: &str) -> String {
        self.options.providers.values().fold(redact(text, key), |text, provider| {
            match &provider.key {
                Key::Fixed(key) => redact(text, key),
                _ => text,
            }
        })
    }

    pub fn log(&self, level: Level, message: &'static str, job: Option<Id>, detail: &str) {
        (self.options.logger)(Record { level, message, job, detail });
    }
}

/// When something last happened.
#[derive(Default)]
pub struct LastSeen(Mutex<Option<Instant>>);

impl LastSeen {
    pub fn within(&self, time: Duration) -> bool {
        self.0.lock().is_some_and(|seen| seen.elapsed() < time)
    }
}
