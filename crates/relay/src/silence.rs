use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::runtime::{Instant, sleep};

/// Notices a stretch of silence. Breaking the silence reads the clock and touches no timer.
pub struct Silence {
    period: Duration,
    since: Instant,
    timer: BoxFuture<'static, ()>,
}

impl Silence {
    pub fn new(period: Duration) -> Self {
        Self { period, since: Instant::now(), timer: sleep(period).boxed() }
    }

    pub fn reset(&mut self) {
        self.since = Instant::now();
    }

    /// Resolves once a whole period has passed since the last reset.
    pub async fn elapsed(&mut self) {
        loop {
            (&mut self.timer).await;
            let left = self.period.saturating_sub(self.since.elapsed());
            if left.is_zero() {
                return *self = Self::new(self.period);
            }
            self.timer = sleep(left).boxed();
        }
    }
}
