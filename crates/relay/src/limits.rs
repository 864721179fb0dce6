use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

/// What a relay refuses to exceed. Counts of jobs and readers are per instance.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify), serde(rename_all = "camelCase"))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The size of a request's body. Default: 8 MB.
    pub max_body_bytes: u32,
    /// The JSON values in a request's body, with those in its tool results. Default: 100,000.
    pub max_body_values: u32,
    /// All bodies together, each until its provider first answers. Default: 128 MB.
    pub body_memory_bytes: u32,
    /// Jobs running at once. Default: 10,000.
    pub max_running_jobs: u32,
    /// Jobs running at once for one authorized caller. Default: 64.
    pub max_jobs_per_owner: u32,
    /// Open streams of one job. Default: 64.
    pub max_readers_per_job: u32,
    /// The size of one job's events, as JSON. Default: 32 MB.
    pub max_log_bytes: u32,
    /// What a job holds back while the store fails. Default: 1 MB.
    pub max_buffer_bytes: u32,
    /// Caps every request's `maxOutputTokens`. Default: no cap.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub max_output_tokens: Option<NonZeroU32>,
    /// How long a job may run. Default: 1 hour.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub max_job_ms: Millis,
    /// How long a provider may go without an event. Default: 300 s.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub upstream_silence_ms: Millis,
    /// How long a finished job can be read. Default: 24 hours.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub retention_ms: Millis,
    /// How long a job outlives its process before it ends with `producer_lost`. Default: 10 s.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub lease_ms: Millis,
    /// The silence after which a stream gets a ping. Default: 15 s.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub ping_ms: Millis,
    /// How long an upload or a reader may stall, and in the binary a connection. Default: 30 s.
    #[cfg_attr(target_family = "wasm", tsify(type = "number"))]
    pub stall_timeout_ms: Millis,
    /// How long running jobs may go on once the relay is told to stop. Default: 7 s.
    pub shutdown_grace_ms: u32,
}

impl Default for Limits {
    fn default() -> Self {
        const SECOND: u64 = 1000;
        const HOUR: u64 = 3600 * SECOND;
        let millis = |ms| Millis(Duration::from_millis(ms));
        Self {
            max_body_bytes: 8 << 20,
            max_body_values: 100_000,
            body_memory_bytes: 128 << 20,
            max_running_jobs: 10_000,
            max_jobs_per_owner: 64,
            max_readers_per_job: 64,
            max_log_bytes: 32 << 20,
            max_buffer_bytes: 1 << 20,
            max_output_tokens: None,
            max_job_ms: millis(HOUR),
            upstream_silence_ms: millis(300 * SECOND),
            retention_ms: millis(24 * HOUR),
            lease_ms: millis(10 * SECOND),
            ping_ms: millis(15 * SECOND),
            stall_timeout_ms: millis(30 * SECOND),
            shutdown_grace_ms: 7000,
        }
    }
}

/// A time that is written as a positive number of milliseconds.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub struct Millis(pub Duration);

impl TryFrom<u64> for Millis {
    type Error = &'static str;

    fn try_from(ms: u64) -> Result<Self, Self::Error> {
        const CENTURY: u64 = 100 * 365 * 24 * 3600 * 1000;
        let time = (1..=CENTURY).contains(&ms).then(|| Self(Duration::from_millis(ms)));
        time.ok_or("expected a time in milliseconds, from 1 up to 100 years")
    }
}
