//! A job that this instance runs: it reads the provider's events into an outbox for `commit`.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::future::{AbortHandle, Abortable};
use futures::{FutureExt, Stream, StreamExt};
use inbrowser_contract::{ErrorCode, Failure, ModelEvent, TurnEvent, before, one_ending};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, oneshot, watch};

use crate::feed::Feed;
use crate::relay::Shared;
use crate::runtime::{AsyncContext, sleep, sleep_in_background, spawn};
use crate::silence::Silence;
use crate::slots::Slot;
use crate::start::Admitted;
use crate::store::{Append, FinalState, PAGE_BYTES};
use crate::{JobHandle, Level, Lines, commit};

pub struct Job {
    pub feed: Arc<Feed>,
    /// That of the request that started it.
    pub context: AsyncContext,
    outbox: Mutex<Outbox>,
    /// Tells a producer that waits for the store to look again.
    pub room: Notify,
    producer: AbortHandle,
    retired: SetOnce<()>,
}

/// Events that the store has not been offered yet.
#[derive(Default)]
struct Outbox {
    lines: Lines,
    /// Set by the first terminal event. Nothing is added after it.
    end: Option<FinalState>,
}

impl Job {
    /// Calls the provider for a job that the store has just created.
    pub fn launch(relay: &Arc<Shared>, feed: Arc<Feed>, slot: Slot, admitted: Admitted) {
        let id = feed.id;
        relay.log(Level::Info, "Job started", Some(id), &admitted.request.provider);
        relay.metrics.started.add(1);
        let (producer, registration) = AbortHandle::new_pair();
        let (outbox, room, retired) = Default::default();
        let context = AsyncContext::current();
        let job = Arc::new(Self { feed, context, outbox, room, producer, retired });
        relay.jobs.lock().insert(id, (Arc::clone(&job), slot));
        let (unfinished, _) = watch::channel(());
        relay.unfinished.lock().insert(id, unfinished);

        let relay = Arc::clone(relay);
        spawn(async move {
            let (held, released) = oneshot::channel();
            let _ = Abortable::new(job.produce(&relay, admitted, held), registration).await;
            before(sleep_in_background(relay.longest_stop()), released).await;
            job.retired().await;
            relay.unfinished.lock().remove(&id);
        });
    }

    async fn produce(
        self: &Arc<Self>,
        relay: &Arc<Shared>,
        admitted: Admitted,
        held: oneshot::Sender<()>,
    ) {
        let Admitted { request, guarded, share } = admitted;
        let key = request.api_key.clone().unwrap_or_default();
        let id = self.feed.id;
        let handle =
            JobHandle { relay: Arc::clone(relay), id, key: key.clone(), guarded, _held: held };
        let call = async {
            share.pace().await;
            let events = (relay.options.providers[&request.provider].call)(request, handle);
            // By its first event, a provider has sent the request on.
            let mut share = Some(share);
            self.pump(relay, one_ending(events).inspect(|_| share = None)).await
        };
        let mut last = tokio::select! {
            biased;
            () = sleep(relay.options.limits.max_job_ms.0) => {
                let message = "The job ran past the relay's time limit. Ask for a shorter answer.";
                Failure::new(ErrorCode::Timeout, message).into()
            }
            last = AssertUnwindSafe(call).catch_unwind() => last.unwrap_or_else(|_| {
                let message = "The provider crashed. Send the request again.";
                Failure::new(ErrorCode::UpstreamFailed, message).into()
            }),
        };
        if let ModelEvent::Error { message, .. } = &mut last {
            *message = relay.redact(std::mem::take(message), &key);
        }
        self.end(relay, &last);
    }

    /// Moves events into the outbox, and returns the one that ends the job.
    async fn pump(
        self: &Arc<Self>,
        relay: &Arc<Shared>,
        events: impl Stream<Item = ModelEvent>,
    ) -> ModelEvent {
        let limits = &relay.options.limits;
        let fail = |code, message: &str| Failure::new(code, message).into();
        let mut events = pin!(events);
        let mut silence = Silence::new(limits.upstream_silence_ms.0);
        let mut room_in_log = limits.max_log_bytes as usize;
        loop {
            let event = tokio::select! {
                biased;
                Some(event) = events.next() => event,
                () = silence.elapsed() => {
                    return fail(ErrorCode::Timeout, "The provider went silent. Try again.");
                }
            };
            let line = Lines::from(&event);
            let Some(room) = room_in_log.checked_sub(line.text().len()) else {
                let message = "The answer outgrew the relay's log limit. Ask for a shorter one.";
                return fail(ErrorCode::TooLarge, message);
            };
            if event.is_terminal() {
                return event;
            }
            room_in_log = room;

            // A working store sets the pace. While it fails, the outbox grows up to its limit.
            let mut unsent = self.add(relay, line, None);
            while unsent >= PAGE_BYTES && !relay.commits.failing() {
                self.room.notified().await;
                unsent = self.outbox.lock().lines.text().len();
            }
            if unsent > limits.max_buffer_bytes as usize && relay.commits.failing() {
                let message = "The relay's store failed for too long. Send the request again.";
                return fail(ErrorCode::StoreFailed, message);
            }
            silence.reset();
        }
    }

    /// Closes the upstream call and ends the log with `event`, unless something else was first.
    pub fn end(self: &Arc<Self>, relay: &Arc<Shared>, event: &ModelEvent) {
        self.add(relay, event.into(), Some(FinalState::after(event)));
        self.producer.abort();
    }

    /// Returns the size of the outbox.
    fn add(self: &Arc<Self>, relay: &Arc<Shared>, line: Lines, end: Option<FinalState>) -> usize {
        let mut outbox = self.outbox.lock();
        if outbox.end.is_some() {
            return 0;
        }
        outbox.end = end;
        if outbox.lines.count() == 0 {
            outbox.lines = line;
            commit::schedule(relay, Arc::clone(self));
        } else {
            outbox.lines.extend(&line);
        }
        outbox.lines.text().len()
    }

    /// Empties the outbox into a write that follows what is already stored.
    pub fn take(&self) -> Append {
        let mut outbox = self.outbox.lock();
        let lines = std::mem::take(&mut outbox.lines);
        if lines.text().len() >= PAGE_BYTES {
            self.room.notify_one();
        }
        Append { job: self.feed.id, at: Some(self.feed.len()), lines, end: outbox.end }
    }

    /// Closes the upstream call and gives up the job's slot. Only the first call returns true.
    pub fn retire(&self, relay: &Shared) -> bool {
        self.producer.abort();
        relay.jobs.lock().remove(&self.feed.id);
        self.retired.set(()).is_ok()
    }

    pub async fn retired(&self) {
        self.retired.wait().await;
    }
}
