use std::future::ready;
use std::pin::pin;

use futures::channel::{mpsc, oneshot};
use futures::{Stream, StreamExt, future, stream};
use inbrowser_contract::{Failure, TurnEvent, holding, one_ending};
use web_sys::AbortSignal;

use crate::{aborted, check_signal, spawn};

/// `events` as one turn under `signal`. Nothing runs before the first read. An abort drops
/// `events` even while nobody reads, and the turn then ends with `aborted`.
pub fn abortable_turn<E: TurnEvent + 'static>(
    events: impl Stream<Item = E> + 'static,
    signal: Option<AbortSignal>,
) -> impl Stream<Item = E> {
    let events = match check_signal(&signal) {
        Ok(()) => events.left_stream(),
        Err(failure) => stream::once(ready(failure.into())).right_stream(),
    };
    let started = async {
        let (sender, received) = mpsc::channel(0);
        let (reading, dropped) = oneshot::channel::<()>();
        let received = received.take_until(aborted(signal.clone()));
        spawn(async {
            let pump = pin!(one_ending(events).map(Ok).forward(sender));
            future::select(future::select(dropped, pin!(aborted(signal))), pump).await;
        });
        holding(reading, received)
    };
    let unless_ended = stream::once(ready(Failure::aborted().into()));
    one_ending(stream::once(started).flatten().chain(unless_ended))
}
