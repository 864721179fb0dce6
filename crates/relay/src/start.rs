//! From a start request to a running job.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt};
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use http::request::Parts;
use inbrowser_contract::ErrorCode;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use crate::job::Job;
use crate::relay::Shared;
use crate::reply::Refusal;
use crate::routes::header;
use crate::runtime::spawn;
use crate::store::{self, Claim, Claimed, NewJob, Status};
use crate::{Id, Key, Level, NormalizedRequest};

/// Without an owner the key alone finds the job, so it has to be as hard to guess as 128 bits.
const MIN_ANONYMOUS_KEY_CHARS: usize = 22;

pub async fn start<E>(
    relay: &Arc<Shared>,
    owner: Option<String>,
    head: &Parts,
    body: impl Stream<Item = Result<Bytes, E>>,
) -> Result<Id, Refusal> {
    let (providers, limits) = (&relay.options.providers, &relay.options.limits);
    let mut request = NormalizedRequest::parse(&read(head, body, limits.max_body_bytes).await?)?;
    let Some(provider) = providers.get(&request.provider) else {
        let known = providers.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(Refusal::bad(format!("Fix `provider`: this relay knows only {known}.")));
    };
    provider.admit(&request)?;
    let claim = claim(head, owner.as_deref(), &request)?;

    if let Key::Server(source) = &provider.key {
        let key = source(&request, head).await.map(|key| key.trim().to_owned());
        request.api_key = Some(key.filter(|key| !key.is_empty()).ok_or_else(|| {
            relay.log(
                Level::Error,
                "The key resolver threw or gave no key",
                None,
                &request.provider,
            );
            Refusal::new(ErrorCode::Internal, "The relay could not get its key. See its log.")
        })?);
    }
    if let Some(cap) = limits.max_output_tokens {
        let asked = &mut request.request.max_output_tokens;
        *asked = Some(asked.unwrap_or(u32::MAX).min(cap.get()));
    }

    // In its own task: a caller who hangs up must not leave a job that is stored but never run.
    let (answer, answered) = oneshot::channel();
    spawn(create(Arc::clone(relay), owner, claim, request).map(|id| drop(answer.send(id))));
    answered.await.unwrap_or_else(|_| Err(Refusal::shutting_down()))
}

async fn read<E>(
    head: &Parts,
    body: impl Stream<Item = Result<Bytes, E>>,
    limit: u32,
) -> Result<Vec<u8>, Refusal> {
    // A page can post the other types across origins without asking.
    let media_type = header(head, "content-type").and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        let refusal = Refusal::bad("Send the body with `Content-Type: application/json`.");
        return Err(refusal.with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    let fits = |size: u64| {
        let message = || format!("The body is over the limit of {limit} bytes. Send less.");
        if size <= limit.into() {
            Ok(())
        } else {
            Err(Refusal::new(ErrorCode::TooLarge, message()))
        }
    };
    fits(header(head, "content-length").and_then(|size| size.parse().ok()).unwrap_or(0))?;
    let (mut body, mut bytes) = (pin!(body), Vec::new());
    while let Some(chunk) = body.next().await {
        let chunk =
            chunk.map_err(|_| Refusal::bad("The body could not be read. Send it again."))?;
        fits((bytes.len() + chunk.len()) as u64)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn claim(
    head: &Parts,
    owner: Option<&str>,
    request: &NormalizedRequest,
) -> Result<Option<Claim>, Refusal> {
    let Some(key) = head.headers.get("idempotency-key") else { return Ok(None) };
    let shortest = if owner.is_some() { 1 } else { MIN_ANONYMOUS_KEY_CHARS };
    if key.len() < shortest {
        return Err(Refusal::bad("Fix `Idempotency-Key`: it is too short. Send a random UUID."));
    }
    // A header holds no LF, so no two pairs of key and owner give the same text.
    let name = Sha256::digest([key.as_bytes(), b"\n", owner.unwrap_or("").as_bytes()].concat());
    let body = Hmac::<Sha256>::new_from_slice(key.as_bytes())
        .expect("an HMAC takes a key of any length")
        .chain_update(request.to_json())
        .finalize()
        .into_bytes();
    Ok(Some(Claim { key: Id::from_digest(name.into()), body: Id::from_digest(body.into()) }))
}

async fn create(
    relay: Arc<Shared>,
    owner: Option<String>,
    claim: Option<Claim>,
    request: NormalizedRequest,
) -> Result<Id, Refusal> {
    let (store, limits) = (&relay.options.store, &relay.options.limits);
    let same_job = |earlier: Claimed| {
        let message = "This Idempotency-Key was used with another body. Send a new key.";
        let same = claim.is_some_and(|claim| claim.body == earlier.body);
        same.then_some(earlier.job).ok_or_else(|| Refusal::new(ErrorCode::Conflict, message))
    };
    let slot = match relay.slots.take(owner.as_deref(), limits) {
        Ok(slot) if !relay.is_draining() => slot,
        refused => {
            // The repeat of a start that succeeded needs no room.
            let refusal = refused.err().unwrap_or_else(Refusal::shutting_down);
            let Some(claim) = claim else { return Err(refusal) };
            let earlier = relay.observe(store.claimed(claim.key).await);
            return earlier.ok().flatten().map_or(Err(refusal), same_job);
        }
    };

    let id = Id::random().map_err(|error| {
        Refusal::new(ErrorCode::Internal, format!("The relay has no random numbers: {error}."))
    })?;
    let id = claim.map_or(id, |claim| id.beside(claim.key));
    // Opened first, so that an early reader finds this feed and does not follow the job as foreign.
    let (feed, _) = relay.feeds.open(id, Status { owner: owner.clone(), len: 0, ended: false });
    let (provider, model) = (request.provider.clone(), request.model.clone());
    let job = NewJob { id, provider, model, owner, claim };
    match relay.observe(store.create(job, limits.lease_ms.0).await) {
        Ok(None) if relay.has_stopped() => Err(Refusal::shutting_down()),
        Ok(None) => {
            Job::launch(&relay, feed, slot, request);
            Ok(id)
        }
        Ok(Some(earlier)) => same_job(earlier),
        Err(store::Error::Full) => {
            let message = "The relay's store is full of running jobs. Wait for one to end.";
            Err(Refusal::new(ErrorCode::RateLimited, message))
        }
        Err(store::Error::Failed(_)) => {
            feed.cut();
            Err(Refusal::store_failed().with_status(StatusCode::INTERNAL_SERVER_ERROR))
        }
    }
}
