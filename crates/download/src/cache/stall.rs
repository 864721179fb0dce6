//! When to pass over the holder of a lock. No I/O.
//!
//! It adds up the time for which it has itself been looking, so a step of the clock, or a sleep of
//! the whole machine, passes nobody over.

use inbrowser_contract::engine::LoadProgress;
use serde::{Deserialize, Serialize};

/// How often a holder sends its heartbeat.
pub const HEARTBEAT_MS: u32 = 500;

const STALLED_MS: u32 = 10_000;
/// A heartbeat that is dated long ago is watched for only this long, in case a clock is wrong.
const CONFIRM_MS: u32 = 4 * HEARTBEAT_MS;

/// What a holder tells those who wait for its lock.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// When it was sent, by the holder's clock. `None` if none has been heard.
    pub at: Option<f64>,
    pub progress: Option<LoadProgress>,
}

impl Heartbeat {
    fn position(&self) -> Option<(&str, u64)> {
        match &self.progress {
            Some(LoadProgress::Fetch { file, loaded_bytes, .. }) => Some((file, *loaded_bytes)),
            _ => None,
        }
    }
}

pub struct StallWatch {
    limit_ms: u32,
    /// Whether a holder that lives, and waits for the network, keeps its lock.
    spares_waiting: bool,
    last: Heartbeat,
    still_ms: u32,
}

impl StallWatch {
    /// For a load, which would only meet the holder's outage itself.
    ///
    /// It is twice as patient for each time that it was passed over, or two loads on a device that
    /// is slower than the limit would take the lock from each other for ever.
    pub fn for_load(times_passed_over: u32) -> Self {
        let limit_ms = STALLED_MS.saturating_mul(2_u32.saturating_pow(times_passed_over));
        Self { limit_ms, spares_waiting: true, last: Heartbeat::default(), still_ms: 0 }
    }

    /// For a delete, which needs no network, and so waits only while bytes come.
    pub fn for_delete() -> Self {
        Self { spares_waiting: false, ..Self::for_load(0) }
    }

    /// Notes what it sees `waited_ms` after its last look, and says whether to take the lock.
    pub fn is_stalled(&mut self, seen: Heartbeat, waited_ms: u32, now: f64) -> bool {
        let alive = self.spares_waiting && seen.at != self.last.at;
        let moved = alive || seen.position() != self.last.position();
        self.still_ms = if moved { 0 } else { self.still_ms.saturating_add(waited_ms) };
        let is_old = seen.at.is_some_and(|at| now - at > f64::from(self.limit_ms));
        self.last = seen;
        let stalled = self.still_ms >= if is_old { CONFIRM_MS } else { self.limit_ms };
        if stalled {
            // If someone else gets the lock first, they get the whole limit too.
            self.still_ms = 0;
        }
        stalled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: f64 = 3_600_000.0;

    fn heartbeat(at: Option<f64>, loaded_bytes: u64) -> Heartbeat {
        let (file, total_bytes, fraction, waiting) = Default::default();
        let progress = LoadProgress::Fetch { file, loaded_bytes, total_bytes, fraction, waiting };
        Heartbeat { at, progress: Some(progress) }
    }

    /// After how many seconds it passes over a holder that shows `seen(now)`, if within an hour.
    fn seconds(mut watch: StallWatch, seen: impl Fn(f64) -> Heartbeat) -> Option<u32> {
        (1..3600).find(|&second| {
            let now = f64::from(second * 1000);
            watch.is_stalled(seen(now), 1000, now)
        })
    }

    #[test]
    fn a_holder_that_is_never_heard_or_falls_silent_is_passed_over() {
        assert_eq!(seconds(StallWatch::for_load(0), |_| Heartbeat::default()), Some(10));
        let freezes = |now: f64| heartbeat(Some(now.min(30_000.0)), 5);
        assert_eq!(seconds(StallWatch::for_load(0), freezes), Some(40));
    }

    #[test]
    fn a_holder_that_died_long_ago_is_passed_over_soon() {
        assert_eq!(seconds(StallWatch::for_load(0), |_| heartbeat(Some(-HOUR), 5)), Some(3));
    }

    #[test]
    fn a_wrong_clock_ends_no_live_holder_and_spares_no_dead_one() {
        for skew in [-HOUR, HOUR] {
            let live = |now| heartbeat(Some(now + skew), 5);
            assert_eq!(seconds(StallWatch::for_load(0), live), None);
        }
        assert_eq!(seconds(StallWatch::for_load(0), |_| heartbeat(Some(HOUR), 5)), Some(11));
    }

    #[test]
    fn only_a_delete_passes_over_a_holder_that_waits_out_an_outage() {
        let waits = |now| heartbeat(Some(now), 5);
        assert_eq!(seconds(StallWatch::for_load(0), waits), None);
        assert_eq!(seconds(StallWatch::for_delete(), waits), Some(11));
    }

    #[test]
    fn bytes_are_progress_even_with_no_heartbeat() {
        for watch in [StallWatch::for_load(0), StallWatch::for_delete()] {
            assert_eq!(seconds(watch, |now| heartbeat(None, now as u64)), None);
        }
    }

    #[test]
    fn a_load_that_was_passed_over_is_more_patient() {
        assert_eq!(seconds(StallWatch::for_load(2), |_| Heartbeat::default()), Some(40));
        assert_eq!(seconds(StallWatch::for_load(u32::MAX), |_| Heartbeat::default()), None);
    }
}
