//! A model's list of layers. Every activation is a candle tensor shaped `[tokens, features]`.

use candle_core::{Device, Tensor};
use inbrowser_kernels::{Heads, KvCache, Pool};
use inbrowser_weights::{Architecture, Part};

use super::attention::Attention;
use super::ops::{Linear, RmsNorm, swiglu};
use super::rope::{Positions, Rope};
use super::tensors::Tensors;
use crate::{Error, Logits, Result};

pub struct Layer {
    attention_norm: RmsNorm,
    query_key_value: Linear,
    attention: Attention,
    attention_output: Linear,
    mlp_norm: RmsNorm,
    gate_up: Linear,
    down: Linear,
}

impl Layer {
    pub fn forward(
        &self,
        x: &Tensor,
        positions: &Positions,
        cache: &mut KvCache,
        pool: &Pool,
    ) -> candle_core::Result<Tensor> {
        let qkv = self.query_key_value.forward(&self.attention_norm.forward(x)?, pool)?;
        let attended = self.attention.forward(&qkv, positions, cache, pool)?;
        let x = (x + self.attention_output.forward(&attended, pool)?)?;

        let gate_up = self.gate_up.forward(&self.mlp_norm.forward(&x)?, pool)?;
        x + self.down.forward(&swiglu(&gate_up)?, pool)?
    }
}

pub struct Weights {
    embedding: Linear,
    pub layers: Vec<Layer>,
    output_norm: RmsNorm,
    /// `None` where the embedding table serves.
    output: Option<Linear>,
    pub rope: Rope,
    pub heads: Heads,
    vocab_size: usize,
}

impl Weights {
    pub fn new(architecture: &Architecture, mut tensors: Tensors) -> Result<Self> {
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
            heads: architecture.heads(),
            vocab_size: architecture.vocab_size,
        })
    }

    /// What one more token in a small batch costs, as a share of the first.
    pub fn extra_token_cost(&self) -> f32 {
        self.layers[0].gate_up.0[0].extra_token_cost()
    }

    pub fn embed(&self, tokens: &[u32]) -> Result<Tensor> {
        if let Some(token) = tokens.iter().find(|&&token| token as usize >= self.vocab_size) {
            return Err(Error::bad_model(format!("it has no token {token}")));
        }
        let rows: Vec<f32> =
            tokens.iter().flat_map(|&token| self.embedding.row(token as usize)).collect();
        Ok(Tensor::from_vec(rows, (tokens.len(), ()), &Device::Cpu)?)
    }

    /// The logits of each row of `x`, which has been through the last layer.
    pub fn logits(&self, x: &Tensor, pool: &Pool) -> Result<Vec<Logits>> {
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        let mut rows = output.forward(&self.output_norm.forward(x)?, pool)?.to_vec2()?;
        // The matrix is padded to whole tiles.
        rows.iter_mut().for_each(|row| row.truncate(self.vocab_size));
        Ok(rows)
    }
}
