use inbrowser_contract::{ErrorCode, Failure, backoff_ms};
use serde::Serialize;
use tsify::Tsify;

/// Why the client is connecting again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Tsify)]
#[serde(rename_all = "snake_case")]
pub enum ReconnectReason {
    /// The request failed, or its status asks for a retry.
    ConnectFailed,
    /// The connection broke.
    ReadError,
    /// The connection closed before the job was over.
    StreamEndedNoDone,
    /// No byte came for `idleTimeoutMs`.
    Idle,
    /// The lifecycle hook cut the connection.
    Lifecycle,
}

/// What may cure a setback.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Backing off, for at least this many milliseconds.
    Wait(u32),
    /// A new connection, at once.
    Reconnect,
    /// Asking for the headers again.
    FreshHeaders,
    Nothing,
}

/// How a request or a connection went wrong.
#[derive(Debug)]
pub struct Setback {
    pub reason: ReconnectReason,
    pub remedy: Remedy,
    /// Whether the request is known to have had no effect.
    pub refused: bool,
    /// What to report if the client gives up here.
    pub failure: Failure,
}

impl Setback {
    /// The network failed, or the connection was cut.
    pub fn lost(reason: ReconnectReason, detail: &str) -> Self {
        let remedy =
            if reason == ReconnectReason::Lifecycle { Remedy::Reconnect } else { Remedy::Wait(0) };
        let message = format!(
            "Could not reach the relay: {detail}. Check the network, `startUrl` and the relay's CORS."
        );
        let failure = Failure::new(ErrorCode::Unreachable, message);
        Self { reason, remedy, refused: false, failure }
    }

    /// The answer had an error status. `told` is the failure in its body, if the relay wrote it.
    pub fn status(status: u16, told: Option<Failure>, retry_after_ms: u32) -> Self {
        let wait = Remedy::Wait(retry_after_ms);
        let (remedy, code, advice) = match status {
            401 => (Remedy::FreshHeaders, ErrorCode::Unauthorized, "Sign in again"),
            403 => (Remedy::Nothing, ErrorCode::Unauthorized, "Check the caller's rights"),
            404 => (
                Remedy::Nothing,
                ErrorCode::NotFound,
                "Check `startUrl`, and that all three routes are mounted",
            ),
            413 => (
                Remedy::Nothing,
                ErrorCode::TooLarge,
                "Raise the limit of its body parser or proxy",
            ),
            416 => (Remedy::Nothing, ErrorCode::LogLost, "Its log is lost; send the request again"),
            429 => (wait, ErrorCode::RateLimited, "Try again later"),
            408 | 500.. => (wait, ErrorCode::Unreachable, "Try again later"),
            400.. => (Remedy::Nothing, ErrorCode::BadRequest, "Fix the request"),
            _ => (Remedy::Nothing, ErrorCode::BadResponse, "Check that `startUrl` is the relay's"),
        };
        // A proxy's 5xx may hide the relay's success.
        let refused = (400..500).contains(&status) || told.is_some();
        let failure = told.filter(|_| code != ErrorCode::LogLost).unwrap_or_else(|| {
            Failure::new(code, format!("The relay answered {status}. {advice}."))
        });
        Self { reason: ReconnectReason::ConnectFailed, remedy, refused, failure }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let reason = ReconnectReason::ConnectFailed;
        Self { reason, remedy: Remedy::Nothing, refused: false, failure }
    }
}

/// Counts setbacks in a row, and says how long to wait after each.
pub struct Retries {
    max_attempts: u32,
    base_ms: u32,
    attempt: u32,
    /// The attempts that count against `max_attempts`.
    charged: u32,
    headers_refreshed: bool,
}

impl Retries {
    pub fn new(max_attempts: u32, base_ms: u32) -> Self {
        Self { max_attempts, base_ms, attempt: 0, charged: 0, headers_refreshed: false }
    }

    /// The number of the coming attempt, from 1, since the relay was last heard.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The relay accepted the headers, so a later 401 is a new expiry.
    pub fn accepted(&mut self) {
        self.headers_refreshed = false;
    }

    /// An event or a ping arrived.
    pub fn heard(&mut self) {
        *self = Self::new(self.max_attempts, self.base_ms);
    }

    /// The milliseconds to wait before the next attempt, or `None` to give up.
    pub fn after(&mut self, remedy: Remedy, online: bool, random: f64) -> Option<u32> {
        self.attempt = self.attempt.saturating_add(1);
        let refreshed =
            std::mem::replace(&mut self.headers_refreshed, remedy == Remedy::FreshHeaders);
        match remedy {
            Remedy::Wait(least_ms) => {
                self.charged = self.charged.saturating_add(online.into());
                let wait_ms = least_ms.max(backoff_ms(self.base_ms, self.attempt, random));
                (self.charged <= self.max_attempts).then_some(wait_ms)
            }
            Remedy::Reconnect => Some(0),
            Remedy::FreshHeaders => (!refreshed).then_some(0),
            Remedy::Nothing => None,
        }
    }
}
