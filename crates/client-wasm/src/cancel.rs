//! Stopping a job: one request, repeated until the relay confirms it.

use std::cell::Cell;
use std::rc::Rc;

use futures::channel::oneshot;
use inbrowser_contract::{backoff_ms, before};
use inbrowser_js::{get, promise, sleep, sleep_in_background, spawn};
use js_sys::{Math, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::event::to_error;
use crate::host::Lifecycle;
use crate::http::{Call, JSON_TYPE, KEY_HEADER, send};
use crate::machine::{ReconnectReason, Remedy, Setback};
use crate::options::{Options, notify};

/// A relay's default limit on a job's time.
const JOB_LIFE_MS: u32 = 3_600_000;
/// After each of these waits for an answer, the streams make way. Then the attempt is given up.
const PATIENCE_MS: [u32; 5] = [500, 1000, 2000, 4000, 4000];
/// A start that takes longer to name its job is cancelled by its key.
const ID_WAIT_MS: u32 = 1000;
/// In place of an id, this names the job of the request's `Idempotency-Key`.
const BY_KEY: &str = "by-key";

/// Stops the job that `job_id` resolves to, or else that of the start with `key`, which `reused` says
/// an earlier start may have had too. It rejects after the budget, and goes on trying regardless.
#[wasm_bindgen(unchecked_return_type = "Promise<void>")]
pub fn cancel(options: JsValue, job_id: Promise, key: Option<String>, reused: bool) -> Promise {
    promise(async move {
        let options = Options::read(&options).map_err(|failure| to_error(&failure.into()))?;
        let (budget, (report, reported)) = (sleep(options.start_timeout_ms), oneshot::channel());
        let last_refusal = Rc::new(Cell::new(None));
        let refusal = Rc::clone(&last_refusal);
        spawn(async move {
            let delivery = deliver(&options, job_id, key.as_deref(), reused, &refusal);
            if let Some(outcome) = before(sleep_in_background(JOB_LIFE_MS), delivery).await {
                let _ = report.send(outcome);
            }
        });
        let outcome = before(budget, reported).await.and_then(Result::ok).unwrap_or_else(|| {
            let silence = || Setback::lost(ReconnectReason::Idle, "no answer in time");
            let mut setback = last_refusal.take().unwrap_or_else(silence);
            let lead = "The cancel is not confirmed yet, and is being sent again. ";
            setback.failure.message.insert_str(0, lead);
            Err(setback)
        });
        outcome.map(|()| JsValue::UNDEFINED).map_err(|setback| to_error(&setback))
    })
}

async fn deliver(
    options: &Options,
    job_id: Promise,
    key: Option<&str>,
    reused: bool,
    last_refusal: &Cell<Option<Setback>>,
) -> Result<(), Setback> {
    // It cuts in when the page goes or the network returns: the request must then leave at once.
    let mut page = Lifecycle::install(&[&options.watch_page]);
    let mut urgent = false;
    let named = match key {
        Some(_) => {
            let leaving = async { urgent = before(sleep(ID_WAIT_MS), page.cut()).await.is_some() };
            before(leaving, JsFuture::from(job_id)).await
        }
        None => Some(JsFuture::from(job_id).await),
    };
    let (id, headers) = match (named, key) {
        (Some(Ok(id)), _) => (id.as_string().unwrap_or_default(), &[JSON_TYPE][..]),
        (Some(Err(error)), _) if !reused && get(&error, "unnamed").is_falsy() => return Ok(()),
        (_, key) => (BY_KEY.into(), &[JSON_TYPE, (KEY_HEADER, key.unwrap_or_default())][..]),
    };
    let url = &options.cancel_url(&id)?;
    let (mut failures, mut refreshed) = (0, false);
    loop {
        let call = Call { method: "DELETE", url, headers, body: None, urgent };
        let Some(outcome) =
            before(page.cut(), before(make_way(options), attempt(options, &call))).await
        else {
            urgent = true;
            continue;
        };
        failures += 1;
        let mut wait_ms = backoff_ms(options.reconnect_delay_ms.max(1), failures, Math::random());
        match outcome {
            Some(Ok(())) => return Ok(()),
            Some(Err(setback)) => {
                match setback.remedy {
                    Remedy::Wait(asked_ms) => wait_ms = wait_ms.max(asked_ms),
                    Remedy::FreshHeaders if !refreshed => (refreshed, wait_ms) = (true, 0),
                    _ if setback.from_relay || setback.status.is_none() => return Err(setback),
                    // Whatever a proxy or a portal says, the job still runs behind it.
                    _ => {}
                }
                last_refusal.set(Some(setback));
            }
            None => {}
        }
        urgent = before(page.cut(), sleep_in_background(wait_ms)).await.is_none();
    }
}

async fn attempt(options: &Options, call: &Call<'_>) -> Result<(), Setback> {
    let answer = send(options, call).await?;
    if answer.response.status() == 204 { Ok(()) } else { Err(answer.unexpected()) }
}

/// A browser has six connections to an HTTP/1.1 server, and streams may hold them all. Those that
/// are cut queue again behind the cancel, and lose nothing.
async fn make_way(options: &Options) {
    for wait_ms in PATIENCE_MS {
        sleep_in_background(wait_ms).await;
        notify(options.make_way.as_ref(), &JsValue::UNDEFINED);
    }
}
