//! One run of a local program as an upstream.

use std::future::ready;

use futures::{StreamExt, TryStreamExt, stream};
use inbrowser_contract::{ErrorCode, Failure};
use serde::Serialize;

use crate::decode::{Protocol, Steps, decode};
use crate::fault::Fault;
use crate::{Config, platform};

const DEFAULT_TIMEOUT_MS: u32 = 600_000;

/// A program to run with no shell, in an empty folder that is removed afterwards.
#[derive(Serialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
pub struct Invocation {
    /// A path, or a name on `PATH`.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// The only variables that it gets from this process.
    pub inherited: Vec<&'static str>,
    /// The variables that it gets on top.
    pub env: Vec<(&'static str, String)>,
    /// The content of `../system.txt`, seen from its folder.
    pub system: String,
    /// All of its input.
    pub stdin: String,
}

/// What a run gives: any `Stdout`, then one of the others.
pub enum Output {
    Stdout(Vec<u8>),
    /// `status` is `None` if a signal ended it.
    Exited {
        status: Option<i32>,
        stderr: String,
    },
    NotStarted(String),
}

/// Runs `invocation`, and decodes its output. Dropping the stream kills the program.
pub fn events(
    config: &Config,
    invocation: Result<Invocation, Fault>,
    protocol: impl Protocol + Send + 'static,
) -> Steps {
    let timeout_ms = config.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    let output = match invocation {
        Ok(invocation) => platform::run(config, invocation),
        Err(fault) => return Box::pin(stream::once(ready(Err(fault)))),
    };
    let message = format!("`claude` gave no full answer in {timeout_ms} ms. Raise `timeoutMs`.");
    let timed_out = Err(Failure::new(ErrorCode::Timeout, message).into());
    let reads = output
        .flat_map(|output| stream::iter(reads(output)))
        .take_until(platform::sleep(timeout_ms))
        .chain(stream::once(ready(timed_out)));
    Box::pin(decode(reads, protocol, drop).map_err(|mut fault| {
        // The program has been through its own retries.
        fault.retryable = false;
        fault
    }))
}

fn reads(output: Output) -> Vec<Result<Vec<u8>, Fault>> {
    match output {
        Output::Stdout(bytes) => vec![Ok(bytes)],
        // A result in an unfinished last line ends the turn before this error is seen.
        Output::Exited { status, stderr } => {
            let status = status.map_or("a signal".into(), |status| format!("status {status}"));
            let cause = format!("`claude` ended with {status} and no result");
            vec![Ok(b"\n".into()), Err(Fault::new(ErrorCode::UpstreamFailed, &cause, &stderr))]
        }
        Output::NotStarted(cause) => {
            let message =
                format!("Could not run `claude`: {cause}. Install it, or set `claudePath`.");
            vec![Err(Failure::new(ErrorCode::Unsupported, message).into())]
        }
    }
}
