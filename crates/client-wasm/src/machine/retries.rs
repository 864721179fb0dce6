use inbrowser_contract::backoff_ms;

use super::Remedy;

/// How often a stranger's answer is doubted, where the relay has never answered at all.
const MAX_DOUBTS: u32 = 5;

/// Counts setbacks in a row, and says how long to wait after each.
pub struct Retries {
    max_attempts: u32,
    base_ms: u32,
    attempt: u32,
    /// The attempts that count against `max_attempts`.
    charged: u32,
    headers_refreshed: bool,
    /// Whether the URL has proved to be the relay's.
    reached: bool,
}

impl Retries {
    pub fn new(max_attempts: u32, base_ms: u32) -> Self {
        Self {
            max_attempts,
            base_ms,
            attempt: 0,
            charged: 0,
            headers_refreshed: false,
            reached: false,
        }
    }

    /// The number of the coming attempt, from 1, since the relay was last heard.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The relay accepted the headers, so a later 401 is a new expiry.
    pub fn accepted(&mut self) {
        (self.headers_refreshed, self.reached) = (false, true);
    }

    /// An event or a ping arrived.
    pub fn heard(&mut self) {
        *self = Self { reached: true, ..Self::new(self.max_attempts, self.base_ms) };
    }

    /// The milliseconds to wait before the next attempt, or `None` to give up.
    pub fn after(&mut self, remedy: Remedy, online: bool, random: f64) -> Option<u32> {
        self.attempt = self.attempt.saturating_add(1);
        let refreshed =
            std::mem::replace(&mut self.headers_refreshed, remedy == Remedy::FreshHeaders);
        let least_ms = match remedy {
            Remedy::Wait(least_ms) => least_ms,
            Remedy::Doubt if self.reached || self.attempt <= MAX_DOUBTS => 0,
            Remedy::Reconnect => return Some(0),
            Remedy::FreshHeaders if !refreshed => return Some(0),
            Remedy::Doubt | Remedy::FreshHeaders | Remedy::Nothing => return None,
        };
        self.charged = self.charged.saturating_add(online.into());
        let wait_ms = least_ms.max(backoff_ms(self.base_ms, self.attempt, random));
        (self.charged <= self.max_attempts).then_some(wait_ms)
    }
}
