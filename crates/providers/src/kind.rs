use futures::StreamExt;
use inbrowser_contract::{ModelEvent, ModelRequest, one_ending};
use serde::{Deserialize, Serialize};

use crate::upstream::openai;
use crate::{Events, http};

/// An upstream protocol. Its serde form is its [`name`](Self::name).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// OpenAI's chat completions, as OpenAI, llama.cpp and vLLM serve them.
    OpenaiCompat,
}

/// Which model to call, where, and as whom. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// The upstream's name for the model.
    pub model: String,
    /// The key; empty for none.
    #[serde(default)]
    pub api_key: String,
    /// Replaces the vendor's address.
    pub base_url: Option<String>,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::OpenaiCompat];

    /// The name in configuration files and import paths.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenaiCompat => "openai-compat",
        }
    }

    /// Whether this spends the login of the machine that it runs on, and so needs no key.
    pub fn is_subscription(self) -> bool {
        false
    }

    /// One turn. It starts when first polled, and dropping it closes the upstream call.
    pub fn chat(self, config: &Config, request: &ModelRequest) -> Events {
        let events = match self {
            Self::OpenaiCompat => {
                http::events(openai::call(config, request), openai::Reader::default())
            }
        };
        let key = config.api_key.trim().to_owned();
        Box::pin(one_ending(events.map(move |event| redact(event, &key))))
    }

    /// As [`chat`](Self::chat), tried again after a passing failure that precedes all content.
    #[cfg(not(target_family = "wasm"))]
    pub fn chat_with_retry(self, config: Config, request: ModelRequest, attempts: u32) -> Events {
        let chat = move || self.chat(&config, &request);
        let sleep = |ms: u32| tokio::time::sleep(std::time::Duration::from_millis(ms.into()));
        inbrowser_contract::with_retry(attempts, chat, fastrand::f64, sleep).boxed()
    }
}

/// Upstreams quote the key in their errors. Placeholders such as `x` or `none` are left alone.
fn redact(mut event: ModelEvent, secret: &str) -> ModelEvent {
    if let ModelEvent::Error { message, .. } = &mut event
        && secret.len() > 4
    {
        *message = message.replace(secret, "[redacted]");
    }
    event
}
