//! Why a load ends early.

use inbrowser_contract::{ErrorCode, Failure};

/// Why a load ended early.
pub enum Stop {
    /// No wait would mend it.
    Failed(Failure),
    /// The network or the server was down for longer than the download waits.
    GaveUp(Failure),
    /// This file is no longer the one whose start was read.
    Changed(String),
}

impl Stop {
    /// The code of its [`Failure`].
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Failed(failure) | Self::GaveUp(failure) => failure.code,
            Self::Changed(_) => ErrorCode::BadModel,
        }
    }

    /// Whether another load may succeed with nothing changed.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::GaveUp(_))
            || matches!(self.code(), ErrorCode::WasmUnavailable | ErrorCode::Crashed)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        let code = stop.code();
        match stop {
            Stop::Failed(failure) | Stop::GaveUp(failure) => failure,
            Stop::Changed(file) => Self::new(
                code,
                format!("{file} changed on the server during its download. Load again."),
            ),
        }
    }
}

pub fn download_failed(url: &str, cause: &str, remedy: &str) -> Failure {
    Failure::new(ErrorCode::DownloadFailed, format!("Could not download {url}: {cause}. {remedy}."))
}
