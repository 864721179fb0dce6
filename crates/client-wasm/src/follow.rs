//! Reading a job to its end, over as many connections as that takes.

use std::pin::pin;

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt, future, stream};
use inbrowser_contract::{ErrorCode, Failure, TurnEvent, before, holding};
use inbrowser_js::{EventPull, aborted, check_signal, chunks, describe, get, sleep, spawn, to_js};
use js_sys::{Function, Math, Promise};
use serde::Serialize;
use tsify::Tsify;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::AbortSignal;

use crate::event::{Event, to_error};
use crate::host::{Lifecycle, online};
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
/// `on_over` is called when the relay has said that the job has ended, is gone or can never begin.
#[wasm_bindgen]
pub fn follow(
    options: JsValue,
    job_id: Promise,
    from: JsValue,
    signal: Option<AbortSignal>,
    on_over: Function,
) -> Result<EventPull, JsValue> {
    let options = check_signal(&signal).and_then(|()| Options::read(&options));
    let options = options.map_err(|failure| to_error(&failure.into()))?;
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
    let job_id = match JsFuture::from(job_id).await {
        Ok(job_id) => job_id.as_string().unwrap_or_default(),
        Err(error) => return end(events, on_over, get(&error, "over").is_truthy(), Some(error)),
    };
    let outcome = async {
        let from = number("from", &from, 0, 0)?;
        let (cursor, retries) = (Cursor::new(from), options.retries());
        Reader { options, job_id, from, cursor, retries, events }.run().await
    };
    match outcome.await {
        Ok(()) => end(events, on_over, true, None),
        Err(setback) => end(events, on_over, setback.job_is_gone(), Some(to_error(&setback))),
    }
}

fn end(
    events: &mpsc::UnboundedSender<Event>,
    on_over: &Function,
    over: bool,
    error: Option<JsValue>,
) {
    notify(over.then_some(on_over), &JsValue::UNDEFINED);
    if let Some(error) = error {
        let _ = events.unbounded_send(Event::failed(&error, ErrorCode::BadRequest));
    }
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
    async fn run(mut self) -> Result<(), Setback> {
        let mut lifecycle =
            Lifecycle::install(&[&self.options.install_lifecycle, &self.options.on_make_way]);
        loop {
            let setback = match before(lifecycle.cut(), self.read_connection()).await {
                Some(Ok(())) => return Ok(()),
                Some(Err(setback)) => setback,
                None => Setback::lost(ReconnectReason::Lifecycle, "cut"),
            };
            let wait_ms = self.retries.after(setback.remedy, online(), Math::random());
            let Some(wait_ms) = wait_ms else { return Err(setback) };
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
        let call = Call { method: "GET", url, headers, body: None, urgent: false };
        let answer = before(silence(), send(self.options, &call)).await.ok_or_else(idle)??;
        if !answer.header("content-type").starts_with("text/event-stream") {
            return Err(answer.unexpected());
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
                    Step::Done => {
                        let _ = self.events.unbounded_send(Failure::incomplete().into());
                        return Ok(());
                    }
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
