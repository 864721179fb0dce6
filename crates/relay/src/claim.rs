//! What an `Idempotency-Key` stands for in the store, which never sees the key itself.

use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use inbrowser_contract::ErrorCode;
use sha2::{Digest, Sha256};

use crate::reply::Refusal;
use crate::store::{Claim, Claimed};
use crate::{Id, NormalizedRequest};

/// Without an owner the key alone finds the job, so it has to be as hard to guess as 128 bits.
const MIN_ANONYMOUS_KEY_CHARS: usize = 22;
const HASHED_AT_ONCE: usize = 16 << 10;

/// Stands for the body of a start that was cancelled before it arrived.
const ANY_BODY: Id = Id([0; 16]);

/// The claim of a request that has an `Idempotency-Key`. Without a `body`, it fits any.
pub fn of(
    head: &Parts,
    owner: Option<&str>,
    body: Option<&NormalizedRequest>,
) -> Result<Option<Claim>, Refusal> {
    let Some(key) = head.headers.get("idempotency-key") else { return Ok(None) };
    let shortest = if owner.is_some() { 1 } else { MIN_ANONYMOUS_KEY_CHARS };
    if key.len() < shortest {
        return Err(Refusal::bad("Fix `Idempotency-Key`: it is too short. Send a random UUID."));
    }
    // A header holds no LF, so no two pairs of key and owner give the same text.
    let name = Sha256::digest([key.as_bytes(), b"\n", owner.unwrap_or("").as_bytes()].concat());
    let body = body.map_or(ANY_BODY, |body| {
        let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes());
        let mac = mac.expect("an HMAC takes a key of any length");
        // V8 optimises a function only between its calls, and one cold call for 8 MB takes 250 ms.
        let mac = body.to_json().as_bytes().chunks(HASHED_AT_ONCE).fold(mac, Mac::chain_update);
        Id::from_digest(mac.finalize().into_bytes().into())
    });
    Ok(Some(Claim { key: Id::from_digest(name.into()), body }))
}

/// The job of an `earlier` start, if the one with `claim` repeats it.
pub fn repeated(claim: Option<Claim>, earlier: Claimed) -> Result<Id, Refusal> {
    let same = claim.is_some_and(|claim| [claim.body, ANY_BODY].contains(&earlier.body));
    let message = "This Idempotency-Key was used with another body. Send a new key.";
    same.then_some(earlier.job).ok_or_else(|| Refusal::new(ErrorCode::Conflict, message))
}

/// An id for a new job, in the shard of its claim.
pub fn new_id(claim: Option<Claim>) -> Result<Id, Refusal> {
    let id = Id::random().map_err(|error| {
        Refusal::new(ErrorCode::Internal, format!("The relay has no random numbers: {error}."))
    })?;
    Ok(claim.map_or(id, |claim| id.beside(claim.key)))
}
