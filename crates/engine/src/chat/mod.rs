//! From messages to a prompt that fits.

mod template;
mod tokenizer;
mod trim;

use inbrowser_contract::engine::GenerateOpts;
use inbrowser_contract::{ModelMessage, Overflow};
use inbrowser_weights::SamplingDefaults;

pub use self::template::Template;
pub use self::tokenizer::{TextStream, Tokenizer};
use crate::{Error, Result};

/// No real text averages this many bytes a token, so a longer one is refused uncounted.
const MOST_BYTES_A_TOKEN: usize = 128;

/// How a model reads and writes a chat.
pub struct Chat {
    pub(crate) template: Template,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) sampling: SamplingDefaults,
    /// The most tokens in a prompt and its answer.
    pub window: usize,
    /// The tokens that end an answer.
    pub end_tokens: Vec<u32>,
}

pub struct Prompt {
    pub tokens: Vec<u32>,
    /// How many messages were trimmed, if trimming was asked for.
    pub dropped: Option<usize>,
}

impl Chat {
    /// The tokens of `messages` in the chat template, ready for an answer, however many they are.
    pub fn prompt(&self, messages: &[ModelMessage]) -> Result<Vec<u32>> {
        self.encode(messages, &GenerateOpts::default())
    }

    /// The text of `tokenizer.json`, from which a grammar learns each token's bytes.
    pub fn tokenizer_json(&self) -> &str {
        &self.tokenizer.json
    }

    fn encode(&self, messages: &[ModelMessage], opts: &GenerateOpts) -> Result<Vec<u32>> {
        let text = self.template.render(messages, opts, &|text| self.tokenizer.escape(text))?;
        self.tokenizer.encode_escaped(&text)
    }

    /// A prompt that leaves room in the window for an answer, ideally one of `answer` tokens.
    pub(crate) fn fit(
        &self,
        messages: &[ModelMessage],
        opts: &GenerateOpts,
        answer: usize,
    ) -> Result<Prompt> {
        if !opts.tools().is_empty() {
            let render = |opts| self.template.render(messages, opts, &str::to_owned);
            if render(opts)? == render(&GenerateOpts { tools: None, ..opts.clone() })? {
                return Err(Error::ToolsIgnored);
            }
        }
        match opts.overflow {
            Some(Overflow::Trim) => self.trim(messages, opts, answer),
            _ => Ok(Prompt { tokens: self.encode_within(messages, opts, 1)?, dropped: None }),
        }
    }

    /// The tokens of `messages`, if they leave `room` in the window.
    fn encode_within(
        &self,
        messages: &[ModelMessage],
        opts: &GenerateOpts,
        room: usize,
    ) -> Result<Vec<u32>> {
        let overflow = |tokens, exact| Error::Overflow { tokens, exact, window: self.window };
        let fewest = messages.iter().map(|message| message.content().len()).sum::<usize>()
            / MOST_BYTES_A_TOKEN;
        if fewest >= self.window {
            return Err(overflow(fewest, false));
        }
        match self.encode(messages, opts)? {
            tokens if tokens.is_empty() => Err(Error::Template("it wrote nothing".into())),
            tokens if tokens.len() + room > self.window => Err(overflow(tokens.len(), true)),
            tokens => Ok(tokens),
        }
    }
}
