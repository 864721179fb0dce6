//! One answer, from the prompt to its `usage`. A turn has no model in it: it says which tokens it
//! needs read, and is given their logits.

mod constraint;
mod draft;
mod sampler;
mod text;

use std::sync::Arc;

use inbrowser_contract::engine::between::TurnRequest;
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{Failure, FinishReason, ModelMessage, Role};

pub use self::constraint::Constraint;
use self::draft::Drafter;
use self::sampler::Sampler;
use self::text::AnswerText;
use crate::chat::Prompt;
use crate::{Chat, Logits, Result};

const DEFAULT_MAX_NEW_TOKENS: u32 = 512;

pub struct Turn {
    chat: Arc<Chat>,
    /// The prompt, then the answer so far.
    context: Vec<u32>,
    prompt_tokens: usize,
    /// The length of `context` at which the answer is cut off.
    limit: usize,
    drafter: Option<Drafter>,
    sampler: Sampler,
    constraint: Option<Box<dyn Constraint>>,
    text: AnswerText,
    started_at: f64,
    first_token_at: Option<f64>,
    /// How many tokens were read for it before its first one.
    read_tokens: usize,
    dropped_messages: Option<usize>,
    ended: bool,
}

impl Turn {
    /// Prepares the prompt. `now` is in milliseconds, as are all times here.
    pub fn new(
        chat: Arc<Chat>,
        mut request: TurnRequest,
        constraint: Option<Box<dyn Constraint>>,
        now: f64,
    ) -> Result<Self> {
        // Some templates refuse a chat with no question, or write the system prompt inside it.
        if request.prefill && request.messages.last().is_none_or(|last| last.role != Role::User) {
            request.messages.push(ModelMessage::new(Role::User, ""));
        }
        let TurnRequest { messages, opts, .. } = &request;
        let most = opts.max_new_tokens.unwrap_or(DEFAULT_MAX_NEW_TOKENS) as usize;
        let Prompt { tokens, dropped } = chat.fit(messages, opts, most)?;
        let most = if request.prefill { 0 } else { most };
        Ok(Self {
            prompt_tokens: tokens.len(),
            limit: chat.window.min(tokens.len().saturating_add(most)),
            drafter: (opts.drafting != Some(false)).then(|| Drafter::new(tokens.len())),
            sampler: Sampler::new(opts.sampling(), &chat.sampling, &tokens, request.entropy.into()),
            constraint,
            text: AnswerText::new(&chat.tokenizer, &request),
            started_at: now,
            first_token_at: None,
            read_tokens: 0,
            dropped_messages: dropped,
            ended: false,
            context: tokens,
            chat,
        })
    }

    /// The tokens that must be read before it can go on.
    pub fn context(&self) -> &[u32] {
        &self.context
    }

    /// Those of them that may come from a cache: all but the last, whose logits are needed.
    pub fn reusable(&self) -> &[u32] {
        &self.context[..self.context.len() - 1]
    }

    /// Whether it writes more once its context is read. A prefill does not.
    pub fn wants_logits(&self) -> bool {
        self.context.len() < self.limit
    }

    /// Up to `most` guesses at the tokens after the context, if checking one is worth `cost` steps.
    pub fn draft(&mut self, most: usize, cost: f32) -> &[u32] {
        let most = most.min((self.limit - self.context.len()).saturating_sub(1));
        self.drafter.as_mut().map_or(&[], |drafter| drafter.draft(&self.context, most, cost))
    }

    /// Notes that `count` tokens of the context did not come from a cache.
    pub fn note_read(&mut self, count: usize) {
        if self.first_token_at.is_none() {
            self.read_tokens += count;
        }
    }

    /// Takes the logits after the context and after each token of `draft`, and writes what follows
    /// from them. Returns how many of the draft's tokens the answer went on from.
    pub fn accept(&mut self, logits: Vec<Logits>, draft: &[u32], now: f64) -> usize {
        self.first_token_at.get_or_insert(now);
        if !self.wants_logits() {
            self.finish(FinishReason::Stop, now);
        }
        for (agreed, mut logits) in logits.into_iter().enumerate() {
            let known = self.context.len();
            match self.write_next(&mut logits) {
                Ok(None) if draft.get(agreed..=agreed) == Some(&self.context[known..]) => continue,
                Ok(None) => {}
                Ok(Some(reason)) => self.finish(reason, now),
                Err(error) => self.fail(error.into()),
            }
            return agreed;
        }
        0
    }

    /// Ends it with an `error`.
    pub fn fail(&mut self, failure: Failure) {
        self.text.emit(failure.into());
        self.ended = true;
    }

    /// Ends it with no event.
    pub fn abort(&mut self) {
        self.ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The events since the last call.
    pub fn take_events(&mut self) -> Vec<EngineEvent> {
        std::mem::take(&mut self.text.events)
    }

    /// Appends the token that `logits` choose, and those that the grammar then forces. Returns why
    /// the answer ends, if it does.
    fn write_next(&mut self, logits: &mut [f32]) -> Result<Option<FinishReason>> {
        let allowed =
            self.constraint.as_mut().map(|constraint| constraint.allowed()).transpose()?;
        let token = self.sampler.sample(logits, allowed.as_deref())?;
        if let Some(reason) = self.append(token)? {
            return Ok(Some(reason));
        }
        for token in self.forced_tokens()? {
            if let Some(reason) = self.append(token)? {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// The tokens that the grammar leaves no choice about. They go through in the next batch.
    fn forced_tokens(&mut self) -> Result<Vec<u32>> {
        let Some(constraint) = &mut self.constraint else { return Ok(Vec::new()) };
        let (forced, tokenizer) = (constraint.forced()?, &self.chat.tokenizer);
        let text = forced.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut tokens = tokenizer.encode_text(text)?;
        // The model may know the last of them as the start of a longer token.
        tokens.pop();
        // Some tokenizers add a space or normalise, and then these are not the forced bytes.
        let faithful = text.starts_with(&tokenizer.decode(&tokens)?) && tokenizer.is_byte_level();
        Ok(if faithful { tokens } else { Vec::new() })
    }

    /// Adds `token` to the answer. Returns why the answer ends, if it does.
    fn append(&mut self, token: u32) -> Result<Option<FinishReason>> {
        self.context.push(token);
        let ended = self.chat.end_tokens.contains(&token);
        if !ended {
            self.sampler.saw(token);
            self.text.push(&self.chat.tokenizer, token)?;
            self.constraint.as_mut().map(|constraint| constraint.accept(token)).transpose()?;
        }
        let last = ended || !self.wants_logits();
        let stopped = self.text.flush(&self.chat.tokenizer, last)?;
        Ok(if ended || stopped {
            Some(FinishReason::Stop)
        } else {
            last.then_some(FinishReason::Length)
        })
    }

    fn finish(&mut self, finish_reason: FinishReason, now: f64) {
        let first_token_at = self.first_token_at.unwrap_or(now);
        self.text.emit(EngineEvent::Usage(EngineUsage {
            prompt_tokens: self.prompt_tokens as u32,
            output_tokens: (self.context.len() - self.prompt_tokens) as u32,
            cached_tokens: self.prompt_tokens.saturating_sub(self.read_tokens) as u32,
            prefill_ms: first_token_at - self.started_at,
            decode_ms: now - first_token_at,
            finish_reason,
            dropped_messages: self.dropped_messages.map(|count| count as u32),
        }));
        self.ended = true;
    }
}
