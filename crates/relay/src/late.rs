//! Starts that the store did not answer, but may take all the same.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::relay::Shared;
use crate::runtime::{Instant, sleep};
use crate::{Id, lease};

/// A caller who has not tried again for this long has given up, and must not be billed.
const RETRY_WITHIN: Duration = Duration::from_secs(10);

/// When a start last failed, by its claim's key.
#[derive(Default)]
pub struct LateStarts(Mutex<HashMap<Id, Instant>>);

impl LateStarts {
    pub fn forget_abandoned(&self) {
        self.0.lock().retain(|_, failed| failed.elapsed() < RETRY_WITHIN);
    }

    fn is_wanted(&self, key: Id) -> bool {
        self.0.lock().get(&key).is_some_and(|failed| failed.elapsed() < RETRY_WITHIN)
    }
}

/// Whether the store turns out to have `job` running, while its caller is still retrying `key`.
pub async fn is_wanted_and_stored(relay: &Shared, job: Id, key: Id) -> bool {
    relay.late_starts.0.lock().insert(key, Instant::now());
    let is_wanted = || !relay.has_stopped() && relay.late_starts.is_wanted(key);
    while is_wanted() {
        let held = relay.options.store.renew(vec![job], relay.options.limits.lease_ms.0).await;
        match relay.observe(held) {
            Ok(held) => return held == [true] && is_wanted(),
            Err(_) => sleep(lease::RENEW).await,
        }
    }
    false
}
