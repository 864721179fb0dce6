//! The stored form of weights: each row is a run of blocks, and a block is a little-endian 16-bit
//! header and the codes of 32 weights. It knows nothing of tiles or instruction sets.

use bytemuck::cast;
use wide::{f32x4, i32x4, u8x16};

use crate::lanes;

/// How many weights share a scale.
pub const BLOCK: usize = 32;

/// The 7-bit code that means 0.
pub(crate) const ZERO_CODE: i32 = 64;

/// The bits of a `q4` header that hold its base. The rest are its scale.
pub(crate) const BASE_MASK: u16 = 0x3f;

/// Turns a `q4` header's scale bits, moved up by 12, into an `f32` from 2^-30 to under 4.
pub(crate) const SCALE_BIAS: u32 = 97 << 23;

/// How a matrix holds its weights. In both, `weight = scale * (code - 64)` with a 7-bit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The header is a bfloat16 scale, and each code has a byte.
    Q8,
    /// The header is a scale (5 bits of exponent, 5 of mantissa) and a 6-bit base. Byte `i` has the
    /// nibbles of weights `i` (low) and `i + 16` (high), and `code = base + 4 * nibble`.
    Q4,
}

impl Format {
    /// The stored size of a row of `columns` weights.
    pub const fn row_bytes(self, columns: usize) -> usize {
        let codes = match self {
            Self::Q8 => BLOCK,
            Self::Q4 => BLOCK / 2,
        };
        columns / BLOCK * (2 + codes)
    }

    /// Appends the stored form of `weights`, a whole number of blocks.
    pub fn pack(self, weights: &[f32], stored: &mut Vec<u8>) {
        for &block in weights.as_chunks::<BLOCK>().0 {
            match self {
                Self::Q8 => pack_q8(cast(block), stored),
                Self::Q4 => pack_q4(cast(block), searching_grids(&cast(block)), stored),
            }
        }
    }

    /// Appends, as [`Q4`](Self::Q4), weights that were rounded to 4 bits before. It finds the
    /// levels that they are on, so that they are not rounded a second time.
    pub fn repack_q4(weights: &[f32], stored: &mut Vec<u8>) {
        for &block in weights.as_chunks::<BLOCK>().0 {
            pack_q4(cast(block), recovered_grids(block), stored);
        }
    }
}

type Block = [f32x4; BLOCK / 4];

/// The lowest and highest weight, or 0 where that is lower or higher.
#[inline(always)]
fn range(block: &Block) -> (f32, f32) {
    let lowest = -lanes::max(block.iter().map(|&v| -v));
    (lowest.min(0.0), lanes::max(block.iter().copied()).max(0.0))
}

/// The nearest of the levels `0..=top` to `weight * gain + zero`.
#[inline(always)]
fn levels(block: &Block, gain: f32, zero: f32, top: i32) -> [i32x4; BLOCK / 4] {
    let (gain, zero) = (f32x4::splat(gain), f32x4::splat(zero));
    block.map(|v| lanes::round(v * gain + zero).max(i32x4::ZERO).min(i32x4::splat(top)))
}

#[inline(always)]
fn bytes(levels: [i32x4; BLOCK / 4]) -> [u8x16; 2] {
    let [a, b, c, d, e, f, g, h] = levels;
    let words = [(a, b), (c, d), (e, f), (g, h)].map(|(low, high)| lanes::narrow(low, high));
    cast::<_, [wide::i16x16; 2]>(words).map(|words| cast(wide::i8x16::from_i16x16_saturate(words)))
}

fn pack_q8(block: Block, stored: &mut Vec<u8>) {
    // The largest weight takes the one level, -64, that has no mirror image.
    let (lowest, highest) = range(&block);
    let largest = if highest > -lowest { highest } else { lowest };
    let header = ((largest / -64.0).to_bits().saturating_add(0x8000) >> 16) as u16;
    let scale = f32::from_bits(u32::from(header) << 16);
    let gain = lanes::gain(scale.abs(), scale.signum());
    stored.extend(header.to_le_bytes());
    stored.extend(cast::<_, [u8; 32]>(bytes(levels(&block, gain, ZERO_CODE as f32, 127))));
}

/// The 16 evenly spaced values that a `q4` block can hold.
#[derive(Clone, Copy)]
struct Grid {
    header: u16,
}

impl Grid {
    /// The storable grid nearest to the one that is centred on `middle` and moves by `step`.
    fn near(middle: f32, step: f32) -> Self {
        let bits = (step / 4.0).to_bits().saturating_add(1 << 17).saturating_sub(SCALE_BIAS) >> 12;
        let scale_only = Self { header: bits.min(0xffff) as u16 & !BASE_MASK };
        if scale_only.header == 0 {
            // Too small to scale. With this base, a nibble of 8 is exactly 0.
            return Self { header: 32 };
        }
        let base = middle * 4.0 / scale_only.step() + (ZERO_CODE - 30) as f32;
        Self { header: scale_only.header | ((base + 0.5) as u16).min(BASE_MASK) }
    }

    fn step(self) -> f32 {
        4.0 * f32::from_bits((u32::from(self.header & !BASE_MASK) << 12) + SCALE_BIAS)
    }

    /// The nibble, not a whole one, that would mean 0.
    fn zero(self) -> f32 {
        (ZERO_CODE - i32::from(self.header & BASE_MASK)) as f32 / 4.0
    }

    #[inline(always)]
    fn nibbles(self, block: &Block) -> [i32x4; BLOCK / 4] {
        levels(block, 1.0 / self.step(), self.zero(), 15)
    }

    /// The squared error of `block` on this grid, and the grid that fits the same nibbles best.
    #[inline(always)]
    fn refit(self, block: &Block, mean: f32) -> (f32, Self) {
        let (step, zero) = (f32x4::splat(self.step()), f32x4::splat(self.zero()));
        let [mut error, mut sum, mut squares, mut products] = [f32x4::ZERO; 4];
        for (&weight, nibble) in block.iter().zip(self.nibbles(block)) {
            let nibble = f32x4::from_i32x4(nibble);
            let miss = (nibble - zero) * step - weight;
            error += miss * miss;
            sum += nibble;
            squares += nibble * nibble;
            products += nibble * weight;
        }
        let sum = sum.reduce_add();
        let spread = squares.reduce_add() - sum * sum / BLOCK as f32;
        let step = (products.reduce_add() - sum * mean) / spread;
        let middle = mean + (7.5 - sum / BLOCK as f32) * step;
        (
            error.reduce_add(),
            if step > 0.0 && spread > 0.0 { Self::near(middle, step) } else { self },
        )
    }
}

/// Grids that span a little more or less than the block's range.
fn searching_grids(block: &Block) -> [Grid; 4] {
    let (lowest, highest) = range(block);
    [15.0, 15.5, 16.0, 14.5]
        .map(|steps| Grid::near((lowest + highest) / 2.0, (highest - lowest) / steps))
}

/// Grids whose step is the smallest gap between two weights, and one for when that misleads.
fn recovered_grids(mut weights: [f32; BLOCK]) -> [Grid; 3] {
    weights.sort_unstable_by(f32::total_cmp);
    let gaps = weights.windows(2).map(|pair| pair[1] - pair[0]);
    let step = gaps.filter(|&gap| gap > 0.0).fold(f32::INFINITY, f32::min);
    let middles = [weights[0] + 7.5 * step, weights[BLOCK - 1] - 7.5 * step];
    let [from_below, from_above] = middles.map(|middle| Grid::near(middle, step));
    [searching_grids(&cast(weights))[0], from_below, from_above]
}

/// Stores `block` on the best of `grids` and of their refits.
fn pack_q4<const N: usize>(block: Block, mut grids: [Grid; N], stored: &mut Vec<u8>) {
    let mean = block.into_iter().fold(f32x4::ZERO, |sum, v| sum + v).reduce_add() / BLOCK as f32;
    let (mut least, mut best) = (f32::INFINITY, grids[0]);
    for _ in 0..2 {
        for grid in &mut grids {
            let (error, refit) = grid.refit(&block, mean);
            if error < least {
                (least, best) = (error, *grid);
            }
            *grid = refit;
        }
    }
    let [low, high] = bytes(best.nibbles(&block));
    stored.extend(best.header.to_le_bytes());
    stored.extend((low | high << 4u32).to_array());
}
