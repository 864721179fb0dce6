//! Starting and cancelling: short requests, repeated within a time budget.

use futures::{FutureExt, TryFutureExt};
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_js::{get, promise, sleep, to_error, unless_aborted};
use js_sys::{Date, Math, Promise};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::host::{online, random_key};
use crate::http::{Call, send};
use crate::machine::{ReconnectReason, Remedy, Setback};
use crate::options::Options;

/// Also sent without a body: Astro refuses a `DELETE` that has no type.
const JSON_TYPE: (&str, &str) = ("content-type", "application/json");

/// Posts `body`, and resolves to the job's id. Once a job may exist, `signal` no longer stops it,
/// so that the caller can still learn which job to cancel.
#[wasm_bindgen(unchecked_return_type = "Promise<string>")]
pub fn start(options: JsValue, body: String, key: JsValue, signal: Option<AbortSignal>) -> Promise {
    let started = async move {
        let options = Options::read(&options)?;
        let key = if key.is_null_or_undefined() { Some(random_key()) } else { key.as_string() };
        let key = key.ok_or_else(|| Failure::bad_request("Set `idempotencyKey` to a string."))?;
        let headers = &[JSON_TYPE, ("idempotency-key", &key)];
        let call = Call { method: "POST", url: &options.start_url, headers, body: Some(&body) };
        get(&persist(&options, &call, signal).await?, "jobId").as_string().ok_or_else(|| {
            let message = "The answer has no `jobId`. Check that `startUrl` is the relay's.";
            Failure::new(ErrorCode::BadResponse, message)
        })
    };
    promise(started.map_ok_or_else(|failure| Err(to_error(&failure)), |id| Ok(id.into())))
}

/// Stops a job.
#[wasm_bindgen(unchecked_return_type = "Promise<void>")]
pub fn cancel(options: JsValue, job_id: JsValue) -> Promise {
    let cancelled = async move {
        let options = Options::read(&options)?;
        let url = &options.cancel_url(&job_id.as_string().unwrap_or_default())?;
        let call = Call { method: "DELETE", url, headers: &[JSON_TYPE], body: None };
        persist(&options, &call, None).await
    };
    promise(cancelled.map_ok(|_| JsValue::UNDEFINED).map_err(|failure| to_error(&failure)))
}

/// Repeats `call` until it gives an answer, whose JSON is returned. `signal` stops it between
/// attempts, for as long as all of them were refused.
async fn persist(
    options: &Options,
    call: &Call<'_>,
    mut signal: Option<AbortSignal>,
) -> Result<JsValue, Failure> {
    let deadline = Date::now() + f64::from(options.start_timeout_ms);
    let left_ms = || (deadline - Date::now()) as u32;
    let mut retries = options.retries();
    let mut wait_ms = 0;
    loop {
        unless_aborted(signal.clone(), sleep(wait_ms).map(Ok)).await?;
        let attempt = async { send(options, call).await?.json().await };
        let setback = match before(sleep(left_ms().min(options.idle_timeout_ms)), attempt).await {
            Some(Ok(json)) => return Ok(json),
            Some(Err(setback)) => setback,
            None => Setback::lost(ReconnectReason::Idle, "no answer in time"),
        };
        signal = signal.filter(|_| setback.refused);
        let worth_it = online() || setback.remedy == Remedy::FreshHeaders;
        let wait = retries.after(setback.remedy, true, Math::random());
        wait_ms = wait.filter(|&ms| worth_it && ms < left_ms()).ok_or(setback.failure)?;
    }
}
