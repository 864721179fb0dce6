//! Starting and cancelling: short requests, repeated within a time budget.

use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{get, sleep, to_error};
use js_sys::{Date, Math};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::host::{before, online, random_key};
use crate::http::{Call, send};
use crate::machine::{ReconnectReason, Remedy, Setback};
use crate::options::Options;

/// Posts `body`, and resolves to the job's id. Once it is sent, `signal` no longer stops it,
/// so that the caller can still learn which job to cancel.
#[wasm_bindgen]
pub async fn start(
    options: JsValue,
    body: String,
    signal: Option<AbortSignal>,
) -> Result<String, JsValue> {
    let started = async {
        if signal.is_some_and(|signal| signal.aborted()) {
            return Err(Failure::aborted());
        }
        let options = Options::read(&options)?;
        let key = random_key();
        let headers = &[("content-type", "application/json"), ("idempotency-key", &key)];
        let call = Call { method: "POST", url: &options.start_url, headers, body: Some(&body) };
        get(&persist(&options, &call).await?, "jobId").as_string().ok_or_else(|| {
            let message = "The answer has no `jobId`. Check that `startUrl` is the relay's.";
            Failure::new(ErrorCode::BadResponse, message)
        })
    };
    started.await.map_err(|failure| to_error(&failure))
}

/// Stops a job.
#[wasm_bindgen]
pub async fn cancel(options: JsValue, job_id: JsValue) -> Result<(), JsValue> {
    let cancelled = async {
        let options = Options::read(&options)?;
        let url = &options.cancel_url(&job_id.as_string().unwrap_or_default())?;
        persist(&options, &Call { method: "DELETE", url, headers: &[], body: None }).await
    };
    cancelled.await.map(drop).map_err(|failure| to_error(&failure))
}

/// Repeats `call` until it gives an answer, whose JSON is returned.
async fn persist(options: &Options, call: &Call<'_>) -> Result<JsValue, Failure> {
    let deadline = Date::now() + f64::from(options.start_timeout_ms);
    let left_ms = || (deadline - Date::now()) as u32;
    let mut retries = options.retries();
    loop {
        let attempt = async { send(options, call).await?.json().await };
        let setback = match before(sleep(left_ms().min(options.idle_timeout_ms)), attempt).await {
            Some(Ok(json)) => return Ok(json),
            Some(Err(setback)) => setback,
            None => Setback::lost(ReconnectReason::Idle, "no answer in time"),
        };
        let worth_it = online() || setback.remedy == Remedy::FreshHeaders;
        match retries.after(setback.remedy, true, Math::random()) {
            Some(wait_ms) if worth_it && wait_ms < left_ms() => sleep(wait_ms).await,
            _ => return Err(setback.failure),
        }
    }
}
