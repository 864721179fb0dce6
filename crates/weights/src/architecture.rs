//! The shape of a decoder: Llama's, with the switches that make it Qwen2's or Qwen3's.

use inbrowser_contract::engine::Dtype;
use inbrowser_kernels::{BLOCK, HEAD_ALIGN, Heads, KvCache};
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::part::NAMES;
use crate::{Encoding, Error, Part, Result, Slot};

/// The weights must leave room in 4 GiB for the tokenizer and a short chat.
const MAX_WEIGHT_BYTES: u64 = 3_900_000_000;

/// Everything that decides a model's forward pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the field's own words")]
pub struct Architecture {
    pub layers: usize,
    pub hidden_size: usize,
    pub mlp_size: usize,
    pub vocab_size: usize,
    pub query_heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub context_window: usize,
    pub norm_epsilon: f32,
    pub rope_theta: f32,
    /// Llama 3's scaling, as config.json gives it.
    pub rope_scaling: Option<RopeScaling>,
    /// The same scaling as GGUF gives it: a tensor of divisors.
    pub rope_factors: bool,
    /// The embedding table is also the output matrix.
    pub tied_output: bool,
    /// Qwen2 adds a bias to queries, keys and values.
    pub qkv_bias: bool,
    /// Qwen3 normalises each query and key head.
    pub qk_norm: bool,
}

/// Llama 3 slows its low rotary frequencies by `factor`, and blends those in between.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are config.json's")]
pub struct RopeScaling {
    pub factor: f32,
    pub low_freq_factor: f32,
    pub high_freq_factor: f32,
    pub original_max_position_embeddings: f32,
}

impl Architecture {
    /// Refuses a shape that is senseless, or that the kernels cannot run. The other methods rely
    /// on it not to overflow.
    pub fn validate(&self) -> Result<()> {
        let sizes = [
            ("number of layers", self.layers, 1, 1 << 10),
            ("hidden size", self.hidden_size, BLOCK, 1 << 16),
            ("intermediate size", self.mlp_size, BLOCK, 1 << 18),
            ("vocabulary size", self.vocab_size, 1, 1 << 21),
            ("number of heads", self.query_heads, 1, 1 << 9),
            ("number of KV heads", self.kv_heads, 1, 1 << 9),
            ("head size", self.head_size, HEAD_ALIGN, 1 << 9),
            ("context length", self.context_window, 1, 1 << 24),
        ];
        for (name, size, step, most) in sizes {
            ensure!((1..=most).contains(&size), "its {name} is {size}, not from 1 to {most}");
            if !size.is_multiple_of(step) {
                return Err(Error::Unsupported(format!(
                    "a {name} of {size}, no multiple of {step},"
                )));
            }
        }
        ensure!(
            self.query_heads.is_multiple_of(self.kv_heads),
            "its KV heads do not divide its heads"
        );
        ensure!(
            (self.query_heads * self.head_size).is_multiple_of(BLOCK),
            "its heads are too narrow"
        );
        ensure!(
            self.norm_epsilon > 0.0 && self.norm_epsilon < 1.0,
            "its norm epsilon is out of range"
        );
        ensure!(
            self.rope_theta >= 1.0 && self.rope_theta.is_finite(),
            "its RoPE base is out of range"
        );
        Ok(())
    }

    /// Refuses a model that would not fit in memory as `dtype`.
    pub fn check_fits(&self, dtype: Dtype) -> Result<()> {
        match self.weight_bytes(dtype) {
            ..=MAX_WEIGHT_BYTES => Ok(()),
            bytes => Err(Error::TooLarge(bytes / 1_000_000)),
        }
    }

    /// The shape of attention.
    pub fn heads(&self) -> Heads {
        Heads { query: self.query_heads, kv: self.kv_heads, size: self.head_size }
    }

    /// The `[rows, columns]` of a tensor, or `None` if this model has no such tensor.
    pub fn shape(&self, Slot { part, layer }: Slot) -> Option<[usize; 2]> {
        let layers = if part < Part::AttentionNorm { 1 } else { self.layers };
        let (hidden, head) = (self.hidden_size, self.head_size);
        let (queries, keys) = (self.query_heads * head, self.kv_heads * head);
        let (present, shape) = match part {
            Part::Embedding => (true, [self.vocab_size, hidden]),
            Part::Output => (!self.tied_output, [self.vocab_size, hidden]),
            Part::OutputNorm | Part::AttentionNorm | Part::MlpNorm => (true, [1, hidden]),
            Part::RopeFactors => (self.rope_factors, [1, head / 2]),
            Part::Query => (true, [queries, hidden]),
            Part::Key | Part::Value => (true, [keys, hidden]),
            Part::QueryBias => (self.qkv_bias, [1, queries]),
            Part::KeyBias | Part::ValueBias => (self.qkv_bias, [1, keys]),
            Part::QueryNorm | Part::KeyNorm => (self.qk_norm, [1, head]),
            Part::AttentionOutput => (true, [hidden, queries]),
            Part::Gate | Part::Up => (true, [self.mlp_size, hidden]),
            Part::Down => (true, [hidden, self.mlp_size]),
        };
        (present && usize::from(layer) < layers).then_some(shape)
    }

    /// Every tensor of the model, with its shape.
    pub fn tensors(&self) -> impl Iterator<Item = (Slot, [usize; 2])> {
        let slots =
            (0..self.layers as u16).flat_map(|layer| NAMES.map(|(part, ..)| Slot { part, layer }));
        slots.filter_map(|slot| Some((slot, self.shape(slot)?)))
    }

    /// How a tensor is held. `q4` keeps a byte a weight where rounding costs the most for its size.
    pub fn encoding(&self, Slot { part, layer }: Slot, dtype: Dtype) -> Encoding {
        let edge = self.layers.div_ceil(8);
        let sensitive = match part {
            Part::Embedding | Part::Output | Part::Value => true,
            // The first and last layers write the few huge activations that the rest depend on.
            Part::Down => !(edge..self.layers - edge).contains(&layer.into()),
            _ if part.is_matrix() => false,
            _ => return Encoding::F32,
        };
        if sensitive || dtype == Dtype::Q8 { Encoding::Q8 } else { Encoding::Q4 }
    }

    /// The memory that the weights take as `dtype`.
    pub fn weight_bytes(&self, dtype: Dtype) -> u64 {
        self.tensors().map(|(slot, shape)| self.encoding(slot, dtype).bytes(shape)).sum()
    }

    /// The memory beside the weights and the KV cache. Most is the tokenizer and a grammar's copy.
    pub fn working_bytes(&self) -> u64 {
        (self.vocab_size as u64 * 1500).max(96_000_000)
    }

    /// The memory that each token of a chat takes.
    pub fn kv_bytes_per_token(&self) -> u64 {
        (self.layers * KvCache::bytes_per_position(self.heads())) as u64
    }
}
