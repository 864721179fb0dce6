//! The forward pass. Every activation is a candle tensor shaped `[tokens, features]`.

mod attention;
mod ops;
mod rope;
mod tensors;

use std::sync::Arc;

use candle_core::{Device, Tensor};
use inbrowser_kernels::Pool;
use inbrowser_weights::{Architecture, Part};

use self::attention::Attention;
use self::ops::{Linear, RmsNorm, swiglu};
use self::rope::{Positions, Rope};
pub use self::tensors::Tensors;
use crate::{Error, Result};

struct Layer {
    attention_norm: RmsNorm,
    query_key_value: Linear,
    attention: Attention,
    attention_output: Linear,
    mlp_norm: RmsNorm,
    gate_up: Linear,
    down: Linear,
}

impl Layer {
    fn forward(
        &mut self,
        x: &Tensor,
        positions: &Positions,
        pool: &Pool,
    ) -> candle_core::Result<Tensor> {
        let qkv = self.query_key_value.forward(&self.attention_norm.forward(x)?, pool)?;
        let attended = self.attention.forward(&qkv, positions, pool)?;
        let x = (x + self.attention_output.forward(&attended, pool)?)?;

        let gate_up = self.gate_up.forward(&self.mlp_norm.forward(&x)?, pool)?;
        x + self.down.forward(&swiglu(&gate_up)?, pool)?
    }
}

/// The weights, and the keys and values of the tokens that have been through them.
pub struct Network {
    embedding: Linear,
    layers: Vec<Layer>,
    output_norm: RmsNorm,
    /// `None` where the embedding table serves.
    output: Option<Linear>,
    rope: Rope,
    vocab_size: usize,
    pool: Arc<Pool>,
    /// The tokens that every layer has in its cache.
    cached: Vec<u32>,
}

/// A batch of tokens on its way through the layers. Dropping it leaves the cache as it was.
pub struct Pass {
    tokens: Vec<u32>,
    positions: Positions,
    hidden: Tensor,
    next_layer: usize,
}

impl Network {
    pub fn new(architecture: &Architecture, mut tensors: Tensors, pool: Arc<Pool>) -> Result<Self> {
        tensors.check_complete(architecture)?;
        let layer = |layer| {
            let mut tensors = tensors.of_layer(architecture, layer);
            Layer {
                attention_norm: tensors.norm(Part::AttentionNorm),
                query_key_value: tensors.linear(&[Part::Query, Part::Key, Part::Value]),
                attention: Attention::new(architecture, &mut tensors),
                attention_output: tensors.linear(&[Part::AttentionOutput]),
                mlp_norm: tensors.norm(Part::MlpNorm),
                gate_up: tensors.linear(&[Part::Gate, Part::Up]),
                down: tensors.linear(&[Part::Down]),
            }
        };
        let layers = (0..architecture.layers as u16).map(layer).collect();
        let mut tensors = tensors.of_layer(architecture, 0);
        Ok(Self {
            embedding: tensors.linear(&[Part::Embedding]),
            layers,
            output_norm: tensors.norm(Part::OutputNorm),
            output: (!architecture.tied_output).then(|| tensors.linear(&[Part::Output])),
            rope: Rope::new(architecture, &tensors.vector(Part::RopeFactors)),
            vocab_size: architecture.vocab_size,
            pool,
            cached: Vec::new(),
        })
    }

    /// Forgets the cached tokens from the first that differs from `tokens`. Returns how many stay.
    pub fn keep_prefix(&mut self, tokens: &[u32]) -> usize {
        let common =
            self.cached.iter().zip(tokens).take_while(|(cached, token)| cached == token).count();
        self.cached.truncate(common);
        common
    }

    /// What one more token in a small batch costs, as a share of the first.
    pub fn extra_token_cost(&self) -> f32 {
        self.layers[0].gate_up.0[0].extra_token_cost()
    }

    pub fn cached_tokens(&self) -> usize {
        self.cached.len()
    }

    /// Embeds `tokens`, which follow the cached ones.
    pub fn begin(&mut self, tokens: &[u32]) -> Result<Pass> {
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= self.vocab_size) {
            return Err(Error::bad_model(format!("it has no token {token}")));
        }
        let positions = self.cached.len()..self.cached.len() + tokens.len();
        for layer in &mut self.layers {
            layer.attention.cache.reserve(positions.end)?;
        }
        let rows: Vec<f32> =
            tokens.iter().flat_map(|&token| self.embedding.row(token as usize)).collect();
        let hidden = Tensor::from_vec(rows, (tokens.len(), ()), &Device::Cpu)?;
        Ok(Pass {
            tokens: tokens.to_vec(),
            positions: self.rope.at(positions),
            hidden,
            next_layer: 0,
        })
    }

    /// Takes `pass` through one layer. Returns whether that was the last.
    pub fn advance(&mut self, pass: &mut Pass) -> Result<bool> {
        pass.hidden =
            self.layers[pass.next_layer].forward(&pass.hidden, &pass.positions, &self.pool)?;
        pass.next_layer += 1;
        let done = pass.next_layer == self.layers.len();
        if done {
            self.cached.extend(&pass.tokens);
        }
        Ok(done)
    }

    /// The logits after each of the last `count` tokens of a finished pass.
    pub fn logits(&self, pass: &Pass, count: usize) -> Result<Vec<Vec<f32>>> {
        let last = self.output_norm.forward(&pass.hidden.narrow(
            0,
            pass.tokens.len() - count,
            count,
        )?)?;
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        let mut rows = output.forward(&last, &self.pool)?.to_vec2()?;
        // The matrix is padded to whole tiles.
        rows.iter_mut().for_each(|row| row.truncate(self.vocab_size));
        Ok(rows)
    }
}
