use futures::future;
use http::request::Parts;
use inbrowser_contract::Failure;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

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
struct Claims {
    sub: String,
}

impl Jwt {
    /// The hook for [`Options::authorize`](crate::Options::authorize).
    pub fn authorize(self) -> Result<Authorize, Failure> {
        let key = DecodingKey::from_secret(self.secret.as_bytes())
            .map_err(|_| Failure::bad_request("The JWT secret is empty. Set one."))?;
        let rules = self.rules();
        Ok(Box::new(move |head| Box::pin(future::ok(caller(head, &key, &rules)))))
    }

    fn rules(self) -> Validation {
        let mut rules = Validation::new(Algorithm::HS256);
        (rules.leeway, rules.validate_nbf) = (0, true);
        // Left to itself, the library still takes a token in the second that `exp` names.
        rules.reject_tokens_expiring_in_less_than = 1;
        rules.validate_aud = self.audience.is_some();
        // The library compares only the claims that a token has.
        rules.required_spec_claims.extend(self.issuer.is_some().then(|| "iss".into()));
        rules.required_spec_claims.extend(self.audience.is_some().then(|| "aud".into()));
        rules.iss = self.issuer.map(|issuer| [issuer].into());
        rules.aud = self.audience.map(|audience| [audience].into());
        rules
    }
}

fn caller(head: &Parts, key: &DecodingKey, rules: &Validation) -> Option<String> {
    let (scheme, token) = header(head, "authorization")?.split_once(' ')?;
    let token = scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())?;
    Some(jsonwebtoken::decode::<Claims>(token, key, rules).ok()?.claims.sub)
}
