//! One request to the relay.

use gloo_net::http::{Request, Response};
use inbrowser_contract::Failure;
use inbrowser_js::{AbortOnDrop, describe, get};
use js_sys::{Date, Function, JSON, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Headers, RequestCache, RequestInit};

use crate::machine::{ReconnectReason, Setback};
use crate::options::Options;

/// A request that is safe to repeat.
pub struct Call<'a> {
    pub method: &'static str,
    pub url: &'a str,
    pub headers: &'a [(&'static str, &'a str)],
    pub body: Option<&'a str>,
}

/// A successful answer. Dropping it closes its connection.
pub struct Answer {
    pub response: Response,
    _connection: AbortOnDrop,
}

impl Answer {
    /// The body's JSON, or `undefined` if it is something else.
    pub async fn json(&self) -> Result<JsValue, Setback> {
        let text = self.response.text().await.map_err(|error| failed(&error.to_string()))?;
        Ok(JSON::parse(&text).unwrap_or_default())
    }

    async fn into_setback(self) -> Setback {
        let wait_ms = self.response.headers().get("retry-after").map(|wait| {
            let until_date = || (Date::parse(&wait) - Date::now()) as u32;
            wait.parse::<u32>()
                .map_or_else(|_| until_date(), |seconds| seconds.saturating_mul(1000))
        });
        let body = self.json().await.unwrap_or_default();
        let code = get(&body, "code").as_string().and_then(|code| code.parse().ok());
        let told =
            code.zip(get(&body, "error").as_string()).map(|(code, text)| Failure::new(code, text));
        Setback::status(self.response.status(), told, wait_ms.unwrap_or(0))
    }
}

pub async fn send(options: &Options, call: &Call<'_>) -> Result<Answer, Setback> {
    // A token refresh fails while the network is down, so this failure is retried like that one.
    let headers = match options.headers.dyn_ref::<Function>() {
        Some(ask) => settle(ask.call0(&JsValue::NULL), "`headers` threw ")
            .await
            .map_err(|unsent| Setback { refused: true, ..unsent })?,
        None => options.headers.clone(),
    };
    let connection = AbortOnDrop::default();
    let init = init(options, call, &headers, &connection).map_err(unsendable)?;
    let response = match &options.fetch_impl {
        Some(fetch) => {
            let response = settle(fetch.call2(&JsValue::NULL, &call.url.into(), &init), "").await?;
            if get(&response, "headers").is_undefined() {
                return Err(Failure::bad_request("Make `fetchImpl` return a `Response`.").into());
            }
            Response::from(response.unchecked_into::<web_sys::Response>())
        }
        None => {
            let request = web_sys::Request::new_with_str_and_init(call.url, &init);
            let request = Request::from(request.map_err(unsendable)?);
            request.send().await.map_err(|error| failed(&error.to_string()))?
        }
    };
    let answer = Answer { response, _connection: connection };
    if answer.response.ok() { Ok(answer) } else { Err(answer.into_setback().await) }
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
    Reflect::set(&init, &"credentials".into(), &options.credentials)?;
    Ok(init)
}

async fn settle(result: Result<JsValue, JsValue>, context: &str) -> Result<JsValue, Setback> {
    let promise = result.map_or_else(|error| Promise::reject(&error), |ok| Promise::resolve(&ok));
    JsFuture::from(promise).await.map_err(|error| failed(&[context, &describe(&error)].concat()))
}

fn failed(detail: &str) -> Setback {
    Setback::lost(ReconnectReason::ConnectFailed, detail)
}

fn unsendable(error: JsValue) -> Failure {
    Failure::bad_request(format!(
        "Fix `startUrl`, `headers` or `credentials`: {}.",
        describe(&error)
    ))
}
