//! The one place where upstream failures get their code, their remedy and their right to a retry.

use std::iter::once;

use inbrowser_contract::{ErrorCode, Failure, ModelEvent, redact};
use serde_json::Value;

use crate::json::{items, text};

const MAX_DETAIL_CHARS: usize = 600;

/// A failure, and whether waiting may cure it. It may quote a secret, so it is not `Debug`.
pub struct Fault {
    code: ErrorCode,
    cause: String,
    detail: String,
    remedy: &'static str,
    quoted: String,
    pub retryable: bool,
    pub retry_after_ms: Option<u32>,
}

impl Fault {
    /// A failure of kind `code`: what happened, the upstream's own words, and the code's remedy.
    pub fn new(code: ErrorCode, cause: &str, detail: &str) -> Self {
        let (remedy, retryable) = match code {
            ErrorCode::BadApiKey => ("Check the API key and what it may use.", false),
            ErrorCode::BadRequest => ("Fix the request or the provider's options.", false),
            ErrorCode::BadResponse => ("Check that `baseUrl` names this provider's API.", false),
            ErrorCode::ContextOverflow => (
                "Send fewer or shorter messages: `overflow: \"trim\"` trims only on the device.",
                false,
            ),
            ErrorCode::NotFound => ("Check `model` and `baseUrl`.", false),
            ErrorCode::RateLimited => ("Wait, or check the account's quota and credit.", true),
            ErrorCode::Refused => ("Change the prompt.", false),
            ErrorCode::Unreachable => ("Check the network and `baseUrl`.", true),
            _ => ("Send the request again.", true),
        };
        Self { detail: detail.into(), remedy, retryable, ..Failure::new(code, cause).into() }
    }

    /// A request that is refused before it is sent.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Failure::bad_request(message).into()
    }

    /// The base URL cannot be called.
    pub fn bad_url(detail: &str) -> Self {
        Self::new(ErrorCode::BadRequest, "`baseUrl` is not a usable http(s) URL", detail)
    }

    /// The connection could not be made, or broke.
    pub fn unreachable(detail: &str) -> Self {
        Self::new(ErrorCode::Unreachable, "The connection to the provider failed", detail)
    }

    /// The stream ended before its success marker.
    pub fn ended_early() -> Self {
        Self::new(ErrorCode::Incomplete, "The provider's answer stopped before its end", "")
    }

    /// The provider ended the turn for `reason`, which is a failure of its own.
    pub fn gave_up(reason: &str) -> Self {
        Self::new(ErrorCode::UpstreamFailed, "The provider gave up", reason)
    }

    /// The model's answer is unusable. It has been paid for, so only the caller may ask again.
    pub fn bad_answer(detail: &str) -> Self {
        let cause = "The model's answer is unusable";
        Self { retryable: false, ..Self::new(ErrorCode::UpstreamFailed, cause, detail) }
    }

    /// Adds what the upstream wrote outside its protocol, which often names the cause.
    pub fn quoting(self, said: &str) -> Self {
        Self { quoted: said.into(), ..self }
    }

    /// The model was stopped for `reason`, such as a content filter.
    pub fn refused(reason: &str) -> Self {
        Self::new(ErrorCode::Refused, "The provider withheld the answer", reason)
    }

    /// Reads an upstream's `error`, which is a string or an object. `status` is the response's,
    /// or `None` for an error inside a stream.
    pub fn reported(status: Option<u16>, error: &Value) -> Self {
        let detail = error.as_str().or(error["message"].as_str());
        let whole = error.to_string();
        let lowered = whole.to_lowercase();
        let mentions = |marks: &[&str]| marks.iter().any(|mark| lowered.contains(mark));
        let status = status.or_else(|| implied_status(error));
        let code = match status {
            _ if mentions(OVERFLOW_MARKS) => ErrorCode::ContextOverflow,
            _ if mentions(&["api_key_invalid"]) => ErrorCode::BadApiKey,
            Some(403) if mentions(&["flagged"]) => ErrorCode::Refused,
            Some(401 | 403) => ErrorCode::BadApiKey,
            Some(402 | 429) => ErrorCode::RateLimited,
            Some(404) => ErrorCode::NotFound,
            Some(408 | 409 | 500..) | None => ErrorCode::UpstreamFailed,
            Some(400..) => ErrorCode::BadRequest,
            Some(_) => ErrorCode::BadResponse,
        };
        let cause = match status {
            // A browser reports a redirect that it did not follow as status 0.
            Some(0 | 300..400) => "The provider redirected, and a key is never sent on".into(),
            Some(status) => format!("The provider answered {status}"),
            None => "The provider failed".into(),
        };
        let mut fault = Self::new(code, &cause, detail.unwrap_or(&whole))
            // OpenRouter keeps the words of its own upstream here.
            .quoting(text(&error["metadata"]["raw"]));
        fault.retryable &= status != Some(402) && !mentions(SPENT_MARKS);
        fault.retry_after_ms = items(&error["details"])
            .iter()
            .find_map(|entry| milliseconds(text(&entry["retryDelay"]).strip_suffix('s')?, 1000.0));
        fault
    }

    /// The event that reports this. Upstreams quote the key in their errors, so `secrets` are taken
    /// out, and before any cut that could split one.
    pub fn into_event(self, secrets: &[String]) -> ModelEvent {
        let Self { code, cause, detail, remedy, quoted, retryable, retry_after_ms } = self;
        let clean = |text| abridge(&secrets.iter().map(String::as_str).fold(text, redact));
        let [cause, detail, quoted] = [cause, detail, quoted].map(clean);
        let after =
            |lead, text: &str| if text.is_empty() { String::new() } else { [lead, text].concat() };
        let happened = cause + &after(": ", &detail);
        let (remedy, quoted) = (after(" ", remedy), after(" It wrote: ", &quoted));
        ModelEvent::Error {
            message: format!("{}.{remedy}{quoted}", happened.trim_end_matches('.')),
            code: Some(code),
            retryable: Some(retryable),
            retry_after_ms: retry_after_ms.filter(|_| retryable),
            status: None,
        }
    }
}

/// How the upstreams say that a prompt is too long.
const OVERFLOW_MARKS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "exceeds the context length",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "prompt is too long",
];

/// How they mark a 429 that no short wait will cure.
const SPENT_MARKS: &[&str] = &["insufficient_quota", "enforced_spend_limit_reached", "perday"];

/// The status that an error inside a stream stands for.
fn implied_status(error: &Value) -> Option<u16> {
    let code = error["code"].as_u64().or_else(|| text(&error["code"]).parse().ok());
    let status = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
    status.or(match text(&error["type"]) {
        "invalid_request_error" => Some(400),
        "authentication_error" => Some(401),
        "billing_error" => Some(402),
        "permission_error" => Some(403),
        "not_found_error" => Some(404),
        "rate_limit_error" | "insufficient_quota" => Some(429),
        _ => None,
    })
}

/// A decimal `amount` of units that each last `unit_ms`.
pub fn milliseconds(amount: &str, unit_ms: f64) -> Option<u32> {
    let amount: f64 = amount.trim().parse().ok()?;
    Some((amount * unit_ms).ceil() as u32)
}

/// The start of `text`, on one line.
fn abridge(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| once(' ').chain(word.chars()));
    words.skip(1).take(MAX_DETAIL_CHARS).collect()
}

impl From<Failure> for Fault {
    fn from(Failure { code, message }: Failure) -> Self {
        Self {
            code,
            cause: message,
            detail: String::new(),
            remedy: "",
            quoted: String::new(),
            retryable: false,
            retry_after_ms: None,
        }
    }
}
