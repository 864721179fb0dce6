//! One streaming POST to an upstream.

use std::time::Duration;

use futures::{Stream, StreamExt, TryFutureExt};
use serde_json::Value;

use crate::Config;
use crate::decode::{MAX_ERROR_BYTES, Protocol, Steps, decode};
use crate::fault::{Fault, milliseconds};
use crate::json::json_or_text;
use crate::platform::{self, Response};

/// How long an upstream gets to end its body after its end marker.
const DRAIN_MS: u32 = 2000;

/// A connection that was closed while it lay in the pool fails within a round trip.
const STALE_WITHIN: Duration = Duration::from_secs(1);

/// A JSON POST.
pub struct Call {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Call {
    /// A call of `path` under the configured base URL, or else under `default_url`.
    pub fn new(config: &Config, default_url: &str, path: &str, body: &Value) -> Self {
        let base = config.base_url.as_deref().unwrap_or(default_url).trim();
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let query = if path.contains('?') { query.replacen('?', "&", 1) } else { query.into() };
        Self {
            url: format!("{}/{path}{query}", base.trim_end_matches('/')),
            headers: vec![("content-type", "application/json".into())],
            body: body.to_string(),
        }
    }

    /// Adds the header `name: {prefix}{key}`, unless there is no key.
    pub fn key(mut self, name: &'static str, prefix: &str, key: &str) -> Result<Self, Fault> {
        let key = key.trim();
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "`apiKey` holds a space or a character that no key has. Copy it again.";
            return Err(Fault::bad_request(message));
        }
        self.headers.extend((!key.is_empty()).then(|| (name, format!("{prefix}{key}"))));
        Ok(self)
    }
}

/// Makes `call`, and decodes its answer.
pub fn events(call: Result<Call, Fault>, protocol: impl Protocol + Send + 'static) -> Steps {
    let steps = open(call)
        .map_ok(|response| decode(response.body(), protocol, |rest| platform::spawn(drain(rest))));
    Box::pin(steps.try_flatten_stream())
}

/// A connection is used again only if its body was read to the end.
async fn drain(rest: impl Stream) {
    rest.take_until(platform::sleep(DRAIN_MS)).count().await;
}

/// A server may close a kept connection just as it is used again, as llama-server does after every
/// stream. No client says whether it reused one, so any that fails at once gets a second try.
async fn post(call: &Call) -> Result<Response, Fault> {
    let stale_until = platform::now() + STALE_WITHIN;
    match platform::post(call).await {
        Err(fault) if fault.retryable && platform::now() < stale_until => {
            platform::post(call).await
        }
        outcome => outcome,
    }
}

async fn open(call: Result<Call, Fault>) -> Result<Response, Fault> {
    let response = post(&call?).await?;
    if (200..300).contains(&response.status()) {
        return Ok(response);
    }
    let status = response.status();
    let wait = |name, unit_ms| milliseconds(&response.header(name)?, unit_ms);
    let retry_after_ms = wait("retry-after-ms", 1.0)
        .or_else(|| wait("retry-after", 1000.0))
        .or_else(|| ms_until(&response.header("retry-after")?));
    let should_retry = response.header("x-should-retry").and_then(|flag| flag.parse().ok());

    let body = json_or_text(&error_text(response).await);
    let mut fault = Fault::reported(Some(status), body.get("error").unwrap_or(&body));
    // Lack of credit passes only where the upstream names a wait.
    fault.retryable |= status == 402 && retry_after_ms.is_some();
    fault.retryable = should_retry.unwrap_or(fault.retryable);
    fault.retry_after_ms = retry_after_ms.or(fault.retry_after_ms);
    Err(fault)
}

fn ms_until(http_date: &str) -> Option<u32> {
    let wait = httpdate::parse_http_date(http_date).ok()?.duration_since(platform::now());
    Some(wait.unwrap_or_default().as_millis().try_into().unwrap_or(u32::MAX))
}

async fn error_text(response: Response) -> String {
    let mut body = Box::pin(response.body());
    let mut bytes = Vec::new();
    while bytes.len() < MAX_ERROR_BYTES
        && let Some(Ok(chunk)) = body.next().await
    {
        bytes.extend_from_slice(chunk.as_ref());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
