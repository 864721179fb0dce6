use std::future::ready;

use futures::{StreamExt, stream};
use inbrowser_contract::{ModelRequest, Role, one_ending, with_retry};
use serde::{Deserialize, Serialize};

use crate::decode::Steps;
use crate::fault::Fault;
use crate::upstream::{anthropic, claude, gemini, ollama, openai, openrouter};
use crate::{Events, http, platform, program};

/// An upstream protocol. Its serde form is its [`name`](Self::name).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Anthropic's Messages API.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
    /// OpenRouter.
    Openrouter,
    /// OpenAI's chat completions, as OpenAI, llama.cpp and vLLM serve them.
    OpenaiCompat,
    /// An Ollama server. `api_key` is its URL, unless `base_url` is set.
    Ollama,
    /// The `claude` program, on its own login or on `api_key`.
    ClaudeCli,
    /// The `claude` program, on its own login or on `oauth_token`, and never on a key.
    ClaudeCode,
}

/// Which model to call, where, and as whom. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default, Deserialize)]
// A misspelt `baseUrl` would send the key and the prompt to the vendor.
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The upstream's name for the model.
    pub model: String,
    /// The key; empty for none.
    #[serde(default)]
    pub api_key: String,
    /// Replaces the vendor's address.
    pub base_url: Option<String>,
    /// For the Claude kinds: the program. Default: `claude` on `PATH`.
    pub claude_path: Option<String>,
    /// For `claude-code`: a token that replaces the program's own login.
    pub oauth_token: Option<String>,
    /// For the Claude kinds: when to kill the program. Default: ten minutes.
    pub timeout_ms: Option<u32>,
    /// For the Claude kinds: `runProgram` of pkg/src/providers/run-program.ts.
    #[cfg(target_family = "wasm")]
    #[serde(skip)]
    pub run_program: wasm_bindgen::JsValue,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Anthropic,
        Self::Gemini,
        Self::Openrouter,
        Self::OpenaiCompat,
        Self::Ollama,
        Self::ClaudeCli,
        Self::ClaudeCode,
    ];

    /// The name in configuration files and import paths.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Openrouter => "openrouter",
            Self::OpenaiCompat => "openai-compat",
            Self::Ollama => "ollama",
            Self::ClaudeCli => "claude-cli",
            Self::ClaudeCode => "claude-code",
        }
    }

    /// Whether this spends the login of the machine that it runs on, and so needs no key.
    pub fn is_subscription(self) -> bool {
        matches!(self, Self::ClaudeCli | Self::ClaudeCode)
    }

    /// One turn. It starts when first polled, and dropping it closes the upstream call.
    pub fn chat(self, config: &Config, request: &ModelRequest) -> Events {
        let events = match check(config, request) {
            Ok(()) => self.events(config, request),
            Err(fault) => Box::pin(stream::once(ready(Err(fault)))),
        };
        let secrets = [config.api_key.clone(), config.oauth_token.clone().unwrap_or_default()];
        let events =
            events.map(move |step| step.unwrap_or_else(|fault| fault.into_event(&secrets)));
        Box::pin(one_ending(events))
    }

    /// As [`chat`](Self::chat), tried again after a passing failure that precedes all content.
    pub fn chat_with_retry(self, config: Config, request: ModelRequest, attempts: u32) -> Events {
        let chat = move || self.chat(&config, &request);
        Box::pin(with_retry(attempts, chat, platform::random, platform::sleep))
    }

    fn events(self, config: &Config, request: &ModelRequest) -> Steps {
        let run_claude = |variable, secret: &str| {
            let invocation = claude::invocation(config, request, (variable, secret.trim()));
            program::events(config, invocation, claude::Reader::default())
        };
        match self {
            Self::Anthropic => {
                http::events(anthropic::call(config, request), anthropic::Reader::default())
            }
            Self::Gemini => http::events(gemini::call(config, request), gemini::Reader::default()),
            Self::Openrouter => {
                http::events(openrouter::call(config, request), openrouter::Reader::default())
            }
            Self::OpenaiCompat => {
                http::events(openai::call(config, request), openai::Reader::default())
            }
            Self::Ollama => http::events(ollama::call(config, request), ollama::Reader),
            Self::ClaudeCli => run_claude("ANTHROPIC_API_KEY", &config.api_key),
            Self::ClaudeCode => {
                let token = config.oauth_token.as_deref().unwrap_or_default();
                run_claude("CLAUDE_CODE_OAUTH_TOKEN", token)
            }
        }
    }
}

fn check(config: &Config, request: &ModelRequest) -> Result<(), Fault> {
    if config.model.is_empty() {
        return Err(Fault::bad_request("Set `model` to the provider's name for a model."));
    }
    request.validate()?;
    if request.messages.iter().all(|message| message.role == Role::System) {
        return Err(Fault::bad_request("Put at least one `user` message in `messages`."));
    }
    Ok(())
}
