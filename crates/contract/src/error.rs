use serde::{Deserialize, Serialize};

/// Why a call failed. The set is closed; docs/errors.md says what to do about each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The caller's signal was aborted.
    Aborted,
    /// A message, option or field is not valid.
    BadRequest,
    /// The model or the runtime lacks a feature that the request needs.
    Unsupported,
    /// The stream ended before its `usage` or `error`.
    Incomplete,
    /// The package's WebAssembly could not be fetched or compiled.
    WasmUnavailable,
    /// The prompt leaves no room for an answer in the context window.
    ContextOverflow,
    /// The model is still loading, and the caller chose not to wait.
    NotReady,
    /// A model file could not be fetched.
    DownloadFailed,
    /// A model file is damaged, or is not what its name says.
    BadModel,
    /// The device has too little memory for the model or the chat.
    OutOfMemory,
    /// The engine's WebAssembly trapped.
    Crashed,
    /// The worker did not start, or died.
    WorkerFailed,
    /// The engine has been disposed.
    Disposed,
    /// The network or the server could not be reached.
    Unreachable,
    /// The answer took longer than its limit.
    Timeout,
    /// The server answered, but not in the expected protocol.
    BadResponse,
    /// The relay does not accept the caller.
    Unauthorized,
    /// The job, the model or the URL does not exist, or no longer does.
    NotFound,
    /// A rate limit, a quota or the credit is used up.
    RateLimited,
    /// The relay has fewer events than the reader has already seen.
    LogLost,
    /// The provider does not accept the key.
    BadApiKey,
    /// The provider or its model declined to answer.
    Refused,
    /// The provider reported a failure of its own.
    UpstreamFailed,
    /// The job was cancelled.
    Cancelled,
    /// The process that ran the job died.
    ProducerLost,
    /// The relay is shutting down.
    ShuttingDown,
    /// The relay's store is down or full.
    StoreFailed,
    /// The request or the answer is over a size limit.
    TooLarge,
    /// The `Idempotency-Key` was used with another body.
    Conflict,
    /// The relay does not serve the request's `Host`.
    Forbidden,
    /// The relay's `authorize` or key resolver failed.
    Internal,
}

impl std::str::FromStr for ErrorCode {
    type Err = serde::de::value::Error;

    fn from_str(code: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(code))
    }
}

/// A coded error, with a message that says what to do next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The kind of failure, for programs.
    pub code: ErrorCode,
    /// The cause and the remedy, for people.
    pub message: String,
}

impl Failure {
    /// A failure of kind `code`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// A mistake in what the caller sent.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::BadRequest, message)
    }

    /// The failure that ends a turn whose events just stopped.
    pub fn incomplete() -> Self {
        let message = "The answer stopped before its end. Send the request again.";
        Self::new(ErrorCode::Incomplete, message)
    }

    /// The failure that ends a turn whose signal was aborted.
    pub fn aborted() -> Self {
        Self::new(ErrorCode::Aborted, "The request was aborted. Send it again to get an answer.")
    }
}

/// `message` without `secret`, which upstreams quote in their errors. A placeholder such as `x` or
/// `none` is left alone, since hiding it would garble the message.
pub fn redact(message: String, secret: &str) -> String {
    const MIN_SECRET_BYTES: usize = 5;
    match secret.trim() {
        secret if secret.len() < MIN_SECRET_BYTES => message,
        secret => message.replace(secret, "[redacted]"),
    }
}
