//! The config file. Each value is checked as it is read, so that an error can name its line.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use http::{HeaderValue, Uri};
use inbrowser_contract::DEFAULT_MAX_ATTEMPTS;
use inbrowser_providers::Kind;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use tracing::level_filters::LevelFilter;

use super::{Error, Jwt};
use crate::store::MemoryStore;
use crate::{Key, Limits, Provider};

/// RFC 7518 asks for a key as long as the hash.
const MIN_JWT_SECRET_BYTES: usize = 32;

/// A config file, as docs/relay.md describes it. The default is that of an empty file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) listen: SocketAddr,
    pub(super) store: StoreUrl,
    #[serde(deserialize_with = "store_from_env")]
    pub(super) store_env: Option<StoreUrl>,
    pub(super) memory_store_bytes: usize,
    pub(super) base_path: Option<String>,
    pub(super) cors_origins: Vec<Origin>,
    pub(super) allowed_hosts: Vec<String>,
    pub(super) allow_anonymous: bool,
    /// The least that is logged.
    #[serde(deserialize_with = "level")]
    pub log_level: LevelFilter,
    pub(super) providers: BTreeMap<String, Spanned<ProviderTable>>,
    pub(super) auth: Option<AuthTable>,
    pub(super) limits: Limits,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8787).into(),
            store: StoreUrl::Sqlite("relay.db".into()),
            store_env: None,
            memory_store_bytes: MemoryStore::DEFAULT_BYTES,
            base_path: None,
            cors_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            allow_anonymous: false,
            log_level: LevelFilter::INFO,
            providers: BTreeMap::new(),
            auth: None,
            limits: Limits::default(),
        }
    }
}

impl Config {
    /// Reads a file, and the environment variables that it names.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::Read(path.into(), cause))?;
        // The line is not quoted, as it may hold a password.
        let fault = |at: usize, message: &str| Error::Config {
            path: path.into(),
            line: 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count(),
            message: message.into(),
        };
        let config: Self = toml::from_str(&text)
            .map_err(|error| fault(error.span().unwrap_or_default().start, error.message()))?;
        for table in config.providers.values() {
            table.get_ref().check().map_err(|message| fault(table.span().start, message))?;
        }
        Ok(config)
    }
}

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
struct HttpUrl(String);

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
struct FromEnv(String);

impl TryFrom<String> for FromEnv {
    type Error = String;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let value = std::env::var(&name).ok().filter(|value| !value.trim().is_empty());
        // What does not look like a name may be the secret itself, and is not repeated.
        let named = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        value.map(|value| Self(value.trim().into())).ok_or_else(|| match named {
            true => format!("the environment variable {name} is not set"),
            false => "expected the name of an environment variable that is set".into(),
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderTable {
    kind: Kind,
    base_url: Option<HttpUrl>,
    api_key_env: Option<FromEnv>,
    #[serde(default)]
    keyless: bool,
    models: Option<Vec<String>>,
    allowed_urls: Option<Vec<HttpUrl>>,
    max_attempts: Option<NonZeroU32>,
    claude_path: Option<String>,
    oauth_token_env: Option<FromEnv>,
    timeout_ms: Option<NonZeroU32>,
}

impl ProviderTable {
    fn check(&self) -> Result<(), &'static str> {
        let for_claude = self.claude_path.is_some() || self.timeout_ms.is_some();
        if self.keyless && self.api_key_env.is_some() {
            Err("set `keyless` or `api_key_env`, not both")
        } else if self.allowed_urls.is_some() && self.kind != Kind::Ollama {
            Err("`allowed_urls` is only for the kind ollama")
        } else if for_claude && !self.kind.is_subscription() {
            Err("`claude_path` and `timeout_ms` are only for the kinds claude-cli and claude-code")
        } else if self.oauth_token_env.is_some() && self.kind != Kind::ClaudeCode {
            Err("`oauth_token_env` is only for the kind claude-code")
        } else {
            Ok(())
        }
    }
}

impl From<ProviderTable> for Provider {
    fn from(table: ProviderTable) -> Self {
        let config = inbrowser_providers::Config {
            base_url: table.base_url.map(|url| url.0),
            claude_path: table.claude_path,
            oauth_token: table.oauth_token_env.map(|token| token.0),
            timeout_ms: table.timeout_ms.map(NonZeroU32::get),
            ..Default::default()
        };
        let attempts = table.max_attempts.map_or(DEFAULT_MAX_ATTEMPTS, NonZeroU32::get);
        let usual = Self::upstream(table.kind, config, attempts);
        let key = match (table.api_key_env, usual.key) {
            (Some(key), _) => Key::fixed(key.0),
            (None, Key::Caller) if table.keyless => Key::Optional,
            (None, key) => key,
        };
        let listed = table.allowed_urls.map(|urls| urls.into_iter().map(|url| url.0).collect());
        let allowed_urls = listed.or(usual.allowed_urls);
        Self { chat: usual.chat, key, models: table.models, allowed_urls }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuthTable {
    #[serde(deserialize_with = "jwt_secret")]
    jwt_secret_env: String,
    issuer: Option<String>,
    audience: Option<String>,
}

impl From<AuthTable> for Jwt {
    fn from(AuthTable { jwt_secret_env, issuer, audience }: AuthTable) -> Self {
        Self { secret: jwt_secret_env, issuer, audience }
    }
}

fn jwt_secret<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    let FromEnv(secret) = FromEnv::deserialize(value)?;
    let short = "the JWT secret is under 32 bytes. Make one with `openssl rand -hex 32`";
    (secret.len() >= MIN_JWT_SECRET_BYTES).then_some(secret).ok_or_else(|| D::Error::custom(short))
}

fn store_from_env<'de, D: Deserializer<'de>>(value: D) -> Result<Option<StoreUrl>, D::Error> {
    FromEnv::deserialize(value)?.0.try_into().map(Some).map_err(D::Error::custom)
}

fn level<'de, D: Deserializer<'de>>(value: D) -> Result<LevelFilter, D::Error> {
    String::deserialize(value)?.parse().map_err(D::Error::custom)
}
