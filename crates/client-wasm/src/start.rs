//! Starting a job: one request, repeated within a time budget.

use futures::FutureExt;
use inbrowser_contract::{Failure, before};
use inbrowser_js::{get, promise, sleep, unless_aborted};
use js_sys::{Date, JSON, Math, Promise};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

use crate::event::{set, to_error};
use crate::host::online;
use crate::http::{Call, JSON_TYPE, KEY_HEADER, send};
use crate::machine::{ReconnectReason, Remedy, Setback};
use crate::options::Options;

/// Posts `body`, and resolves to the job's id. Once a job may exist, `signal` no longer stops it,
/// so that the caller can still learn which job to cancel.
///
/// The error has `over` if the request can never be a job, and `unnamed` if it may be one already.
#[wasm_bindgen(unchecked_return_type = "Promise<string>")]
pub fn start(options: JsValue, body: String, key: JsValue, signal: Option<AbortSignal>) -> Promise {
    promise(async move {
        let mut unnamed = false;
        post(&options, &body, &key, signal, &mut unnamed).await.map_err(|setback| {
            let error = to_error(&setback);
            set(&error, "over", setback.start_is_invalid() && !unnamed);
            set(&error, "unnamed", unnamed);
            error
        })
    })
}

async fn post(
    options: &JsValue,
    body: &str,
    key: &JsValue,
    mut signal: Option<AbortSignal>,
    unnamed: &mut bool,
) -> Result<JsValue, Setback> {
    let options = &Options::read(options)?;
    let key =
        key.as_string().ok_or_else(|| Failure::bad_request("Set `idempotencyKey` to a string."))?;
    let headers = &[JSON_TYPE, (KEY_HEADER, &key)];
    let call =
        Call { method: "POST", url: &options.start_url, headers, body: Some(body), urgent: false };
    let deadline = Date::now() + f64::from(options.start_timeout_ms);
    let left_ms = || (deadline - Date::now()) as u32;
    let (mut retries, mut wait_ms) = (options.retries(), 0);
    loop {
        unless_aborted(signal.clone(), sleep(wait_ms).map(Ok)).await?;
        let was_online = online();
        let mut setback =
            match before(sleep(left_ms().min(options.idle_timeout_ms)), attempt(options, &call))
                .await
            {
                Some(Ok(job_id)) => return Ok(job_id),
                Some(Err(setback)) => setback,
                None => Setback::lost(ReconnectReason::Idle, "no answer in time"),
            };
        *unnamed |= was_online && !setback.refused;
        signal = signal.filter(|_| !*unnamed);
        // With no job at stake, it is the app's own refusal or a wrong URL, and worth hearing at once.
        if setback.remedy == Remedy::Doubt && !*unnamed {
            setback.remedy = Remedy::Nothing;
        }
        let worth_it = online() || setback.remedy == Remedy::FreshHeaders;
        let wait = retries.after(setback.remedy, true, Math::random());
        wait_ms = wait.filter(|&ms| worth_it && ms < left_ms()).ok_or(setback)?;
    }
}

async fn attempt(options: &Options, call: &Call<'_>) -> Result<JsValue, Setback> {
    let answer = send(options, call).await?;
    let job_id = get(&JSON::parse(&answer.text().await?).unwrap_or_default(), "jobId");
    if job_id.is_string() { Ok(job_id) } else { Err(answer.unexpected()) }
}
