//! From messages to a prompt that fits.

mod template;
mod tokenizer;

use inbrowser_contract::engine::GenerateOpts;
use inbrowser_contract::{ModelMessage, Overflow, Role};

pub use self::template::Template;
pub use self::tokenizer::{TextStream, Tokenizer};
use crate::{Error, Result};

/// No real text averages this many bytes a token, so a longer one is refused uncounted.
const MOST_BYTES_A_TOKEN: usize = 128;

pub struct Chat {
    pub template: Template,
    pub tokenizer: Tokenizer,
    pub window: usize,
}

pub struct Prompt {
    pub tokens: Vec<u32>,
    /// How many messages were trimmed, if trimming was asked for.
    pub dropped: Option<usize>,
}

impl Chat {
    /// The tokens of `messages`, however many.
    pub fn encode(&self, messages: &[ModelMessage], opts: &GenerateOpts) -> Result<Vec<u32>> {
        let text = self.template.render(messages, opts, &|text| self.tokenizer.escape(text))?;
        self.tokenizer.encode_escaped(&text)
    }

    /// A prompt that leaves room in the window for an answer, ideally one of `answer` tokens.
    pub fn prompt(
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
        if opts.overflow != Some(Overflow::Trim) {
            return Ok(Prompt { tokens: self.fit(messages, opts, 1)?, dropped: None });
        }
        let system = messages.iter().take_while(|message| message.role == Role::System).count();
        let (system, turns) = messages.split_at(system);
        let without = |dropped: usize| [system, &turns[dropped..]].concat();

        // What is left must start with the user, as templates expect.
        let cuts = (0..turns.len().max(1)).filter(|&at| at == 0 || turns[at].role == Role::User);
        let cuts: Vec<usize> = cuts.collect();
        let room = answer.min(self.window / 4).max(1);
        let too_long = |&cut: &usize| {
            matches!(self.fit(&without(cut), opts, room), Err(Error::Overflow { .. }))
        };
        let dropped = cuts[cuts[..cuts.len() - 1].partition_point(too_long)];
        Ok(Prompt { tokens: self.fit(&without(dropped), opts, 1)?, dropped: Some(dropped) })
    }

    fn fit(&self, messages: &[ModelMessage], opts: &GenerateOpts, room: usize) -> Result<Vec<u32>> {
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
