use candle_core::{Result, Tensor};
use inbrowser_kernels::{Heads, KvCache, Pool, attend};
use inbrowser_weights::{Architecture, Part};

use super::ops::{RmsNorm, apply};
use super::rope::Positions;
use super::tensors::LayerTensors;

/// One layer's grouped-query attention, from the projected queries, keys and values on.
pub struct Attention {
    heads: Heads,
    /// Empty, except in Qwen2.
    bias: Vec<f32>,
    /// For queries and for keys, in Qwen3.
    head_norms: Option<[RmsNorm; 2]>,
}

impl Attention {
    pub fn new(architecture: &Architecture, tensors: &mut LayerTensors) -> Self {
        let biases = [Part::QueryBias, Part::KeyBias, Part::ValueBias];
        let norms = [Part::QueryNorm, Part::KeyNorm];
        Self {
            heads: architecture.heads(),
            bias: biases.map(|part| tensors.vector(part)).concat(),
            head_norms: architecture.qk_norm.then(|| norms.map(|part| tensors.norm(part))),
        }
    }

    /// Each row of `qkv` is a token's query heads, then its key heads, then its value heads.
    pub fn forward(
        &self,
        qkv: &Tensor,
        positions: &Positions,
        cache: &mut KvCache,
        pool: &Pool,
    ) -> Result<Tensor> {
        let Heads { query, kv, size } = self.heads;
        apply("attention", qkv, |qkv, width| {
            let mut qkv = qkv.to_vec();
            let mut batch = Vec::new();
            let rows = qkv.chunks_exact_mut(width).zip(positions.places());
            for (token, (row, place)) in rows.enumerate() {
                row.iter_mut().zip(&self.bias).for_each(|(value, bias)| *value += bias);
                let (queries, row) = row.split_at_mut(query * size);
                let (keys, values) = row.split_at_mut(kv * size);
                if let Some([query_norm, key_norm]) = &self.head_norms {
                    query_norm.normalize(queries);
                    key_norm.normalize(keys);
                }
                positions.rotate(token, queries);
                positions.rotate(token, keys);
                cache.set(place, keys, values);
                batch.push((place, &*queries));
            }
            attend(pool, cache, &batch)
        })
    }
}
