//! Chooses the next token, with one random draw for each that is sampled.

use std::collections::BTreeSet;

use candle_core::{Device, Tensor};
use candle_transformers::generation::{self, LogitsProcessor};
use inbrowser_contract::Sampling;
use inbrowser_weights::SamplingDefaults;

use crate::{Error, Result};

/// Tokens that together are less likely than this are never drawn. candle sorts every candidate,
/// and for a whole vocabulary that takes half as long as the forward pass.
const NEGLIGIBLE: f32 = 1e-4;

pub struct Sampler {
    temperature: f32,
    /// `None` is greedy.
    draw: Option<LogitsProcessor>,
    top_k: usize,
    penalty: f32,
    seen: BTreeSet<u32>,
}

impl Sampler {
    pub fn new(opts: Sampling, defaults: &SamplingDefaults, prompt: &[u32], entropy: u64) -> Self {
        let temperature = opts.temperature.or(defaults.temperature).unwrap_or(0.0);
        let p = opts.top_p.or(defaults.top_p).unwrap_or(1.0);
        let seed = opts.seed.map_or(entropy, i64::cast_unsigned);
        let greedy = temperature < 1e-5 || p <= 0.0;
        let penalty = opts.repetition_penalty.or(defaults.repetition_penalty).unwrap_or(1.0) as f32;
        Self {
            temperature: temperature as f32,
            draw: (!greedy).then(|| {
                LogitsProcessor::from_sampling(seed, generation::Sampling::TopP { p, temperature })
            }),
            top_k: opts
                .top_k
                .or(defaults.top_k)
                .filter(|&k| k > 0)
                .map_or(usize::MAX, |k| k as usize),
            penalty,
            seen: if penalty == 1.0 { BTreeSet::new() } else { prompt.iter().copied().collect() },
        }
    }

    /// Notes a token of the answer, for the repetition penalty.
    pub fn saw(&mut self, token: u32) {
        if self.penalty != 1.0 {
            self.seen.insert(token);
        }
    }

    /// Chooses among the tokens whose bit is set in `allowed`, or among all.
    pub fn sample(&mut self, logits: &mut [f32], allowed: Option<&[u32]>) -> Result<u32> {
        for &token in &self.seen {
            let logit = &mut logits[token as usize];
            *logit = if *logit > 0.0 { *logit / self.penalty } else { *logit * self.penalty };
        }
        if let Some(allowed) = allowed {
            for (logits, word) in
                logits.chunks_mut(32).zip(allowed.iter().chain(std::iter::repeat(&0)))
            {
                let banned = logits.iter_mut().enumerate().filter(|(bit, _)| word >> bit & 1 == 0);
                banned.for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
            }
        }

        let tokens = || (0..).zip(logits.iter().copied());
        let (best, highest) = tokens()
            .fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best });
        if !highest.is_finite() {
            return Err(Error::bad_model("it gives no token a finite score"));
        }
        let Some(draw) = &mut self.draw else { return Ok(best) };

        let floor = highest + self.temperature * (NEGLIGIBLE / logits.len() as f32).ln();
        let mut candidates: Vec<(u32, f32)> =
            tokens().filter(|&(_, logit)| logit >= floor).collect();
        if self.top_k < candidates.len() {
            candidates.select_nth_unstable_by(self.top_k, |a, b| b.1.total_cmp(&a.1));
            candidates.truncate(self.top_k);
        }
        let scores: Vec<f32> = candidates.iter().map(|&(_, logit)| logit).collect();
        let drawn = draw.sample(&Tensor::from_vec(scores, candidates.len(), &Device::Cpu)?)?;
        Ok(candidates[drawn as usize].0)
    }
}
