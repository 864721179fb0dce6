//! Leases: a live instance renews those of its jobs, and every instance ends the lapsed ones.

use std::sync::{Arc, Weak};
use std::time::Duration;

use inbrowser_contract::{ErrorCode, Failure};

use crate::relay::Shared;
use crate::runtime::{sleep_in_background, spawn};
use crate::{Level, commit};

/// A renewal also finds the jobs that were cancelled elsewhere, so it is far from rare.
const RENEW: Duration = Duration::from_millis(400);
const SWEEP: Duration = Duration::from_secs(1);

/// Starts both chores. They end when the relay stops or is dropped.
pub fn keep(relay: &Arc<Shared>) {
    let often = relay.options.limits.lease_ms.0 / 4;
    spawn(repeat(Arc::downgrade(relay), RENEW.min(often), renew));
    spawn(repeat(Arc::downgrade(relay), SWEEP.min(often), sweep));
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
    relay.feeds.forget_unused();
    let Ok(mut lapsed) = relay.observe(relay.options.store.sweep().await) else { return };
    lapsed.retain(|&id| relay.job(id).is_none());
    // While the store failed nobody could renew, so the others first get a lease's time to do so.
    if lapsed.is_empty() || relay.store_failed_within(relay.options.limits.lease_ms.0) {
        return;
    }
    let message = "The server that ran this job went away. Send the request again.";
    let ended = relay.end_in_store(&lapsed, Failure::new(ErrorCode::ProducerLost, message)).await;
    for id in ended.unwrap_or_default() {
        relay.metrics.lost.add(1);
        relay.log(Level::Warn, "Job lost its producer", Some(id), "its lease ran out");
    }
}
