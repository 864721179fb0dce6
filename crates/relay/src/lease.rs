//! Leases: a live instance renews those of its jobs, and the others end the jobs that nobody renews.
//!
//! A wall clock can step either way, so the store's only says which leases to watch. A job is lost
//! when sweep after sweep has found its lease unchanged.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use inbrowser_contract::{ErrorCode, Failure};

use crate::relay::Shared;
use crate::runtime::{sleep_in_background, spawn};
use crate::store::{Lease, Sweep};
use crate::{Id, Level, commit};

/// A renewal also finds the jobs that were cancelled elsewhere, so it is far from rare.
pub const RENEW: Duration = Duration::from_millis(400);
const SWEEP: Duration = Duration::from_secs(1);

/// Starts the chores. They end when the relay stops or is dropped.
pub fn keep(relay: &Arc<Shared>) {
    spawn(repeat(Arc::downgrade(relay), RENEW.min(sweep_period(relay)), renew));
    spawn(repeat(Arc::downgrade(relay), sweep_period(relay), sweep));
    spawn(repeat(Arc::downgrade(relay), SWEEP, expire));
}

fn sweep_period(relay: &Shared) -> Duration {
    SWEEP.min(relay.options.limits.lease_ms.0 / 4)
}

async fn repeat<F: Future>(relay: Weak<Shared>, pause: Duration, chore: fn(Arc<Shared>) -> F) {
    while let Some(relay) = relay.upgrade().filter(|relay| !relay.has_stopped()) {
        chore(relay).await;
        sleep_in_background(pause).await;
    }
}

async fn renew(relay: Arc<Shared>) {
    let jobs = relay.running();
    if jobs.is_empty() {
        return;
    }
    let ids = jobs.iter().map(|job| job.feed.id).collect();
    let held = relay.options.store.renew(ids, relay.options.limits.lease_ms.0).await;
    for (job, held) in jobs.iter().zip(relay.observe(held).unwrap_or_default()) {
        if !held {
            commit::disown(&relay, job);
        }
    }
}

async fn sweep(relay: Arc<Shared>) {
    let (lease, period) = (relay.options.limits.lease_ms.0, sweep_period(&relay));
    let urgent = relay.followers.has_worker() || !relay.suspects.lock().0.is_empty();
    let overdue = relay.options.store.overdue(Sweep { lease, slack: period, urgent }).await;
    let mut overdue = relay.observe(overdue).unwrap_or_default();
    // While the store fails nobody can renew, so the count starts again once it works.
    let failed = relay.store_failure.within(period);
    overdue.retain(|lease| !failed && relay.job(lease.job).is_none());

    let lost = relay.suspects.lock().sight(overdue, lease.div_duration_f64(period).ceil() as u32);
    if lost.is_empty() {
        return;
    }
    let message = "The server that ran this job went away. Send the request again.";
    let ended = relay.end_in_store(&lost, Failure::new(ErrorCode::ProducerLost, message)).await;
    for id in ended.unwrap_or_default() {
        relay.metrics.lost.add(1);
        relay.log(Level::Warn, "Job lost its producer", Some(id), "its lease ran out");
    }
}

async fn expire(relay: Arc<Shared>) {
    relay.feeds.forget_unused();
    relay.late_starts.forget_abandoned();
    let _ = relay.observe(relay.options.store.expire().await);
}

/// The overdue leases, each with the number of sweeps in a row that have found it just so.
#[derive(Default)]
pub struct Suspects(HashMap<Lease, u32>);

impl Suspects {
    /// Takes in one sweep, and returns the jobs whose leases have stood still for `periods` of them.
    /// Sweeps are counted, not timed, so a pause of this process or of the store counts only once.
    fn sight(&mut self, overdue: Vec<Lease>, periods: u32) -> Vec<Id> {
        let count = |lease| (lease, self.0.get(&lease).map_or(1, |seen| seen.saturating_add(1)));
        self.0 = overdue.into_iter().map(count).collect();
        self.0.iter().filter(|&(_, &seen)| seen > periods).map(|(lease, _)| lease.job).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_lost_exactly_when_its_lease_has_stood_still_for_long_enough() {
        let mut random = fastrand::Rng::with_seed(1);
        let (job, mut suspects) = (Id([7; 16]), Suspects::default());
        let mut history = Vec::new();
        let mut losses = 0;
        for _ in 0..2000 {
            // Mostly the same as before; else renewed, on a clock that may have stepped, or absent.
            let changed = random.bool().then(|| random.i64(..));
            history.push(history.last().copied().filter(|_| random.u8(..4) > 0).unwrap_or(changed));
            let until = history[history.len() - 1];
            let lost = suspects.sight(Vec::from_iter(until.map(|until| Lease { job, until })), 4);
            let still = until.is_some() && history.ends_with(&[until; 5]);
            assert_eq!(lost, Vec::from_iter(still.then_some(job)));
            losses += lost.len();
        }
        assert!(losses > 100);
    }
}
