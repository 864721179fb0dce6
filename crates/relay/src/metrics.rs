use std::sync::atomic::{AtomicU64, Ordering};

use crate::Relay;
use crate::store::FinalState;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Metrics {
    pub started: Counter,
    /// By [`FinalState`].
    pub ended: [Counter; 3],
    pub lost: Counter,
    pub events: Counter,
    pub commits: Counter,
    pub store_errors: Counter,
}

impl Relay {
    /// This instance's figures, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (relay, metrics) = (&self.0, &self.0.metrics);
        let readers = relay.feeds.all().iter().map(|feed| feed.tail.receiver_count() as u64).sum();
        let one = |value: u64| vec![(String::new(), value)];
        let ended = FinalState::ALL.map(|state| {
            (format!("{{state=\"{}\"}}", state.name()), metrics.ended[state as usize].get())
        });
        let families = [
            ("jobs_running", "Jobs running here.", one(relay.slots.taken().into())),
            ("readers", "Open streams.", one(readers)),
            ("jobs_started_total", "Jobs started.", one(metrics.started.get())),
            ("jobs_ended_total", "Jobs that this instance ended.", ended.into()),
            ("jobs_lost_total", "Jobs ended because their lease ran out.", one(metrics.lost.get())),
            ("events_total", "Events stored.", one(metrics.events.get())),
            ("commits_total", "Batches of events stored.", one(metrics.commits.get())),
            ("store_errors_total", "Store calls that failed.", one(metrics.store_errors.get())),
        ];
        let mut text = String::new();
        for (name, help, samples) in families {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("inbrowser_relay_{name}");
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            text.extend(samples.iter().map(|(labels, value)| format!("{name}{labels} {value}\n")));
        }
        text
    }
}
