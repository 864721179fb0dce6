//! One answer, from the prompt to its `usage`.

use inbrowser_contract::FinishReason;
use inbrowser_contract::ModelMessage;
use inbrowser_contract::engine::{EngineEvent, EngineUsage, GenerateOpts, Needles};

use crate::chat::{Prompt, TextStream};
use crate::draft::Drafter;
use crate::network::Pass;
use crate::sampler::Sampler;
use crate::{Constraint, Model, Result};

const DEFAULT_MAX_NEW_TOKENS: u32 = 512;

/// The most prompt tokens in one pass: enough to hide the reading of the weights, and few enough
/// that a layer takes milliseconds.
const BATCH: usize = 64;

/// What a turn needs from outside.
pub struct Surroundings {
    /// A steady clock, in milliseconds.
    pub now: fn() -> f64,
    /// The seed, where the caller gave none.
    pub entropy: u64,
    /// The grammar of `responseFormat` or `tools`.
    pub constraint: Option<Box<dyn Constraint>>,
}

/// An answer in progress. It may be dropped at any step, and the model stays sound.
pub struct Turn {
    /// The prompt, then the answer so far.
    context: Vec<u32>,
    prompt_tokens: usize,
    /// The length of `context` at which the answer is cut off.
    limit: usize,
    pass: Option<Pass>,
    /// The guesses at the end of the pass's batch.
    draft: Vec<u32>,
    drafter: Option<Drafter>,
    sampler: Sampler,
    constraint: Option<Box<dyn Constraint>>,
    text: TextStream,
    stops: Vec<String>,
    unsent: Needles,
    now: fn() -> f64,
    started: f64,
    first_token: Option<f64>,
    cached_tokens: usize,
    dropped_messages: Option<usize>,
}

impl Turn {
    /// Prepares the answer to `messages`. `opts` must be [valid](GenerateOpts::validate).
    pub fn new(
        model: &mut Model,
        messages: &[ModelMessage],
        opts: &GenerateOpts,
        around: Surroundings,
    ) -> Result<Self> {
        let Surroundings { now, entropy, constraint } = around;
        let started = now();
        let most = opts.max_new_tokens.unwrap_or(DEFAULT_MAX_NEW_TOKENS) as usize;
        let Prompt { tokens, dropped } = model.chat.prompt(messages, opts, most)?;
        Ok(Self {
            prompt_tokens: tokens.len(),
            limit: model.chat.window.min(tokens.len().saturating_add(most)),
            pass: None,
            draft: Vec::new(),
            drafter: (opts.drafting != Some(false))
                .then(|| Drafter::new(tokens.len(), model.network.extra_token_cost())),
            sampler: Sampler::new(opts, &model.sampling, &tokens, entropy),
            constraint,
            text: model.chat.tokenizer.text_stream(),
            stops: opts.stop().to_vec(),
            unsent: Needles::default(),
            now,
            started,
            first_token: None,
            cached_tokens: keep_reusable(model, &tokens),
            dropped_messages: dropped,
            context: tokens,
        })
    }

    /// Runs one layer, and appends any events that come of it. The last event is a `usage`.
    pub fn step(&mut self, model: &mut Model, events: &mut Vec<EngineEvent>) -> Result<()> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.begin_pass(model)?,
        };
        if !model.network.advance(&mut pass)? {
            self.pass = Some(pass);
        } else if model.network.cached_tokens() >= self.context.len() {
            let logits = model.network.logits(&pass, 1 + self.draft.len())?;
            if let Some(reason) = self.choose_tokens(model, logits, events)? {
                events.push(self.usage(reason));
            }
        }
        Ok(())
    }

    fn begin_pass(&mut self, model: &mut Model) -> Result<Pass> {
        let unread = &self.context[keep_reusable(model, &self.context)..];
        self.draft = match &mut self.drafter {
            Some(drafter) if unread.len() == 1 => {
                drafter.draft(&self.context, self.limit - self.context.len() - 1).to_vec()
            }
            _ => Vec::new(),
        };
        model.network.begin(&[&unread[..unread.len().min(BATCH)], &self.draft].concat())
    }

    /// Samples after the context, and again after each drafted token that the model agrees with.
    fn choose_tokens(
        &mut self,
        model: &Model,
        logits: Vec<Vec<f32>>,
        events: &mut Vec<EngineEvent>,
    ) -> Result<Option<FinishReason>> {
        for (guess, mut logits) in logits.into_iter().enumerate() {
            let allowed =
                self.constraint.as_mut().map(|constraint| constraint.allowed()).transpose()?;
            let token = self.sampler.sample(&mut logits, allowed.as_deref())?;
            self.first_token.get_or_insert_with(self.now);
            if let Some(reason) = self.append(model, token, events)? {
                return Ok(Some(reason));
            }
            let forced = self.forced_tokens(model)?;
            for &token in &forced {
                if let Some(reason) = self.append(model, token, events)? {
                    return Ok(Some(reason));
                }
            }
            if self.draft.get(guess) != Some(&token) || !forced.is_empty() {
                break;
            }
        }
        Ok(None)
    }

    /// The tokens that the grammar leaves no choice about. They go through in the next batch.
    fn forced_tokens(&mut self, model: &Model) -> Result<Vec<u32>> {
        let Some(constraint) = &mut self.constraint else { return Ok(Vec::new()) };
        let forced = constraint.forced()?;
        let text = forced.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut tokens = model.chat.tokenizer.encode_text(text)?;
        // The model may know the last of them as the start of a longer token.
        tokens.pop();
        // Some tokenizers add a space or normalise, and then these are not the forced bytes.
        let faithful = text.starts_with(&model.chat.tokenizer.decode(&tokens)?)
            && model.chat.tokenizer.is_byte_level();
        Ok(if faithful { tokens } else { Vec::new() })
    }

    /// Adds `token` to the answer. Returns why the answer ends, if it does.
    fn append(
        &mut self,
        model: &Model,
        token: u32,
        events: &mut Vec<EngineEvent>,
    ) -> Result<Option<FinishReason>> {
        self.context.push(token);
        let ended = model.end_tokens.contains(&token);
        if !ended {
            self.sampler.saw(token);
            self.unsent.push(&self.text.push(&model.chat.tokenizer, token)?);
            self.constraint.as_mut().map(|constraint| constraint.accept(token)).transpose()?;
        }
        let last = ended || self.context.len() == self.limit;
        if last {
            self.unsent.push(&self.text.flush(&model.chat.tokenizer)?);
        }

        let mut scanned = self.unsent.scan(&self.stops);
        if last && !scanned.found {
            scanned.text += &self.unsent.flush();
        }
        if !scanned.text.is_empty() {
            events.push(EngineEvent::Token { text: scanned.text });
        }
        Ok(if ended || scanned.found {
            Some(FinishReason::Stop)
        } else {
            last.then_some(FinishReason::Length)
        })
    }

    fn usage(&self, finish_reason: FinishReason) -> EngineEvent {
        let now = (self.now)();
        let first_token = self.first_token.unwrap_or(now);
        EngineEvent::Usage(EngineUsage {
            prompt_tokens: self.prompt_tokens as u32,
            output_tokens: (self.context.len() - self.prompt_tokens) as u32,
            cached_tokens: self.cached_tokens as u32,
            prefill_ms: first_token - self.started,
            decode_ms: now - first_token,
            finish_reason,
            dropped_messages: self.dropped_messages.map(|count| count as u32),
        })
    }
}

/// Keeps what the cache has of `context`, except its last token, whose logits are needed.
fn keep_reusable(model: &mut Model, context: &[u32]) -> usize {
    model.network.keep_prefix(&context[..context.len() - 1])
}
