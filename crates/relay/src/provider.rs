//! Providers, and the rules for whose key pays.

use futures::future::{self, BoxFuture};
use futures::stream::BoxStream;
use http::request::Parts;
use inbrowser_contract::ModelEvent;

use crate::NormalizedRequest;
use crate::reply::Refusal;

/// Starts one upstream call; `api_key` is the key to use. Dropping the stream must end the call.
pub type Chat = Box<dyn Fn(NormalizedRequest) -> BoxStream<'static, ModelEvent> + Send + Sync>;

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
    Server(KeySource),
}

impl Key {
    /// The same key of the operator's for every request.
    pub fn fixed(key: String) -> Self {
        Self::Server(Box::new(move |_, _| Box::pin(future::ready(Some(key.clone())))))
    }
}

/// A source of answers that callers choose by name.
pub struct Provider {
    /// Called once per job.
    pub chat: Chat,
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
        Self { chat, key: Key::Caller, models: None, allowed_urls: None }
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
            (Key::Server(_), Some(_)) => "uses the server's key, so send none",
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
