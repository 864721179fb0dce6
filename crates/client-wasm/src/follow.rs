//! Reading a job to its end, over as many connections as that takes.

use std::pin::pin;

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt, future, stream};
use inbrowser_contract::{ErrorCode, Failure, TurnEvent, before, holding};
use inbrowser_js::{
    EventPull, aborted, check_signal, chunks, describe, sleep, spawn, to_error, to_failure, to_js,
};
use js_sys::{Function, Math, Promise};
use serde::Serialize;
use tsify::Tsify;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::AbortSignal;

use crate::event::Event;
use crate::host::online;
use crate::http::{Call, send};
use crate::machine::{Cursor, ReconnectReason, Retries, Setback, Step};
use crate::options::{Options, notify, number};

/// What `onReconnect` is told.
#[derive(Serialize, Tsify)]
pub struct ReconnectInfo {
    /// Counts from 1 since the last event or ping.
    attempt: u32,
    /// The events of the job so far, and so the offset to resume from.
    received: u32,
    /// What ended the last connection.
    reason: ReconnectReason,
}

/// The events of job `job_id` from event `from`. Reading runs ahead of the caller, so a slow
/// loop never looks like a dead connection. It stops with `signal`, or when the result is freed.
/// `on_over` is called once there is nothing more to read, here or by resuming.
#[wasm_bindgen]
pub fn follow(
    options: JsValue,
    job_id: Promise,
    from: JsValue,
    signal: Option<AbortSignal>,
    on_over: Function,
) -> Result<EventPull, JsValue> {
    let options = check_signal(&signal).and_then(|()| Options::read(&options));
    let options = options.map_err(|failure| to_error(&failure))?;
    let (events, received) = mpsc::unbounded();
    let (attached, freed) = oneshot::channel::<()>();
    let received = received.take_until(aborted(signal.clone()));
    spawn(async move {
        let detached = future::select(freed, aborted(signal).boxed_local());
        let reading = read_job(&options, job_id, from, &events, &on_over);
        match before(reading, detached).await {
            Some(_) => drop(notify(options.on_consumer_abort.as_ref(), &JsValue::UNDEFINED)),
            None => events.close_channel(),
        }
    });
    Ok(EventPull::new(holding(attached, received).map(|event: Event| event.0)))
}

async fn read_job(
    options: &Options,
    job_id: Promise,
    from: JsValue,
    events: &mpsc::UnboundedSender<Event>,
    on_over: &Function,
) {
    let outcome = async {
        let job_id = JsFuture::from(job_id).await;
        let job_id = job_id.map_err(|error| to_failure(&error, ErrorCode::BadRequest))?;
        let (job_id, from) = (job_id.as_string().unwrap_or_default(), number("from", &from, 0, 0)?);
        let (cursor, retries) = (Cursor::new(from), options.retries());
        Reader { options, job_id, from, cursor, retries, events }.run().await
    };
    let outcome = outcome.await;
    if outcome.as_ref().err().is_none_or(is_final) {
        notify(Some(on_over), &JsValue::UNDEFINED);
    }
    if let Err(failure) = outcome {
        let _ = events.unbounded_send(failure.into());
    }
}

/// Whether the job is gone, or can never begin. After any other failure to read it, it may be running.
fn is_final(failure: &Failure) -> bool {
    use ErrorCode::{BadRequest, Conflict, Incomplete, LogLost, NotFound, TooLarge};
    matches!(failure.code, NotFound | LogLost | Incomplete | BadRequest | TooLarge | Conflict)
}

struct Reader<'a> {
    options: &'a Options,
    job_id: String,
    from: u32,
    cursor: Cursor,
    retries: Retries,
    events: &'a mpsc::UnboundedSender<Event>,
}

impl Reader<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        let mut lifecycle = Lifecycle::install(self.options.install_lifecycle.as_ref());
        loop {
            let setback = match before(lifecycle.cut(), self.read_connection()).await {
                Some(Ok(())) => return Ok(()),
                Some(Err(setback)) => setback,
                None => Setback::lost(ReconnectReason::Lifecycle, "cut"),
            };
            let wait_ms = self.retries.after(setback.remedy, online(), Math::random());
            let wait_ms = wait_ms.ok_or(setback.failure)?;
            let (attempt, received) = (self.retries.attempt(), self.cursor.offset());
            let info = ReconnectInfo { attempt, received, reason: setback.reason };
            notify(self.options.on_reconnect.as_ref(), &to_js(&info));
            before(lifecycle.cut(), sleep(wait_ms)).await;
            self.cursor.reconnect();
        }
    }

    /// Reads one connection. `Ok` means that the job is over.
    async fn read_connection(&mut self) -> Result<(), Setback> {
        let silence = || sleep(self.options.idle_timeout_ms);
        let idle = || Setback::lost(ReconnectReason::Idle, "the connection went silent");

        let url = &self.options.stream_url(&self.job_id, self.cursor.offset())?;
        let headers = &[("accept", "text/event-stream")];
        let call = Call { method: "GET", url, headers, body: None };
        let answer = before(silence(), send(self.options, &call)).await.ok_or_else(idle)??;
        let content_type = answer.response.headers().get("content-type").unwrap_or_default();
        if !content_type.starts_with("text/event-stream") {
            return Err(Setback::status(answer.response.status(), None, 0));
        }
        self.retries.accepted();

        let mut body = pin!(stream::iter(answer.response.body()).flat_map(chunks));
        while let Some(read) = before(silence(), body.next()).await.ok_or_else(idle)? {
            let broke = |error| Setback::lost(ReconnectReason::ReadError, &describe(&error));
            for step in self.cursor.read(&read.map_err(broke)?)? {
                match step {
                    Step::Ping => {}
                    Step::Event(json) => {
                        if deliver(self.events, &json) {
                            return Ok(());
                        }
                    }
                    Step::Gap => return Err(broke("events were skipped".into())),
                    // Whoever resumes at the very end has had the terminal event before.
                    Step::Done if self.cursor.offset() == self.from => return Ok(()),
                    Step::Done => return Err(Failure::incomplete().into()),
                }
                self.retries.heard();
            }
        }
        Err(Setback::lost(ReconnectReason::StreamEndedNoDone, "the stream closed early"))
    }
}

/// Passes an event on, and says whether it was the last.
fn deliver(events: &mpsc::UnboundedSender<Event>, json: &str) -> bool {
    Event::parse(json).is_some_and(|event| {
        let last = event.is_terminal();
        events.unbounded_send(event).is_err() || last
    })
}

/// The app's `installLifecycle`, for as long as one stream is read.
struct Lifecycle {
    cuts: mpsc::UnboundedReceiver<()>,
    cleanup: Option<Function>,
}

impl Lifecycle {
    fn install(install: Option<&Function>) -> Self {
        let (cut, cuts) = mpsc::unbounded();
        // JavaScript owns the function, so a call after the clean-up is harmless.
        let cut = Closure::<dyn Fn()>::new(move || drop(cut.unbounded_send(()))).into_js_value();
        Self { cuts, cleanup: notify(install, &cut).and_then(|cleanup| cleanup.dyn_into().ok()) }
    }

    /// Resolves at the next cut. Cuts that come together count as one.
    async fn cut(&mut self) {
        if self.cuts.next().await.is_none() {
            return future::pending().await;
        }
        while self.cuts.try_recv().is_ok() {}
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        notify(self.cleanup.as_ref(), &JsValue::UNDEFINED);
    }
}
