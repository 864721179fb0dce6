//! The tensors that a model is made of.

use std::fmt;

use inbrowser_kernels::{Format, TILE_ROWS};
use serde::{Deserialize, Serialize};

/// A tensor's job. The numbers are stored in packed models.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "`NAMES` gives each its name in the field's two formats")]
pub enum Part {
    Embedding = 0,
    Output = 1,
    OutputNorm = 2,
    RopeFactors = 3,
    AttentionNorm = 4,
    Query = 5,
    Key = 6,
    Value = 7,
    QueryBias = 8,
    KeyBias = 9,
    ValueBias = 10,
    QueryNorm = 11,
    KeyNorm = 12,
    AttentionOutput = 13,
    MlpNorm = 14,
    Gate = 15,
    Up = 16,
    Down = 17,
}

impl Part {
    /// Whether it is a packed matrix, and not one row of floats.
    pub fn is_matrix(self) -> bool {
        use Part::*;
        matches!(
            self,
            Embedding | Output | Query | Key | Value | AttentionOutput | Gate | Up | Down
        )
    }
}

/// Each part with its name in safetensors and in GGUF. `#` stands for the layer.
pub(crate) const NAMES: [(Part, &str, &str); 18] = [
    (Part::Embedding, "model.embed_tokens.weight", "token_embd.weight"),
    (Part::Output, "lm_head.weight", "output.weight"),
    (Part::OutputNorm, "model.norm.weight", "output_norm.weight"),
    (Part::RopeFactors, "rope_freqs.weight", "rope_freqs.weight"),
    (Part::AttentionNorm, "model.layers.#.input_layernorm.weight", "blk.#.attn_norm.weight"),
    (Part::Query, "model.layers.#.self_attn.q_proj.weight", "blk.#.attn_q.weight"),
    (Part::Key, "model.layers.#.self_attn.k_proj.weight", "blk.#.attn_k.weight"),
    (Part::Value, "model.layers.#.self_attn.v_proj.weight", "blk.#.attn_v.weight"),
    (Part::QueryBias, "model.layers.#.self_attn.q_proj.bias", "blk.#.attn_q.bias"),
    (Part::KeyBias, "model.layers.#.self_attn.k_proj.bias", "blk.#.attn_k.bias"),
    (Part::ValueBias, "model.layers.#.self_attn.v_proj.bias", "blk.#.attn_v.bias"),
    (Part::QueryNorm, "model.layers.#.self_attn.q_norm.weight", "blk.#.attn_q_norm.weight"),
    (Part::KeyNorm, "model.layers.#.self_attn.k_norm.weight", "blk.#.attn_k_norm.weight"),
    (Part::AttentionOutput, "model.layers.#.self_attn.o_proj.weight", "blk.#.attn_output.weight"),
    (Part::MlpNorm, "model.layers.#.post_attention_layernorm.weight", "blk.#.ffn_norm.weight"),
    (Part::Gate, "model.layers.#.mlp.gate_proj.weight", "blk.#.ffn_gate.weight"),
    (Part::Up, "model.layers.#.mlp.up_proj.weight", "blk.#.ffn_up.weight"),
    (Part::Down, "model.layers.#.mlp.down_proj.weight", "blk.#.ffn_down.weight"),
];

/// One tensor of a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    /// Its job.
    pub part: Part,
    /// Its layer; 0 for the parts outside the layers.
    pub layer: u16,
}

impl Slot {
    /// Its name in a safetensors file.
    pub fn safetensors_name(self) -> String {
        NAMES[self.part as usize].1.replace('#', &self.layer.to_string())
    }

    /// Its name in a GGUF file.
    pub fn gguf_name(self) -> String {
        NAMES[self.part as usize].2.replace('#', &self.layer.to_string())
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the tensor `{}`", self.safetensors_name())
    }
}

/// How a tensor's rows are stored. The numbers are stored in packed models.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    /// Little-endian floats: norms and biases, which have one row.
    F32 = 0,
    /// [`Format::Q8`].
    Q8 = 1,
    /// [`Format::Q4`].
    Q4 = 2,
}

impl Encoding {
    pub(crate) const ALL: [Self; 3] = [Self::F32, Self::Q8, Self::Q4];

    /// The kernels' format, for a matrix.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::F32 => None,
            Self::Q8 => Some(Format::Q8),
            Self::Q4 => Some(Format::Q4),
        }
    }

    /// The stored size of a tensor. A matrix is padded to whole tiles.
    pub fn bytes(self, [rows, columns]: [usize; 2]) -> u64 {
        match self.format() {
            Some(format) => {
                rows.next_multiple_of(TILE_ROWS) as u64 * format.row_bytes(columns) as u64
            }
            None => (rows * columns * size_of::<f32>()) as u64,
        }
    }
}
