//! Providers, and the rules for whose key pays.

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::request::Parts;
use inbrowser_contract::ModelEvent;

use crate::reply::Refusal;
use crate::{JobHandle, NormalizedRequest};

/// Starts one upstream call; `api_key` is the key to use. Dropping the stream must end the call.
pub type Chat = Box<dyn Fn(NormalizedRequest) -> BoxStream<'static, ModelEvent> + Send + Sync>;

/// A [`Chat`] that also gets a hold on its job.
pub type Call =
    Box<dyn Fn(NormalizedRequest, JobHandle) -> BoxStream<'static, ModelEvent> + Send + Sync>;

/// Finds the operator's key for a request. A failure has no text, which might hold the key.
pub type KeySource =
    Box<dyn Fn(&NormalizedRequest, &Parts) -> BoxFuture<'static, Option<String>> + Send + Sync>;

/// Whose key a provider uses.
pub enum Key {
    /// The caller must send one.
    Caller,
    /// None is needed. One that the caller sends is passed on.
    Optional,
    /// As `Optional`, but calls spend the operator's login.
    Subscription,
    /// The operator's. The caller must send none.
    Fixed(String),
    /// As `Fixed`, but found anew for each request.
    Server(KeySource),
}

/// A source of answers that callers choose by name.
pub struct Provider {
    /// Called once per job.
    pub call: Call,
    /// Whose key it gets.
    pub key: Key,
    /// If set, the only models that callers may ask for.
    pub models: Option<Vec<String>>,
    /// If set, a caller's key is a server's address, and must be one of these.
    pub allowed_urls: Option<Vec<String>>,
}

impl Provider {
    /// A provider of any model, to callers who bring their own key.
    pub fn new(chat: Chat) -> Self {
        let call = Box::new(move |request, _| chat(request));
        Self { call, key: Key::Caller, models: None, allowed_urls: None }
    }

    /// Whether a caller gets nothing here without a secret. A server's address is none.
    pub(crate) fn needs_callers_key(&self) -> bool {
        matches!(self.key, Key::Caller) && self.allowed_urls.is_none()
    }

    /// Refuses a model or a key that the caller may not use here.
    pub(crate) fn admit(&self, request: &NormalizedRequest) -> Result<(), Refusal> {
        let name = &request.provider;
        if let Some(models) = &self.models
            && !models.contains(&request.model)
        {
            let models = models.join(", ");
            return Err(Refusal::bad(format!("Fix `model`: \"{name}\" allows only {models}.")));
        }
        let problem = match (&self.key, &request.api_key) {
            (Key::Caller, None) => "needs your own key",
            (Key::Fixed(_) | Key::Server(_), Some(_)) => "uses the server's key, so send none",
            (_, Some(key)) if !self.accepts(key) => "is not allowed to call that URL",
            _ => return Ok(()),
        };
        Err(Refusal::bad(format!("Fix `apiKey`: \"{name}\" {problem}.")))
    }

    fn accepts(&self, key: &str) -> bool {
        let same = |url: &String| url.trim_end_matches('/') == key.trim_end_matches('/');
        match &self.allowed_urls {
            Some(urls) => urls.iter().any(same),
            // A wrapper may hide a provider that calls its key, so no URL passes unlisted.
            None => !key.contains("://"),
        }
    }
}
