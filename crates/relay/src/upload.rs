//! Reads the body of a start, within limits on its size, its shape and the time that it takes.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::StatusCode;
use http::request::Parts;
use inbrowser_contract::{ErrorCode, ModelRequest, Role};

use crate::budget::{Share, VALUE_BYTES};
use crate::reply::Refusal;
use crate::routes::header;
use crate::runtime::{Instant, sleep};
use crate::{Limits, NormalizedRequest};

/// An upload that is slower than this uses up its deadline, as one that is silent does.
const MIN_BYTES_A_SECOND: f64 = 4096.0;
/// One that takes longer than this keeps its memory only while no other body needs it.
const QUICK_UPLOAD: Duration = Duration::from_secs(5);
/// A body that states its length gets room this far ahead of its bytes. Each step copies it, and
/// growing WebAssembly's memory sets off a garbage collection, so the steps are few.
const GROWTH: usize = 32;

/// The request in `body`, which is charged to `share`.
pub async fn read<E>(
    head: &Parts,
    body: impl Stream<Item = Result<Bytes, E>>,
    limits: &Limits,
    share: &mut Share,
) -> Result<NormalizedRequest, Refusal> {
    // A page can post the other types across origins without asking.
    let media_type = header(head, "content-type").and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        let refusal = Refusal::bad("Send the body with `Content-Type: application/json`.");
        return Err(refusal.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    let declared = header(head, "content-length").and_then(|size| size.parse().ok());
    let declared = declared.unwrap_or(0);
    check_size(declared, limits)?;
    let json = receive(body, declared as usize, limits, share).await?;
    share.shrink_to(json.len());

    share.pace().await;
    let values = count_values(&json);
    check_values(values, limits)?;
    share.grow(values * VALUE_BYTES)?;
    share.pace().await;
    let request = NormalizedRequest::parse(&json)?;
    let nested: usize =
        nested_json(&request.request).map(|json| count_values(json.as_bytes())).sum();
    check_values(values + nested, limits)?;
    share.grow(nested * VALUE_BYTES)?;
    Ok(request)
}

async fn receive<E>(
    body: impl Stream<Item = Result<Bytes, E>>,
    declared: usize,
    limits: &Limits,
    share: &mut Share,
) -> Result<Vec<u8>, Refusal> {
    let (mut body, mut bytes) = (pin!(body), Vec::new());
    let patience = limits.stall_timeout_ms.0;
    let began = Instant::now();
    let mut deadline = began + patience;
    loop {
        let in_the_way = async {
            sleep(QUICK_UPLOAD.saturating_sub(began.elapsed())).await;
            share.wanted_back().await;
        };
        let chunk = tokio::select! {
            biased;
            chunk = body.next() => chunk,
            () = sleep(deadline.saturating_duration_since(Instant::now())) => return Err(too_slow()),
            () = in_the_way => return Err(too_slow()),
        };
        let Some(chunk) = chunk else { return Ok(bytes) };
        let chunk =
            chunk.map_err(|_| Refusal::bad("The body could not be read. Send it again."))?;
        let (before, after) = (bytes.len(), bytes.len() + chunk.len());
        check_size(after as u64, limits)?;
        if after > bytes.capacity() {
            let capacity = if after <= declared {
                after.saturating_mul(GROWTH).min(declared)
            } else {
                after.saturating_mul(2).min(limits.max_body_bytes as usize)
            };
            share.grow(capacity - bytes.capacity())?;
            share.pace().await;
            bytes.reserve_exact(capacity - before);
        }
        bytes.extend_from_slice(&chunk);
        share.pace_by(chunk.len()).await;
        let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_A_SECOND);
        deadline = (deadline + earned).min(Instant::now() + patience);
    }
}

fn too_slow() -> Refusal {
    Refusal::new(ErrorCode::Timeout, "The body came too slowly. Send it again.")
}

fn check_size(bytes: u64, limits: &Limits) -> Result<(), Refusal> {
    check(bytes, limits.max_body_bytes, "bytes")
}

fn check_values(values: usize, limits: &Limits) -> Result<(), Refusal> {
    check(values as u64, limits.max_body_values, "JSON values")
}

fn check(count: u64, limit: u32, unit: &str) -> Result<(), Refusal> {
    if count <= limit.into() {
        return Ok(());
    }
    let message = format!("The body is over the limit of {limit} {unit}. Send less.");
    Err(Refusal::new(ErrorCode::TooLarge, message))
}

/// The strings of a request that hold JSON of their own, which some providers parse.
fn nested_json(request: &ModelRequest) -> impl Iterator<Item = &str> {
    let results = request.messages.iter().filter(|message| message.role == Role::Tool);
    let results = results.map(|result| result.content());
    let calls = request.messages.iter().flat_map(|message| &message.tool_calls);
    let results = results.filter(|text| text.trim_start().starts_with(['[', '{']));
    results.chain(calls.filter_map(|call| call.signature.as_deref()))
}

/// The values inside `json`, found without building any. An empty list or object counts twice.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut quoted, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' | b',' if !quoted => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::Value;

    use super::*;

    fn text(random: &mut Rng) -> String {
        (0..random.u8(..6)).filter_map(|_| random.choice(['"', '\\', ',', '[', '{', 'é'])).collect()
    }

    /// A value, and how many it holds.
    fn value(random: &mut Rng, depth: u8) -> (Value, usize) {
        if depth == 0 || random.u8(..4) == 0 {
            return (text(random).into(), 0);
        }
        let (items, counts): (Vec<_>, Vec<_>) =
            (0..random.u8(1..4)).map(|_| value(random, depth - 1)).unzip();
        let count = items.len() + counts.iter().sum::<usize>();
        if random.bool() {
            return (items.into(), count);
        }
        let name = |(index, item)| (format!("{index}{}", text(random)), item);
        (items.into_iter().enumerate().map(name).collect(), count)
    }

    #[test]
    fn values_are_counted_whatever_the_strings_hold() {
        let mut random = Rng::with_seed(1);
        for _ in 0..500 {
            let (value, count) = value(&mut random, 4);
            assert_eq!(count_values(format!("{value:#}").as_bytes()), count, "{value}");
        }
    }
}
