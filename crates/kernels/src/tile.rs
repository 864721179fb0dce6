//! Weights as the kernels read them: eight rows side by side, so each lane sums its own row.

use bytemuck::{cast, cast_mut};
use wide::{f32x4, i16x8, i32x4, u8x16, u16x8, u32x4};

use crate::activations::ActivationBlock;
use crate::isa::dot;
use crate::quant::{BASE_MASK, BLOCK, SCALE_BIAS};

/// How many rows a tile has.
pub const TILE_ROWS: usize = 8;

/// One value for each row of a tile: rows 0 to 3, then rows 4 to 7.
pub type Rows<T> = [T; 2];

/// One block of each of a tile's rows. A row has `WORDS` 4-byte words of codes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TileBlock<const WORDS: usize> {
    /// Lane `i` has the headers of rows `i` (low half) and `i + 4`.
    headers: u32x4,
    words: [Rows<u8x16>; WORDS],
}

pub type Q8Block = TileBlock<8>;
pub type Q4Block = TileBlock<4>;

const _: () = assert!(size_of::<Q8Block>() == TILE_ROWS * crate::Format::Q8.row_bytes(BLOCK));
const _: () = assert!(size_of::<Q4Block>() == TILE_ROWS * crate::Format::Q4.row_bytes(BLOCK));

impl<const WORDS: usize> TileBlock<WORDS> {
    const STORED_BYTES: usize = 2 + 4 * WORDS;

    /// Appends the tiles of `stored`, whole tiles' worth of rows of `blocks` blocks each.
    pub fn extend(tiles: &mut Vec<Self>, stored: &[u8], blocks: usize) {
        let row_bytes = blocks * Self::STORED_BYTES;
        for rows in stored.chunks_exact(TILE_ROWS * row_bytes) {
            tiles.extend((0..blocks).map(|block| {
                let mut tile = Self { headers: u32x4::ZERO, words: [[u8x16::ZERO; 2]; WORDS] };
                for row in 0..TILE_ROWS {
                    let at = row * row_bytes + block * Self::STORED_BYTES;
                    tile.set_row(row, &rows[at..at + Self::STORED_BYTES]);
                }
                tile
            }));
        }
    }

    #[inline(always)]
    fn set_row(&mut self, row: usize, stored: &[u8]) {
        cast_mut::<_, [[[u8; 2]; 2]; 4]>(&mut self.headers)[row % 4][row / 4] =
            [stored[0], stored[1]];
        for (rows, word) in self.words.iter_mut().zip(stored[2..].as_chunks().0) {
            cast_mut::<_, [[u8; 4]; TILE_ROWS]>(rows)[row] = *word;
        }
    }
}

/// A block that can be multiplied.
pub trait Weights {
    /// How many steps its dot products take.
    const STEPS: usize;

    /// Each row's scale.
    fn scales(&self) -> Rows<f32x4>;

    /// Where the dot products with `x` start.
    fn start(x: &ActivationBlock) -> i32x4;

    /// Takes one step of the dot products of four rows, `half` of the tile.
    fn step(&self, step: usize, half: usize, x: &ActivationBlock, dots: i32x4) -> i32x4;

    /// Those rows' exact `sum((code - 64) * activation)`, after the last step.
    fn finish(&self, half: usize, x: &ActivationBlock, dots: i32x4) -> i32x4;
}

impl Weights for Q8Block {
    const STEPS: usize = 8;

    #[inline(always)]
    fn scales(&self) -> Rows<f32x4> {
        cast::<Rows<u32x4>, _>([self.headers << 16, self.headers & u32x4::splat(0xffff_0000)])
    }

    #[inline(always)]
    fn start(x: &ActivationBlock) -> i32x4 {
        i32x4::splat(x.offset)
    }

    #[inline(always)]
    fn step(&self, step: usize, half: usize, x: &ActivationBlock, dots: i32x4) -> i32x4 {
        dot(dots, self.words[step][half], &x.quads[step])
    }

    #[inline(always)]
    fn finish(&self, _: usize, _: &ActivationBlock, dots: i32x4) -> i32x4 {
        dots
    }
}

impl Q8Block {
    /// The 32 weights of one row.
    pub fn row(&self, row: usize) -> [f32; BLOCK] {
        let scale = cast::<_, [f32; TILE_ROWS]>(self.scales())[row];
        let codes: [u8; BLOCK] =
            cast(self.words.map(|rows| cast::<_, [u32; TILE_ROWS]>(rows)[row]));
        codes.map(|code| scale * (i32::from(code) - crate::quant::ZERO_CODE) as f32)
    }
}

impl Weights for Q4Block {
    const STEPS: usize = 4;

    #[inline(always)]
    fn scales(&self) -> Rows<f32x4> {
        let scale_bits = u32x4::splat(u32::from(!BASE_MASK) << 12);
        let halves: Rows<u32x4> = [self.headers << 12, self.headers >> 4];
        cast(halves.map(|bits| (bits & scale_bits) + u32x4::splat(SCALE_BIAS)))
    }

    #[inline(always)]
    fn start(_: &ActivationBlock) -> i32x4 {
        i32x4::ZERO
    }

    #[inline(always)]
    fn step(&self, step: usize, half: usize, x: &ActivationBlock, dots: i32x4) -> i32x4 {
        let [low, high] = nibbles(self.words[step][half]);
        dot(dot(dots, low, &x.quads[step]), high, &x.quads[step + 4])
    }

    #[inline(always)]
    fn finish(&self, half: usize, x: &ActivationBlock, dots: i32x4) -> i32x4 {
        let from_base = cast::<_, i16x8>(self.bases()[half]).dot(cast(i32x4::splat(x.sum)));
        (dots << 2) + from_base + i32x4::splat(x.offset)
    }
}

impl Q4Block {
    #[inline(always)]
    fn bases(&self) -> Rows<u32x4> {
        let mask = u32x4::splat(BASE_MASK.into());
        [self.headers & mask, self.headers >> 16 & mask]
    }

    /// The same weights, exactly, with a byte each. Worth it when many tokens share them.
    #[inline(always)]
    pub fn widen(&self) -> Q8Block {
        let [low_rows, high_rows]: Rows<u32x4> = cast(self.scales());
        let bases = self.bases().map(|base| cast::<_, u16x8>(base * u32x4::splat(0x0101_0101)));
        let mut words = [[u8x16::ZERO; 2]; 8];
        for (step, rows) in self.words.iter().enumerate() {
            for half in 0..2 {
                let code =
                    |nibble| cast::<u16x8, u8x16>((cast::<_, u16x8>(nibble) << 2) + bases[half]);
                [words[step][half], words[step + 4][half]] = nibbles(rows[half]).map(code);
            }
        }
        Q8Block { headers: low_rows >> 16 | high_rows, words }
    }
}

#[inline(always)]
fn nibbles(bytes: u8x16) -> [u8x16; 2] {
    let high: u8x16 = cast::<u16x8, _>(cast::<_, u16x8>(bytes) >> 4);
    [bytes & u8x16::splat(0x0f), high & u8x16::splat(0x0f)]
}
