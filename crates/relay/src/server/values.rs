//! The config file's values. Each is checked as it is read, so that an error can name its line.

use std::path::PathBuf;

use http::{HeaderValue, Uri};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use tracing::level_filters::LevelFilter;

use super::mistake::is_name;

/// RFC 7518 asks for a key as long as the hash.
const MIN_JWT_SECRET_BYTES: usize = 32;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub enum StoreUrl {
    Memory,
    Sqlite(PathBuf),
    Redis(String),
}

impl TryFrom<String> for StoreUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        match url.split_once(':') {
            None if url == "memory" => Ok(Self::Memory),
            Some(("sqlite", path)) if !matches!(path, "" | ":memory:") => {
                Ok(Self::Sqlite(path.into()))
            }
            Some(("redis" | "rediss" | "redis+cluster" | "rediss+cluster", _)) => {
                Ok(Self::Redis(url))
            }
            _ => Err(r#"expected "sqlite:FILE", "redis://HOST:PORT" or "memory""#),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub HeaderValue);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(origin: String) -> Result<Self, Self::Error> {
        let origin = origin.trim_end_matches('/').to_ascii_lowercase();
        let host = origin.split_once("://").map(|(_, host)| host);
        let plain = host.is_some_and(|host| !host.contains(['/', '*']));
        let value = HeaderValue::try_from(origin).ok().filter(|_| plain);
        value.map(Self).ok_or(r#"expected an origin, such as "https://app.example.com""#)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct HttpUrl(pub String);

impl TryFrom<String> for HttpUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let valid =
            url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
        valid.then_some(Self(url)).ok_or("expected a URL that starts with http:// or https://")
    }
}

/// The value of the environment variable that the file names.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct FromEnv(pub String);

impl TryFrom<String> for FromEnv {
    type Error = String;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let value = std::env::var(&name).ok().filter(|value| !value.trim().is_empty());
        // What does not look like a name may be the secret itself, and is not repeated.
        let named = is_name(&name, u8::is_ascii_uppercase);
        value.map(|value| Self(value.trim().into())).ok_or_else(|| match named {
            true => format!("the environment variable {name} is not set"),
            false => "expected the name of an environment variable that is set".into(),
        })
    }
}

pub fn jwt_secret<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    let FromEnv(secret) = FromEnv::deserialize(value)?;
    let short = "the JWT secret is under 32 bytes. Make one with `openssl rand -hex 32`";
    (secret.len() >= MIN_JWT_SECRET_BYTES).then_some(secret).ok_or_else(|| D::Error::custom(short))
}

pub fn store_from_env<'de, D: Deserializer<'de>>(value: D) -> Result<Option<StoreUrl>, D::Error> {
    FromEnv::deserialize(value)?.0.try_into().map(Some).map_err(D::Error::custom)
}

pub fn level<'de, D: Deserializer<'de>>(value: D) -> Result<LevelFilter, D::Error> {
    String::deserialize(value)?.parse().map_err(D::Error::custom)
}
