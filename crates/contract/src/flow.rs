//! Two ways to tie the life of async work to something else.

use std::pin::pin;

use futures::future::{self, Either};
use futures::{Stream, StreamExt};

/// The result of `work`, or `None` if `limit` comes first. `work` is asked first.
pub async fn before<T>(limit: impl Future, work: impl Future<Output = T>) -> Option<T> {
    match future::select(pin!(work), pin!(limit)).await {
        Either::Left((result, _)) => Some(result),
        Either::Right(_) => None,
    }
}

/// `items`, which keeps `guard` until it is dropped itself.
pub fn holding<S: Stream, Guard>(guard: Guard, items: S) -> impl Stream<Item = S::Item> {
    items.inspect(move |_| {
        let _captured = &guard;
    })
}
