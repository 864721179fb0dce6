//! From a start request to a running job.

use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;
use http::StatusCode;
use http::request::Parts;
use inbrowser_contract::ErrorCode;
use tokio::sync::oneshot;

use crate::budget::Share;
use crate::job::Job;
use crate::relay::Shared;
use crate::reply::Refusal;
use crate::runtime::spawn;
use crate::slots::Slot;
use crate::store::{self, Claim, NewJob, Status};
use crate::{Id, Key, Level, NormalizedRequest, claim, follow, hosts, late, upload};

/// A request that has passed every check, with the key to use.
pub struct Admitted {
    pub request: NormalizedRequest,
    /// See [`JobHandle::is_guarded`](crate::JobHandle::is_guarded).
    pub guarded: bool,
    pub share: Share,
}

pub async fn start<E>(
    relay: &Arc<Shared>,
    owner: Option<String>,
    head: &Parts,
    body: impl Stream<Item = Result<Bytes, E>>,
) -> Result<Id, Refusal> {
    let (options, mut share) = (&relay.options, relay.budget.share());
    let mut request = upload::read(head, body, &options.limits, &mut share).await?;
    let Some(provider) = options.providers.get(&request.provider) else {
        let known = options.providers.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(Refusal::bad(format!("Fix `provider`: this relay knows only {known}.")));
    };
    let guarded = hosts::is_guarded(head, options, owner.as_deref());
    if !guarded && !provider.needs_callers_key() {
        return Err(hosts::refusal());
    }
    provider.admit(&request)?;
    share.pace().await;
    let claim = claim::of(head, owner.as_deref(), Some(&request))?;

    match &provider.key {
        Key::Fixed(key) => request.api_key = Some(usable_key(relay, &request, Some(key))?),
        Key::Server(source) => {
            share.pace().await;
            let key = source(&request, head).await;
            request.api_key = Some(usable_key(relay, &request, key.as_deref())?);
        }
        Key::Caller | Key::Optional | Key::Subscription => {}
    }
    if let Some(cap) = options.limits.max_output_tokens {
        let asked = &mut request.request.max_output_tokens;
        *asked = Some(asked.unwrap_or(u32::MAX).min(cap.get()));
    }

    let slot = match relay.slots.take(owner.as_deref(), &options.limits) {
        Ok(slot) if !relay.is_draining() => slot,
        refused => {
            // The repeat of a start that succeeded needs no room.
            let refusal = refused.err().unwrap_or_else(Refusal::shutting_down);
            let Some(Claim { key, .. }) = claim else { return Err(refusal) };
            let earlier = relay.observe(options.store.claimed(key).await).ok().flatten();
            return earlier.map_or(Err(refusal), |earlier| claim::repeated(claim, earlier));
        }
    };
    let (provider, model) = (request.provider.clone(), request.model.clone());
    let job = NewJob { id: claim::new_id(claim)?, provider, model, owner, claim };
    // In its own task: a caller who hangs up must not leave a job that is stored but never run.
    let (answer, answered) = oneshot::channel();
    spawn(create(Arc::clone(relay), job, slot, Admitted { request, guarded, share }, answer));
    answered.await.unwrap_or_else(|_| Err(Refusal::shutting_down()))
}

fn usable_key(
    relay: &Shared,
    request: &NormalizedRequest,
    key: Option<&str>,
) -> Result<String, Refusal> {
    key.map(str::trim).filter(|key| !key.is_empty()).map(Into::into).ok_or_else(|| {
        relay.log(Level::Error, "The key resolver threw or gave no key", None, &request.provider);
        Refusal::new(ErrorCode::Internal, "The relay could not get its key. See its log.")
    })
}

async fn create(
    relay: Arc<Shared>,
    job: NewJob,
    slot: Slot,
    admitted: Admitted,
    answer: oneshot::Sender<Result<Id, Refusal>>,
) {
    let (id, claim) = (job.id, job.claim);
    // Opened first, so that an early reader finds this feed and does not follow the job as foreign.
    let (feed, _) = relay.feeds.open(id, Status { owner: job.owner.clone(), len: 0, ended: false });
    let created = relay.options.store.create(job, relay.options.limits.lease_ms.0).await;
    let outcome = match relay.observe(created) {
        Ok(None) if relay.has_stopped() => Err(Refusal::shutting_down()),
        Ok(None) => {
            Job::launch(&relay, feed, slot, admitted);
            Ok(id)
        }
        Ok(Some(earlier)) => claim::repeated(claim, earlier),
        Err(full @ store::Error::Full) => Err(full.into()),
        Err(failed) => {
            let refusal = Refusal::from(failed).with_status(StatusCode::INTERNAL_SERVER_ERROR);
            let _ = answer.send(Err(refusal));
            // The write may land after all. A retry then finds this job, which only this task can run.
            if let Some(claim) = claim
                && late::is_wanted_and_stored(&relay, id, claim.key).await
            {
                Job::launch(&relay, feed, slot, admitted);
            } else {
                follow::start(&relay, &feed);
            }
            return;
        }
    };
    let _ = answer.send(outcome);
}
