//! Every status, header and error body that the relay sends.

use futures::stream::BoxStream;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use inbrowser_contract::{ErrorCode, Failure};
use serde_json::{Value, json};

use crate::{Id, store};

/// The body of one of the relay's responses.
pub enum Body {
    /// None.
    Empty,
    /// A JSON document.
    Json(String),
    /// Server-sent events. Write each piece at once, and drop the stream on a disconnect.
    Events(BoxStream<'static, String>),
}

pub type Reply = Response<Body>;

/// The 201. Its extensions hold the job's [`Id`].
pub fn created(id: Id) -> Reply {
    let mut reply = json(StatusCode::CREATED, &json!({ "jobId": id.to_string() }));
    reply.extensions_mut().insert(id);
    reply
}

pub fn no_content() -> Reply {
    reply(StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")], Body::Empty)
}

pub fn events(frames: BoxStream<'static, String>) -> Reply {
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache, no-transform"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    reply(StatusCode::OK, headers, Body::Events(frames))
}

fn json(status: StatusCode, value: &Value) -> Reply {
    let headers = [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")];
    let text = value.to_string();
    let length = text.len().into();
    let mut reply = reply(status, headers, Body::Json(text));
    // Without it, a proxy on HTTP/1.0 takes a body that a crash cut short for a whole one.
    reply.headers_mut().insert(CONTENT_LENGTH, length);
    reply
}

fn reply(
    status: StatusCode,
    headers: impl IntoIterator<Item = (HeaderName, &'static str)>,
    body: Body,
) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    let headers = headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
    reply.headers_mut().extend(headers);
    reply
}

/// A request that is answered with an error.
pub struct Refusal {
    status: StatusCode,
    failure: Failure,
}

impl Refusal {
    /// A refusal with the usual status for `code`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let status = match code {
            ErrorCode::BadRequest => StatusCode::BAD_REQUEST,
            ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorCode::Forbidden => StatusCode::FORBIDDEN,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::Timeout => StatusCode::REQUEST_TIMEOUT,
            ErrorCode::Conflict => StatusCode::CONFLICT,
            ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::LogLost => StatusCode::RANGE_NOT_SATISFIABLE,
            ErrorCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::StoreFailed => StatusCode::BAD_GATEWAY,
            ErrorCode::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, failure: Failure::new(code, message) }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::BadRequest, message)
    }

    /// Also what another caller's job looks like. A client gives a job up only on these words.
    pub fn no_such_job() -> Self {
        Self::new(ErrorCode::NotFound, "This job does not exist or has expired. Start a new one.")
    }

    pub fn store_failed() -> Self {
        Self::new(ErrorCode::StoreFailed, "The relay's store is failing. Try again shortly.")
    }

    pub fn shutting_down() -> Self {
        Self::new(ErrorCode::ShuttingDown, "The relay is shutting down. Try again shortly.")
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl From<Failure> for Refusal {
    fn from(Failure { code, message }: Failure) -> Self {
        Self::new(code, message)
    }
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Full => {
                Self::new(ErrorCode::RateLimited, "The relay's store is full. Try again later.")
            }
            store::Error::Failed(_) => Self::store_failed(),
        }
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, failure }: Refusal) -> Self {
        let mut reply = json(status, &json!({ "error": failure.message, "code": failure.code }));
        if matches!(failure.code, ErrorCode::RateLimited | ErrorCode::ShuttingDown) {
            reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        reply
    }
}
