//! Whether a download tries again, and when. No I/O, and no clock: it adds up its own waits, so a
//! laptop's sleep uses up nothing.

use inbrowser_contract::engine::WaitReason;
use inbrowser_contract::{Failure, backoff_ms};

use crate::stop::{Stop, download_failed};

/// A connection that is silent for this long is dead.
pub const SILENCE_MS: u32 = 20_000;

const FIRST_WAIT_MS: u32 = 500;
/// How long it tries a server that has never answered. That is more often a mistake than an outage.
const BRIEF_MS: u32 = 1500;
/// Browsers can be wrong about being offline, so it tries this often anyway.
const OFFLINE_WAIT_MS: u32 = 10_000;
/// A server that asks for a longer wait gets its error passed on, for the app to decide.
const MAX_ASKED_WAIT_MS: u32 = 600_000;
/// A broken connection that brought this much is made again with no wait.
const RECONNECT_AT_ONCE_BYTES: u64 = 1 << 20;
/// A server that has sent this much has the model, and not only a page for every path.
const PROVEN_BYTES: u64 = 16 << 20;

/// What kept a request from bringing the rest of its file.
pub enum Setback {
    /// No response came. A browser says the same of a response that lacks CORS headers.
    Unreachable(String),
    /// The body broke off.
    Broken(String),
    /// Nothing came for [`SILENCE_MS`].
    Silent,
    SignInPage,
    /// `asked_ms` is its `Retry-After`, or 0.
    Busy {
        status: u16,
        asked_ms: u32,
    },
    /// No wait would mend it.
    Lasting(Failure),
}

/// The pause before the next try.
#[derive(Debug, PartialEq)]
pub struct Wait {
    pub ms: u32,
    pub reason: WaitReason,
}

#[derive(Default)]
pub struct Backoff {
    limit_ms: u32,
    /// Whether it tries only briefly, even once the server has answered.
    pub impatient: bool,
    /// Whether the server has ever answered.
    reached: bool,
    /// Whether it did so while the device was online. If not, `navigator.onLine` says nothing of it.
    reached_online: bool,
    /// Whether the last request met no server.
    in_outage: bool,
    /// What has come since the last setback.
    received: u64,
    /// What has come in all.
    total: u64,
    /// The setbacks, and the time that they took, since the download last moved.
    failures: u32,
    stalled_ms: u32,
}

impl Backoff {
    /// Gives up after `limit_ms` online in which the download has not moved.
    pub fn new(limit_ms: u32) -> Self {
        Self { limit_ms, ..Self::default() }
    }

    /// Whether an HTML page in place of a file is more likely a network's than the server's.
    pub fn doubts_pages(&self) -> bool {
        self.in_outage || self.total >= PROVEN_BYTES
    }

    /// A request has taken `ms` to fail.
    pub fn failed_after(&mut self, ms: u32) {
        self.stalled_ms = self.stalled_ms.saturating_add(ms.min(SILENCE_MS));
    }

    /// The server itself has answered a request.
    pub fn answered(&mut self, online: bool) {
        (self.reached, self.in_outage) = (true, false);
        self.reached_online |= online;
    }

    /// The download has moved on, by `bytes` or past a file.
    pub fn moved(&mut self, bytes: u64) {
        (self.received, self.failures, self.stalled_ms) = (self.received + bytes, 0, 0);
        self.total += bytes;
    }

    /// The wait before the next try, or `None` to give up. `random` is from 0 to 1.
    pub fn after(&mut self, setback: &Setback, online: bool, random: f64) -> Option<Wait> {
        let (reason, asked_ms) = match setback {
            Setback::Lasting(_) => return None,
            Setback::Busy { asked_ms, .. } => {
                self.answered(online);
                (WaitReason::Server, *asked_ms)
            }
            _ if !online && (self.reached_online || !self.reached) => (WaitReason::Offline, 0),
            _ => (WaitReason::Network, 0),
        };
        self.in_outage = reason != WaitReason::Server;
        if let Setback::Silent = setback {
            self.failed_after(SILENCE_MS);
        }
        let received = std::mem::take(&mut self.received);
        if received >= RECONNECT_AT_ONCE_BYTES && reason == WaitReason::Network {
            return Some(Wait { ms: 0, reason });
        }

        let patient = self.reached && !self.impatient && self.limit_ms > 0;
        if reason == WaitReason::Offline {
            self.moved(0);
            return patient.then_some(Wait { ms: OFFLINE_WAIT_MS, reason });
        }
        let (limit_ms, max_asked_ms) = if patient {
            (self.limit_ms, MAX_ASKED_WAIT_MS)
        } else {
            (self.limit_ms.min(BRIEF_MS), BRIEF_MS)
        };
        if self.stalled_ms >= limit_ms || asked_ms > max_asked_ms {
            return None;
        }
        self.failures += 1;
        let ms = backoff_ms(FIRST_WAIT_MS, self.failures, random).max(asked_ms);
        self.stalled_ms = self.stalled_ms.saturating_add(ms);
        Some(Wait { ms, reason })
    }

    /// How the download ends when it gives up on `url` at `offset`.
    pub fn give_up(&self, url: &str, offset: u64, setback: Setback, online: bool) -> Stop {
        const RECONNECT: &str = "Check the connection, then load again";
        let (cause, remedy) = match setback {
            Setback::Lasting(failure) => return Stop::Failed(failure),
            Setback::Busy { status, asked_ms: 0 } => {
                (format!("the server answered {status}"), "Load again later")
            }
            Setback::Busy { status, asked_ms } => {
                let seconds = asked_ms.div_ceil(1000);
                let cause = format!("the server answered {status}, and asks for {seconds} s");
                (cause, "Load again after that")
            }
            Setback::SignInPage => (
                "the server sent an HTML page in its place".into(),
                "Sign in to the network if it asks, then load again",
            ),
            _ if !online => ("the device is offline".into(), RECONNECT),
            // Each file may be redirected to a host of its own, so CORS is in doubt until it flows.
            Setback::Unreachable(cause) if !self.reached || offset == 0 => {
                (cause, "Check the connection and the server's CORS headers, then load again")
            }
            Setback::Unreachable(cause) | Setback::Broken(cause) => (cause, RECONNECT),
            Setback::Silent => ("the server was silent".into(), RECONNECT),
        };
        Stop::GaveUp(download_failed(url, &cause, remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTAGE: Setback = Setback::Unreachable(String::new());

    fn busy(asked_ms: u32) -> Setback {
        Setback::Busy { status: 429, asked_ms }
    }

    fn under_way(limit_ms: u32) -> Backoff {
        let mut backoff = Backoff::new(limit_ms);
        backoff.answered(true);
        backoff
    }

    /// The waits until it gives up, or the first hundred.
    fn waits(backoff: &mut Backoff, setback: Setback, online: bool) -> Vec<u32> {
        std::iter::from_fn(|| Some(backoff.after(&setback, online, 1.0)?.ms)).take(100).collect()
    }

    #[test]
    fn waits_double_until_the_limit_is_spent() {
        let expected = [500, 1000, 2000, 4000, 8000, 10_000, 10_000];
        assert_eq!(waits(&mut under_way(30_000), OUTAGE, true), expected);
        assert_eq!(waits(&mut Backoff::new(30_000), busy(0), true), expected);
    }

    #[test]
    fn with_no_answer_yet_it_gives_up_quickly() {
        assert_eq!(waits(&mut Backoff::new(60_000), OUTAGE, true), [500, 1000]);
        assert_eq!(waits(&mut Backoff::new(60_000), Setback::SignInPage, true), [500, 1000]);
        assert!(waits(&mut Backoff::new(60_000), OUTAGE, false).is_empty());
        assert!(waits(&mut Backoff::new(60_000), Setback::Silent, true).is_empty());
    }

    #[test]
    fn time_offline_is_endless_and_renews_the_limit() {
        let mut backoff = under_way(1000);
        assert_eq!(waits(&mut backoff, OUTAGE, true), [500, 1000]);
        assert_eq!(waits(&mut backoff, OUTAGE, false), [OFFLINE_WAIT_MS; 100]);
        assert_eq!(waits(&mut backoff, OUTAGE, true), [500, 1000]);
    }

    #[test]
    fn a_server_that_answered_an_offline_device_is_not_waited_for_without_end() {
        let mut backoff = Backoff::new(1000);
        backoff.answered(false);
        assert_eq!(waits(&mut backoff, OUTAGE, false), [500, 1000]);
    }

    #[test]
    fn new_bytes_renew_the_limit_and_an_empty_answer_does_not() {
        let mut backoff = under_way(1000);
        waits(&mut backoff, OUTAGE, true);
        backoff.answered(true);
        assert!(waits(&mut backoff, OUTAGE, true).is_empty());
        backoff.moved(1);
        assert_eq!(waits(&mut backoff, OUTAGE, true), [500, 1000]);
        backoff.moved(RECONNECT_AT_ONCE_BYTES);
        assert_eq!(waits(&mut backoff, Setback::Broken(String::new()), true), [0, 500, 1000]);
    }

    #[test]
    fn retry_after_is_honoured_unless_it_is_very_long() {
        assert_eq!(waits(&mut under_way(60_000), busy(25_000), true), [25_000; 3]);
        assert_eq!(waits(&mut under_way(60_000), busy(300_000), true), [300_000]);
        assert!(waits(&mut under_way(60_000), busy(u32::MAX), true).is_empty());
    }

    #[test]
    fn silence_counts_towards_the_limit() {
        assert_eq!(waits(&mut under_way(60_000), Setback::Silent, true), [500, 1000]);
    }

    #[test]
    fn a_limit_of_zero_or_impatience_does_not_wait_offline() {
        assert!(waits(&mut under_way(0), OUTAGE, false).is_empty());
        assert!(waits(&mut under_way(0), busy(0), true).is_empty());
        let mut impatient = Backoff { impatient: true, ..under_way(60_000) };
        assert!(waits(&mut impatient, OUTAGE, false).is_empty());
        assert_eq!(waits(&mut impatient, busy(1000), true), [1000, 1000]);
    }

    #[test]
    fn cors_is_blamed_only_where_it_may_be_the_cause() {
        let blames_cors = |backoff: Backoff, offset, setback, online| {
            Failure::from(backoff.give_up("", offset, setback, online)).message.contains("CORS")
        };
        assert!(blames_cors(Backoff::new(0), 5, OUTAGE, true));
        assert!(blames_cors(under_way(0), 0, OUTAGE, true));
        assert!(!blames_cors(under_way(0), 5, OUTAGE, true));
        assert!(!blames_cors(Backoff::new(0), 0, OUTAGE, false));
        assert!(!blames_cors(under_way(0), 0, busy(0), true));
    }
}
