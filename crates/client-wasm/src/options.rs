use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, from_js};
use js_sys::Function;
use serde::Deserialize;
use serde_wasm_bindgen::preserve;
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use crate::machine::Retries;

/// Where the relay is, and how hard to try.
#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ResumableClientOptions {
    /// Where jobs are posted, such as `/api/inference/job`.
    pub start_url: String,
    /// Where a job is read. Default: `<startUrl>/<jobId>/stream?from=<from>`.
    #[serde(default, with = "preserve")]
    #[tsify(type = "(jobId: string, from: number) => string")]
    stream_url: JsValue,
    /// Where a job is deleted. Default: `<startUrl>/<jobId>`.
    #[serde(default, with = "preserve")]
    #[tsify(type = "(jobId: string) => string")]
    cancel_url: JsValue,
    /// Extra headers. A function is asked before every request.
    #[serde(default, with = "preserve")]
    #[tsify(type = "Record<string, string> | Headers | \
        (() => Record<string, string> | Headers | Promise<Record<string, string> | Headers>)")]
    pub headers: JsValue,
    /// As in `fetch`.
    #[serde(default, with = "preserve")]
    #[tsify(type = "'omit' | 'same-origin' | 'include'")]
    pub credentials: JsValue,
    /// The budget for starting or cancelling a job, retries included. Default: 10000.
    #[tsify(optional)]
    start_timeout_ms: Option<f64>,
    /// Failed reconnects in a row before giving up. Time offline does not count. Default: 300.
    #[tsify(optional)]
    max_attempts: Option<f64>,
    /// The base of the capped, jittered back-off. Default: 300.
    #[tsify(optional)]
    reconnect_delay_ms: Option<f64>,
    /// No byte for this long means that the connection is dead. Default: 45000.
    #[tsify(optional)]
    idle_timeout_ms: Option<f64>,
    /// Called before each reconnect.
    #[serde(default, with = "preserve")]
    #[tsify(type = "(info: ReconnectInfo) => void")]
    pub on_reconnect: JsValue,
    /// Called when an abort or a `break` detaches a reader from an unfinished stream.
    #[serde(default, with = "preserve")]
    #[tsify(type = "() => void")]
    pub on_consumer_abort: JsValue,
    /// Replaces `fetch`.
    #[serde(default, with = "preserve")]
    #[tsify(type = "(url: string, init: RequestInit) => Promise<Response>")]
    pub fetch_impl: JsValue,
    /// Sets up cuts of a stream's connection, and returns their clean-up.
    /// Default: `installBrowserLifecycle()`.
    #[serde(default, with = "preserve")]
    #[tsify(type = "(abortCurrentConnection: () => void) => () => void")]
    pub install_lifecycle: JsValue,
}

impl ResumableClientOptions {
    pub fn read(options: JsValue) -> Result<Self, Failure> {
        let options: Self = from_js("options", options)?;
        let numbers = [
            ("startTimeoutMs", options.start_timeout_ms, 1_u8),
            ("idleTimeoutMs", options.idle_timeout_ms, 1),
            ("maxAttempts", options.max_attempts, 0),
            ("reconnectDelayMs", options.reconnect_delay_ms, 0),
        ];
        for (name, value, least) in numbers {
            if value.is_some_and(|value| value.is_nan() || value < least.into()) {
                return Err(bad_request(format!("Set `options.{name}` to {least} or more.")));
            }
        }
        Ok(options)
    }

    pub fn start_timeout_ms(&self) -> u32 {
        self.start_timeout_ms.map_or(10_000, |ms| ms as u32)
    }

    pub fn idle_timeout_ms(&self) -> u32 {
        self.idle_timeout_ms.map_or(45_000, |ms| ms as u32)
    }

    pub fn retries(&self) -> Retries {
        let [attempts, delay_ms] =
            [self.max_attempts, self.reconnect_delay_ms].map(|n| n.map_or(300, |n| n as u32));
        Retries::new(attempts, delay_ms)
    }

    pub fn stream_url(&self, job_id: &str, from: u32) -> Result<String, Failure> {
        self.job_url(&self.stream_url, job_id, Some(from))
    }

    pub fn cancel_url(&self, job_id: &str) -> Result<String, Failure> {
        self.job_url(&self.cancel_url, job_id, None)
    }

    fn job_url(&self, custom: &JsValue, id: &str, from: Option<u32>) -> Result<String, Failure> {
        // No escape keeps these from changing a URL's path.
        if ["", ".", ".."].contains(&id) {
            return Err(bad_request("Pass the `jobId` that `stream` gave.".into()));
        }
        if let Some(custom) = custom.dyn_ref::<Function>() {
            let url = custom.call2(&JsValue::NULL, &id.into(), &from.into());
            let threw = |error| bad_request(format!("Fix the URL option: {}.", describe(&error)));
            return url.map(|url| describe(&url)).map_err(threw);
        }
        let (base, query) = self.start_url.split_once('?').unwrap_or((&self.start_url, ""));
        let id = String::from(js_sys::encode_uri_component(id));
        let job = format!("{}/{id}", base.trim_end_matches('/'));
        Ok(match (from, query) {
            (None, "") => job,
            (None, query) => format!("{job}?{query}"),
            (Some(from), "") => format!("{job}/stream?from={from}"),
            (Some(from), query) => format!("{job}/stream?from={from}&{query}"),
        })
    }
}

pub fn bad_request(message: String) -> Failure {
    Failure::new(ErrorCode::BadRequest, message)
}

/// Calls a callback if there is one. What it throws must not end an answer, so it is dropped.
pub fn notify(callback: &JsValue, argument: &JsValue) -> JsValue {
    let result = callback.dyn_ref::<Function>().map(|call| call.call1(&JsValue::NULL, argument));
    result.and_then(Result::ok).unwrap_or_default()
}
