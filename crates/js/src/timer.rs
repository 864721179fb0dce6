use gloo_timers::future::TimeoutFuture;

/// Waits for `ms`. Zero sets no timer, which a hidden tab would delay.
pub async fn sleep(ms: u32) {
    if ms > 0 {
        // `setTimeout` fires at once for a delay past 31 bits.
        TimeoutFuture::new(ms.min(i32::MAX as u32)).await;
    }
}
