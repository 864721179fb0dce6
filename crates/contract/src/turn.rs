//! The one rule: a turn ends with exactly one terminal event, and nothing follows it.

use futures::{Stream, StreamExt, stream};

use crate::Failure;

/// An event of a stream that obeys the one rule.
pub trait TurnEvent: From<Failure> {
    /// Whether this is the `usage` or the `error` that ends a turn.
    fn is_terminal(&self) -> bool;
}

/// Holds `events` to the one rule.
///
/// The source is dropped with its first terminal event, so its work stops even if the reader
/// never asks again. A source that just stops ends with an `incomplete` error.
pub fn one_ending<E: TurnEvent>(events: impl Stream<Item = E>) -> impl Stream<Item = E> {
    stream::unfold(Some(Box::pin(events)), |source| async {
        let mut source = source?;
        let event = source.next().await.unwrap_or_else(|| Failure::incomplete().into());
        let rest = (!event.is_terminal()).then_some(source);
        Some((event, rest))
    })
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::{ErrorCode, ModelEvent};

    fn text() -> ModelEvent {
        ModelEvent::Text { text: "hi".into() }
    }

    fn ruled(events: Vec<ModelEvent>) -> Vec<ModelEvent> {
        block_on(one_ending(stream::iter(events)).collect())
    }

    #[test]
    fn nothing_follows_the_first_terminal_event() {
        let end = ModelEvent::from(Failure::aborted());
        assert_eq!(ruled(vec![text(), end.clone(), text(), end.clone()]), [text(), end]);
    }

    #[test]
    fn a_stream_that_just_stops_ends_incomplete() {
        let events = ruled(vec![text()]);
        assert!(matches!(
            events[..],
            [ModelEvent::Text { .. }, ModelEvent::Error { code: Some(ErrorCode::Incomplete), .. }]
        ));
    }
}
