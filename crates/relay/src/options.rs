use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::request::Parts;
use inbrowser_contract::Failure;

use crate::store::Store;
use crate::{Id, Key, Limits, Provider, hosts, runtime};

/// Names the caller of a request: `Ok(None)` is a 401, and `Err` a 500 whose text is logged.
pub type Authorize =
    Box<dyn Fn(&Parts) -> BoxFuture<'static, Result<Option<String>, String>> + Send + Sync>;

/// Receives the relay's log.
pub type Logger = Box<dyn Fn(Record) + Send + Sync>;

/// One line of the relay's log. The relay puts no key, prompt or answer in it.
pub struct Record<'a> {
    /// How much it matters.
    pub level: Level,
    /// What happened.
    pub message: &'static str,
    /// The job that it happened to.
    pub job: Option<Id>,
    /// The provider, the error code, or what the store or the app's code complained of.
    pub detail: &'a str,
}

/// How much a [`Record`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// The normal course of things.
    Info,
    /// A job was lost.
    Warn,
    /// The operator has something to fix.
    Error,
}

/// What a [`Relay`](crate::Relay) is made of.
pub struct Options {
    /// Where jobs are logged.
    pub store: Arc<dyn Store>,
    /// The providers, by the name that clients send.
    pub providers: BTreeMap<String, Provider>,
    /// With it, only a job's owner can read or cancel the job.
    pub authorize: Option<Authorize>,
    /// Lets callers spend the operator's keys without `authorize`.
    pub allow_anonymous: bool,
    /// If set, the only `Host` names that are served beside those of loopback. If not, and without
    /// `authorize`, other names get only the providers that need a caller's own key.
    pub allowed_hosts: Option<Vec<String>>,
    /// What the relay refuses to exceed.
    pub limits: Limits,
    /// The path that `/job` is under.
    pub base_path: String,
    /// Natively, the default writes to `tracing`.
    pub logger: Logger,
}

impl Options {
    /// The defaults, with no provider yet.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            providers: BTreeMap::new(),
            authorize: None,
            allow_anonymous: false,
            allowed_hosts: None,
            limits: Limits::default(),
            base_path: "/api/inference".into(),
            logger: Box::new(runtime::log),
        }
    }

    /// The path of the start route, which the other two are under.
    pub(crate) fn job_path(&self) -> String {
        format!("{}/job", self.base_path.trim_end_matches('/'))
    }

    pub(crate) fn check(&self) -> Result<(), Failure> {
        let refuse = |message: String| Err(Failure::bad_request(message));
        let paid = |provider: &Provider| {
            matches!(provider.key, Key::Fixed(_) | Key::Server(_) | Key::Subscription)
        };
        if let Some((name, _)) = self.providers.iter().find(|(_, provider)| paid(provider))
            && self.authorize.is_none()
            && !self.allow_anonymous
        {
            return refuse(format!(
                "Anyone who reaches this relay could spend your money through the provider \
                 \"{name}\". Identify callers with `[auth]`, or set `allow_anonymous = true` if \
                 something else guards the relay."
            ));
        }
        if !self.allowed_hosts.iter().flatten().all(|entry| hosts::is_valid(entry)) {
            return refuse("Each allowed host must be a name, such as app.example.com.".into());
        }
        let plain = |char: char| char.is_ascii_alphanumeric() || "/-_.~".contains(char);
        let path = self.job_path();
        if !path.starts_with('/') || !path.chars().all(plain) {
            return refuse("The base path must be a plain path, such as /api/inference.".into());
        }
        Ok(())
    }
}
