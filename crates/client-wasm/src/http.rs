//! One request to the relay.

use inbrowser_contract::Failure;
use inbrowser_js::{AbortOnDrop, describe, get, retry_after_ms};
use js_sys::{JSON, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Headers, Request, RequestCache, RequestInit, Response};

use crate::event::set;
use crate::machine::{ReconnectReason, Refusal, Setback};
use crate::options::Options;

/// Also sent without a body: Astro refuses a `DELETE` that has no type.
pub const JSON_TYPE: (&str, &str) = ("content-type", "application/json");
pub const KEY_HEADER: &str = "idempotency-key";

/// A longer text is a document, and no message for a person.
const MAX_MESSAGE_BYTES: usize = 1000;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch)]
    fn fetch(request: &Request) -> Result<JsValue, JsValue>;
}

/// A request that is safe to repeat.
pub struct Call<'a> {
    pub method: &'static str,
    pub url: &'a str,
    pub headers: &'a [(&'static str, &'a str)],
    pub body: Option<&'a str>,
    /// The page may be gone before `headers` could answer, so their last answer serves.
    pub urgent: bool,
}

/// A successful answer. Dropping it closes its connection.
pub struct Answer {
    pub response: Response,
    _connection: AbortOnDrop,
}

impl Answer {
    pub fn header(&self, name: &str) -> String {
        self.response.headers().get(name).ok().flatten().unwrap_or_default()
    }

    pub async fn text(&self) -> Result<String, Setback> {
        Ok(settle(self.response.text().map(Into::into), "").await?.as_string().unwrap_or_default())
    }

    /// The setback of a success that is not the relay's, such as a portal's page.
    pub fn unexpected(&self) -> Setback {
        Refusal { status: self.response.status(), ..Refusal::default() }.into()
    }

    async fn into_refusal(self) -> Refusal {
        let text = self.text().await.unwrap_or_default();
        let body = JSON::parse(&text).unwrap_or_default();
        let error = get(&body, "error");
        let code = get(&body, "code").as_string().filter(|_| error.is_string());
        let plain = !body.is_object()
            && text.len() <= MAX_MESSAGE_BYTES
            && !text.as_bytes().contains(&b'<');
        let written = [get(&body, "message"), get(&error, "message"), error, body.clone()];
        Refusal {
            status: self.response.status(),
            message: written
                .iter()
                .find_map(JsValue::as_string)
                .or(plain.then_some(text))
                .filter(|it| !it.is_empty()),
            code: code.and_then(|code| code.parse().ok()),
            retry_after_ms: retry_after_ms(&self.header("retry-after")),
            lasting: get(&body, "retryable") == false || self.header("x-should-retry") == "false",
        }
    }
}

pub async fn send(options: &Options, call: &Call<'_>) -> Result<Answer, Setback> {
    // A token refresh fails while the network is down, so this failure is retried like that one.
    let headers = settle(options.headers(call.urgent), "`headers` threw ").await;
    let headers = headers.map_err(|unsent| Setback { refused: true, ..unsent })?;
    let connection = AbortOnDrop::default();
    // The browser's own message would quote the header or the URL, which may hold a token.
    let unsendable =
        |_| Failure::bad_request("Fix `startUrl`, `headers` or `credentials`: one is not valid.");
    let init = init(options, call, &headers, &connection).map_err(unsendable)?;
    let sent = match &options.fetch_impl {
        Some(fetch) => fetch.call2(&JsValue::NULL, &call.url.into(), &init),
        None => fetch(&Request::new_with_str_and_init(call.url, &init).map_err(unsendable)?),
    };
    let response = settle(sent, "").await?;
    if get(&response, "headers").is_undefined() {
        return Err(Failure::bad_request("Make `fetchImpl` return a `Response`.").into());
    }
    let answer = Answer { response: response.unchecked_into(), _connection: connection };
    if answer.response.ok() { Ok(answer) } else { Err(answer.into_refusal().await.into()) }
}

fn init(
    options: &Options,
    call: &Call<'_>,
    headers: &JsValue,
    connection: &AbortOnDrop,
) -> Result<RequestInit, JsValue> {
    let headers = Headers::new_with_headers(headers.unchecked_ref())?;
    call.headers.iter().try_for_each(|(name, value)| headers.set(name, value))?;
    let init = RequestInit::new();
    init.set_method(call.method);
    init.set_headers(&headers);
    init.set_body(&call.body.into());
    init.set_signal(Some(&connection.signal()));
    // Otherwise Chromium holds a second tab's stream back until the first has ended.
    init.set_cache(RequestCache::NoStore);
    set(&init, "credentials", &options.credentials);
    // A cancel must outlive its page.
    set(&init, "keepalive", call.method == "DELETE");
    Ok(init)
}

async fn settle(result: Result<JsValue, JsValue>, context: &str) -> Result<JsValue, Setback> {
    let promise = result.map_or_else(|error| Promise::reject(&error), |ok| Promise::resolve(&ok));
    JsFuture::from(promise).await.map_err(|error| {
        // Only a server's runtime tells that there never was a connection.
        let cause = get(&get(&error, "cause"), "code");
        let refused = cause == "ECONNREFUSED" || cause == "ENOTFOUND";
        let detail = [context, &describe(&error)].concat();
        Setback { refused, ..Setback::lost(ReconnectReason::ConnectFailed, &detail) }
    })
}
