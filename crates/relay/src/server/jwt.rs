use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use futures::future;
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use sha2::Sha256;

use crate::Authorize;
use crate::routes::header;

/// Names callers by the `sub` of an HS256 token in `Authorization: Bearer`. It must have an `exp`.
pub struct Jwt {
    /// The signing secret.
    pub secret: String,
    /// If set, the token's `iss` must be this.
    pub issuer: Option<String>,
    /// If set, the token's `aud` must be or hold this.
    pub audience: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
    nbf: Option<f64>,
    iss: Option<String>,
    #[serde(default)]
    aud: Value,
}

impl Jwt {
    /// The hook for [`Options::authorize`](crate::Options::authorize).
    pub fn authorize(self) -> Authorize {
        Box::new(move |head| Box::pin(future::ok(self.caller(head))))
    }

    fn caller(&self, head: &Parts) -> Option<String> {
        let (scheme, token) = header(head, "authorization")?.split_once(' ')?;
        let (signed, signature) = token.trim().rsplit_once('.')?;
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()).ok()?.chain_update(signed);
        mac.verify_slice(&BASE64.decode(signature).ok()?).ok()?;

        let (header, claims) = signed.split_once('.')?;
        let (header, claims): (Header, Claims) = (decode(header)?, decode(claims)?);
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs_f64();
        let audiences = claims.aud.as_array().map_or(std::slice::from_ref(&claims.aud), |all| all);
        let valid = scheme.eq_ignore_ascii_case("bearer")
            && header.alg == "HS256"
            && header.crit.is_none()
            && (claims.nbf.unwrap_or(0.0)..claims.exp).contains(&now)
            && (self.issuer.is_none() || self.issuer == claims.iss)
            && self.audience.as_ref().is_none_or(|ours| audiences.iter().any(|aud| aud == ours));
        valid.then_some(claims.sub)
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}
