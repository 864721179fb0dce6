//! Trying a turn again, while nobody has seen any of it.

use futures::{Stream, StreamExt, stream};

use crate::ModelEvent;

/// How often a turn is tried, unless the caller says otherwise.
pub const DEFAULT_MAX_ATTEMPTS: u32 = 3;

const FIRST_WAIT_MS: u32 = 500;
const MAX_BACKOFF_MS: u32 = 10_000;
/// An upstream that asks for a longer wait gets its error passed on, for the app to decide.
const MAX_ASKED_WAIT_MS: u32 = 60_000;

/// An event that may be a passing failure.
pub trait Transient {
    /// For a retryable error, the wait that the upstream asked for, or 0.
    fn retry_after_ms(&self) -> Option<u32>;
}

impl Transient for ModelEvent {
    fn retry_after_ms(&self) -> Option<u32> {
        let Self::Error { retryable: Some(true), retry_after_ms, .. } = self else { return None };
        Some(retry_after_ms.unwrap_or(0))
    }
}

/// The wait after `failures` failures in a row. It doubles from `base_ms` up to a cap, and
/// `random` (0 to 1) spreads it over its upper half, so that clients do not return in step.
pub fn backoff_ms(base_ms: u32, failures: u32, random: f64) -> u32 {
    let doubled = base_ms.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    (f64::from(doubled.min(MAX_BACKOFF_MS.max(base_ms))) * (1.0 + random) / 2.0) as u32
}

/// The events of the first `chat` that does not open with a retryable error, or of the last.
pub fn with_retry<S, Sleep>(
    max_attempts: u32,
    mut chat: impl FnMut() -> S,
    random: fn() -> f64,
    sleep_ms: fn(u32) -> Sleep,
) -> impl Stream<Item = S::Item>
where
    S: Stream<Item: Transient> + Unpin,
    Sleep: Future<Output = ()>,
{
    let settled = async move {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut events = chat();
            let first = events.next().await;
            match first.as_ref().and_then(Transient::retry_after_ms) {
                Some(asked @ ..=MAX_ASKED_WAIT_MS) if attempts < max_attempts => {
                    drop(events);
                    sleep_ms(asked.max(backoff_ms(FIRST_WAIT_MS, attempts, random()))).await;
                }
                _ => return stream::iter(first).chain(events),
            }
        }
    };
    stream::once(settled).flatten()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::executor::block_on;

    use super::*;

    thread_local!(static WAITS: RefCell<Vec<u32>> = RefCell::default());

    fn error(retryable: bool, retry_after_ms: Option<u32>) -> ModelEvent {
        let message = String::new();
        ModelEvent::Error {
            message,
            code: None,
            retryable: Some(retryable),
            retry_after_ms,
            status: None,
        }
    }

    fn text() -> ModelEvent {
        ModelEvent::Text { text: "hi".into() }
    }

    /// The events and the waits when successive attempts give `turns`.
    fn retried(turns: Vec<Vec<ModelEvent>>) -> (Vec<ModelEvent>, Vec<u32>) {
        let mut turns = turns.into_iter();
        let chat = || stream::iter(turns.next().unwrap());
        let sleep = |ms| async move { WAITS.with_borrow_mut(|waits| waits.push(ms)) };
        (block_on(with_retry(3, chat, || 1.0, sleep).collect()), WAITS.take())
    }

    #[test]
    fn the_upstreams_wait_is_honoured() {
        let turns = vec![vec![error(true, Some(12_500))], vec![text()]];
        assert_eq!(retried(turns), (vec![text()], vec![12_500]));
    }

    #[test]
    fn waits_double_until_the_last_error_is_passed_on() {
        let turn = vec![error(true, None)];
        assert_eq!(retried(vec![turn.clone(); 3]), (turn, vec![500, 1000]));
    }

    #[test]
    fn content_a_lasting_error_or_a_very_long_wait_is_not_retried() {
        let long_wait = vec![error(true, Some(3_600_000))];
        for turn in [vec![text(), error(true, None)], vec![error(false, None)], long_wait] {
            assert_eq!(retried(vec![turn.clone()]), (turn, vec![]));
        }
    }

    #[test]
    fn backoff_is_capped_and_spread() {
        assert_eq!([0.0, 1.0].map(|random| backoff_ms(300, u32::MAX, random)), [5000, 10_000]);
    }
}
