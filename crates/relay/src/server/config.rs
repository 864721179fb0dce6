//! The config file's tables.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;

use inbrowser_contract::DEFAULT_MAX_ATTEMPTS;
use inbrowser_providers::Kind;
use serde::Deserialize;
use toml::Spanned;
use tracing::level_filters::LevelFilter;

use super::values::{FromEnv, HttpUrl, Origin, StoreUrl, jwt_secret, level, store_from_env};
use super::{Error, Jwt, mistake};
use crate::store::{MemoryStore, SqliteStore};
use crate::{Key, Limits, Provider};

/// A config file, as docs/relay.md describes it. The default is that of an empty file.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(super) listen: SocketAddr,
    pub(super) store: StoreUrl,
    #[serde(deserialize_with = "store_from_env")]
    pub(super) store_env: Option<StoreUrl>,
    pub(super) memory_store_bytes: usize,
    pub(super) sqlite_store_bytes: u64,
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
            sqlite_store_bytes: SqliteStore::DEFAULT_BYTES,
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
        let config: Self = toml::from_str(&text).map_err(|error| {
            fault(error.span().unwrap_or_default().start, &mistake::describe(error.message()))
        })?;
        for table in config.providers.values() {
            table.get_ref().check().map_err(|message| fault(table.span().start, message))?;
        }
        Ok(config)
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
            (Some(key), _) => Key::Fixed(key.0),
            (None, Key::Caller) if table.keyless => Key::Optional,
            (None, key) => key,
        };
        let listed = table.allowed_urls.map(|urls| urls.into_iter().map(|url| url.0).collect());
        let allowed_urls = listed.or(usual.allowed_urls);
        Self { call: usual.call, key, models: table.models, allowed_urls }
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
