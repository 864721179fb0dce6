//! What went wrong with a request, who said so, and what may be concluded from it.

use inbrowser_contract::{ErrorCode, Failure};
use serde::Serialize;
use tsify::Tsify;

/// The relay's message for a job that is gone. An app's own 404 may well have the same code.
pub const NO_SUCH_JOB: &str = "This job does not exist or has expired. Start a new one.";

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
    /// The lifecycle hook cut the connection, or a cancel needed it.
    Lifecycle,
}

/// What may cure a setback.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Backing off, for at least this many milliseconds.
    Wait(u32),
    /// Backing off, if a proxy or a portal has stepped in. Nothing, if the URL is wrong.
    Doubt,
    /// A new connection, at once.
    Reconnect,
    /// Asking for the headers again.
    FreshHeaders,
    Nothing,
}

/// A response that is not the one that was asked for.
#[derive(Default)]
pub struct Refusal {
    pub status: u16,
    /// The body's message, whoever wrote it.
    pub message: Option<String>,
    /// Its code, if the body has the form of the relay's errors.
    pub code: Option<ErrorCode>,
    pub retry_after_ms: u32,
    /// Whether it says that no retry will help.
    pub lasting: bool,
}

/// How a request or a connection went wrong.
#[derive(Debug)]
pub struct Setback {
    pub reason: ReconnectReason,
    pub remedy: Remedy,
    /// Whether the request is known to have had no effect.
    pub refused: bool,
    /// Whether `failure` is in the relay's own words.
    pub from_relay: bool,
    pub status: Option<u16>,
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
        Self {
            reason,
            remedy,
            refused: false,
            ..Failure::new(ErrorCode::Unreachable, message).into()
        }
    }

    /// Whether the relay has said, to a reader, that the job does not exist.
    pub fn job_is_gone(&self) -> bool {
        let said = (self.status, self.failure.code, self.failure.message.as_str());
        self.from_relay && said == (Some(404), ErrorCode::NotFound, NO_SUCH_JOB)
    }

    /// Whether the relay has said, to a start, that this request can never be a job.
    pub fn start_is_invalid(&self) -> bool {
        self.from_relay && matches!(self.status, Some(400 | 409 | 413 | 415))
    }
}

impl From<Refusal> for Setback {
    fn from(Refusal { status, message, code: told, retry_after_ms, lasting }: Refusal) -> Self {
        let wait = Remedy::Wait(retry_after_ms);
        let (remedy, code, advice) = match status {
            401 => (Remedy::FreshHeaders, ErrorCode::Unauthorized, "Sign in again"),
            402 => (Remedy::Nothing, ErrorCode::RateLimited, "Check the caller's credit"),
            403 => (Remedy::Nothing, ErrorCode::Unauthorized, "Check the caller's rights"),
            413 => (
                Remedy::Nothing,
                ErrorCode::TooLarge,
                "Raise the limit of its body parser or proxy",
            ),
            429 => (wait, ErrorCode::RateLimited, "Try again later"),
            408 | 500.. => (wait, ErrorCode::Unreachable, "Try again later"),
            ..=399 | 404 | 405 | 416 | 421 => {
                let advice =
                    "Check that `startUrl` is the relay's, and that all three routes are mounted";
                (Remedy::Doubt, ErrorCode::BadResponse, advice)
            }
            _ => (Remedy::Doubt, ErrorCode::BadRequest, "Fix the request"),
        };
        let told = told.filter(|_| status >= 400);
        let lasting = lasting || (remedy == Remedy::Doubt && told.is_some());
        let message = message.filter(|_| status >= 400);
        Self {
            reason: ReconnectReason::ConnectFailed,
            remedy: if lasting { Remedy::Nothing } else { remedy },
            // A proxy's 5xx may hide the relay's success, and a store that failed may have the job.
            refused: (400..500).contains(&status)
                || told.is_some_and(|code| code != ErrorCode::StoreFailed),
            from_relay: told.is_some(),
            status: Some(status),
            failure: Failure::new(
                told.unwrap_or(code),
                message.unwrap_or_else(|| format!("The server answered {status}. {advice}.")),
            ),
        }
    }
}

/// A failure that arose here, before anything was sent.
impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let (reason, remedy) = (ReconnectReason::ConnectFailed, Remedy::Nothing);
        Self { reason, remedy, refused: true, from_relay: false, status: None, failure }
    }
}
