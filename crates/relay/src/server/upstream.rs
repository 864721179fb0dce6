use inbrowser_providers::{Kind, OLLAMA_URL};

use crate::{Key, NormalizedRequest, Provider};

impl Provider {
    /// One of the built-in upstreams, with its usual rule for keys. Each job fills in `config`'s
    /// model and key. A passing failure before any content is tried `attempts` times in all.
    pub fn upstream(kind: Kind, config: inbrowser_providers::Config, attempts: u32) -> Self {
        let calls_its_key = kind == Kind::Ollama && config.base_url.is_none();
        let usual_urls = [OLLAMA_URL.into(), OLLAMA_URL.replace("localhost", "127.0.0.1")];
        let chat = move |NormalizedRequest { model, api_key, request, .. }| {
            let api_key = Option::unwrap_or_default(api_key);
            let config = inbrowser_providers::Config { model, api_key, ..config.clone() };
            kind.chat_with_retry(config, request, attempts)
        };
        let key = match kind {
            _ if kind.is_subscription() => Key::Subscription,
            Kind::Ollama if !calls_its_key => Key::Optional,
            _ => Key::Caller,
        };
        let allowed_urls = calls_its_key.then(|| usual_urls.into());
        Self { key, allowed_urls, ..Self::new(Box::new(chat)) }
    }
}
