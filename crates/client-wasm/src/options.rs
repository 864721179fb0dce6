//! The caller's arguments. They are read by hand: serde would make the module a quarter larger.

use inbrowser_contract::Failure;
use inbrowser_js::{describe, get};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use crate::machine::Retries;

/// `ResumableClientOptions`, which pkg/src/client-options.ts describes, with their defaults.
pub struct Options {
    pub start_url: String,
    stream_url: Option<Function>,
    cancel_url: Option<Function>,
    headers: Option<Function>,
    pub credentials: JsValue,
    pub start_timeout_ms: u32,
    pub idle_timeout_ms: u32,
    max_attempts: u32,
    pub reconnect_delay_ms: u32,
    pub on_reconnect: Option<Function>,
    pub on_consumer_abort: Option<Function>,
    pub fetch_impl: Option<Function>,
    pub install_lifecycle: Option<Function>,
    /// These three are in pkg/src/lifecycle.ts.
    pub watch_page: Option<Function>,
    pub make_way: Option<Function>,
    pub on_make_way: Option<Function>,
}

impl Options {
    pub fn read(options: &JsValue) -> Result<Self, Failure> {
        let function = |name| match get(options, name).dyn_into::<Function>() {
            Ok(function) => Ok(Some(function)),
            Err(other) if other.is_null_or_undefined() => Ok(None),
            Err(_) => Err(Failure::bad_request(format!("Set `{name}` to a function."))),
        };
        let number = |name, least, default| number(name, &get(options, name), least, default);
        let start_url = get(options, "startUrl").as_string().filter(|url| !url.is_empty());
        let no_url =
            || Failure::bad_request("Set `startUrl` to a string, such as '/api/inference/job'.");
        Ok(Self {
            start_url: start_url.ok_or_else(no_url)?,
            stream_url: function("streamUrl")?,
            cancel_url: function("cancelUrl")?,
            headers: function("headers")?,
            credentials: get(options, "credentials"),
            start_timeout_ms: number("startTimeoutMs", 1, 10_000)?,
            idle_timeout_ms: number("idleTimeoutMs", 1, 45_000)?,
            max_attempts: number("maxAttempts", 0, 300)?,
            reconnect_delay_ms: number("reconnectDelayMs", 0, 300)?,
            on_reconnect: function("onReconnect")?,
            on_consumer_abort: function("onConsumerAbort")?,
            fetch_impl: function("fetchImpl")?,
            install_lifecycle: function("installLifecycle")?,
            watch_page: function("watchPage")?,
            make_way: function("makeWay")?,
            on_make_way: function("onMakeWay")?,
        })
    }

    /// The caller's headers, or their promise. With `latest`, those of the request before will do.
    pub fn headers(&self, latest: bool) -> Result<JsValue, JsValue> {
        self.headers
            .as_ref()
            .map_or(Ok(JsValue::UNDEFINED), |ask| ask.call1(&JsValue::NULL, &latest.into()))
    }

    pub fn retries(&self) -> Retries {
        Retries::new(self.max_attempts, self.reconnect_delay_ms)
    }

    pub fn stream_url(&self, job_id: &str, from: u32) -> Result<String, Failure> {
        self.job_url(self.stream_url.as_ref(), job_id, Some(from))
    }

    pub fn cancel_url(&self, job_id: &str) -> Result<String, Failure> {
        self.job_url(self.cancel_url.as_ref(), job_id, None)
    }

    fn job_url(
        &self,
        custom: Option<&Function>,
        id: &str,
        from: Option<u32>,
    ) -> Result<String, Failure> {
        // No escape keeps these from changing a URL's path.
        if ["", ".", ".."].contains(&id) {
            return Err(Failure::bad_request("Pass the `jobId` that `stream` gave."));
        }
        if let Some(custom) = custom {
            let url = custom.call2(&JsValue::NULL, &id.into(), &from.into());
            let threw =
                |error| Failure::bad_request(format!("Fix the URL option: {}.", describe(&error)));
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

/// The argument `name`, which is optional and at least `least`. `Infinity` is the largest `u32`.
pub fn number(name: &str, value: &JsValue, least: u32, default: u32) -> Result<u32, Failure> {
    match value.as_f64() {
        Some(number) if number >= least.into() => Ok(number as u32),
        None if value.is_null_or_undefined() => Ok(default),
        _ => {
            Err(Failure::bad_request(format!("Set `{name}` to a number that is {least} or more.")))
        }
    }
}

/// Calls a callback if there is one. What it throws must not end an answer, so it is dropped.
pub fn notify(callback: Option<&Function>, argument: &JsValue) -> Option<JsValue> {
    callback?.call1(&JsValue::NULL, argument).ok()
}
