//! Activations rounded to 8 bits, a block of 32 at a time.

use bytemuck::cast;
use wide::{f32x4, i8x16, i32x4};

use crate::isa::{self, Quad};
use crate::lanes;
use crate::quant::{BLOCK, ZERO_CODE};

/// How many tokens share one pass over the weights. Their sums just fit in registers.
pub const GROUP: usize = 4;

/// 32 activations of one token.
#[derive(Clone, Copy, Default)]
pub struct ActivationBlock {
    pub quads: [Quad; BLOCK / 4],
    pub scale: f32,
    /// The sum of the 32 integers, times the weights' offset: where a dot product starts.
    pub offset: i32,
    /// That sum alone.
    pub sum: i32,
}

impl ActivationBlock {
    #[inline(always)]
    fn round(values: &[f32; BLOCK]) -> Self {
        let values: [f32x4; 8] = cast(*values);
        let largest = lanes::max(values.into_iter().map(f32x4::abs));
        let gain = f32x4::splat(lanes::gain(largest, 127.0));
        let ints = values.map(|v| lanes::round(v * gain));
        let sum = ints.into_iter().fold(i32x4::ZERO, |sum, v| sum + v).reduce_add();

        let mut quads = [Quad::default(); BLOCK / 4];
        for (quads, &[a, b, c, d]) in quads.as_chunks_mut().0.iter_mut().zip(ints.as_chunks().0) {
            let words = [lanes::narrow(a, b), lanes::narrow(c, d)];
            *quads = isa::quads(i8x16::from_i16x16_saturate(cast(words)));
        }
        Self { quads, scale: largest / 127.0, offset: -ZERO_CODE * sum, sum }
    }
}

/// A batch of tokens in the order that matmul reads it: `[group][block][token of the group]`.
pub struct Activations {
    blocks: Vec<ActivationBlock>,
    blocks_per_token: usize,
}

impl Activations {
    /// Rounds `values`, shaped `[tokens, columns]`.
    pub fn round(values: &[f32], columns: usize) -> Self {
        let blocks_per_token = columns / BLOCK;
        let mut blocks = Vec::with_capacity(values.len() / BLOCK);
        for group in values.as_chunks().0.chunks(GROUP * blocks_per_token) {
            for block in 0..blocks_per_token {
                for values in group[block..].iter().step_by(blocks_per_token) {
                    blocks.push(ActivationBlock::round(values));
                }
            }
        }
        Self { blocks, blocks_per_token }
    }

    pub fn tokens(&self) -> usize {
        self.blocks.len() / self.blocks_per_token
    }

    /// Each group's first token and blocks. All but the last have [`GROUP`] tokens.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &[ActivationBlock])> {
        (0..).step_by(GROUP).zip(self.blocks.chunks(GROUP * self.blocks_per_token))
    }
}
