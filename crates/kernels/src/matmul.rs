//! `x · Wᵀ` over packed weights.

use std::hint::black_box;
use std::ops::Range;

use bytemuck::cast_ref;
use wide::f32x4;

use crate::activations::{ActivationBlock, Activations, GROUP};
use crate::isa::mul_add;
use crate::matrix::{Matrix, Tiles};
use crate::pool::{Output, Pool};
use crate::quant::{BLOCK, Format};
use crate::tile::{Q4Block, Rows, TILE_ROWS, Weights};

/// One token is bound by memory, and a core fetches several streams faster than one.
const STREAMS: usize = 2;

/// Each group of tokens in turn passes over this much of the weights, which stays in a core's own
/// cache. The first group thus reads memory in one long stream. With a tile at a time, the stream
/// kept stopping, and eight tokens took a quarter longer.
const PANEL_BYTES: usize = 256 << 10;

/// Up to this many tokens, 4-bit weights are unpacked for each group rather than widened once.
const NARROW_TOKENS: usize = 3 * GROUP;

/// The multiplications that repay a claim on the pool: about two microseconds of them.
const SHORTEST_RUN: usize = 1 << 16;

/// Multiplies `x`, shaped `[tokens, columns]`, by each of `matrices`, which all have that many
/// columns. The results stand side by side: `[tokens, rows of all matrices]`.
pub fn matmul(pool: &Pool, matrices: &[Matrix], x: &[f32]) -> Vec<f32> {
    let columns = matrices[0].columns();
    assert!(matrices.iter().all(|m| m.columns() == columns) && x.len().is_multiple_of(columns));
    let x = Activations::round(x, columns);
    let width = matrices.iter().map(Matrix::rows).sum::<usize>();
    let mut y = vec![0.0; x.tokens() * width];

    let task = |run: Range<usize>, y: &Output| {
        let mut first_tile = 0;
        for matrix in matrices {
            let end = first_tile + matrix.rows() / TILE_ROWS;
            let tiles = run.start.clamp(first_tile, end)..run.end.clamp(first_tile, end);
            let blocks = columns / BLOCK;
            let own = (tiles.start - first_tile) * blocks..(tiles.end - first_tile) * blocks;
            let product = Product { x: &x, y, width, blocks, first_tile: tiles.start };
            match &matrix.tiles {
                Tiles::Q8(weights) => product.run(&weights[own]),
                Tiles::Q4(weights) if x.tokens() <= NARROW_TOKENS => product.run(&weights[own]),
                Tiles::Q4(weights) => product.run_widened(&weights[own]),
            }
            first_tile = end;
        }
    };
    let shortest_run = SHORTEST_RUN.div_ceil(TILE_ROWS * columns * x.tokens());
    // SAFETY: a unit is a tile, and a tile writes only its own rows of each token.
    #[allow(unsafe_code)]
    unsafe {
        pool.fill(&mut y, width / TILE_ROWS, shortest_run, task);
    }
    y
}

/// One thread's share of a product: consecutive tiles, from `first_tile` of the output on.
#[derive(Clone, Copy)]
struct Product<'a> {
    x: &'a Activations,
    y: &'a Output<'a>,
    width: usize,
    blocks: usize,
    first_tile: usize,
}

impl Product<'_> {
    fn run<W: Weights>(self, weights: &[W]) {
        let tiles = weights.len() / self.blocks;
        let stride = if self.x.tokens() == 1 { tiles / STREAMS } else { 0 };
        for (_, x) in self.x.groups().take(1) {
            for tile in 0..stride {
                self.pass::<_, STREAMS, 1>(
                    weights,
                    std::array::from_fn(|i| tile + i * stride),
                    0,
                    x,
                );
            }
        }
        let panel = PANEL_BYTES.div_ceil(self.blocks * size_of::<W>());
        for first in (stride * STREAMS..tiles).step_by(panel) {
            for (token, x) in self.x.groups() {
                for tile in first..tiles.min(first + panel) {
                    match x.len() / self.blocks {
                        1 => self.pass::<_, 1, 1>(weights, [tile], token, x),
                        2 => self.pass::<_, 1, 2>(weights, [tile], token, x),
                        3 => self.pass::<_, 1, 3>(weights, [tile], token, x),
                        _ => self.pass::<_, 1, GROUP>(weights, [tile], token, x),
                    }
                }
            }
        }
    }

    fn run_widened(self, weights: &[Q4Block]) {
        let mut wide = Vec::new();
        for (first_tile, tile) in (self.first_tile..).zip(weights.chunks_exact(self.blocks)) {
            wide.clear();
            wide.extend(tile.iter().map(Q4Block::widen));
            Self { first_tile, ..self }.run(&wide);
        }
    }

    /// Multiplies some tiles by one group of tokens, with all sums in registers.
    #[inline(never)]
    fn pass<W: Weights, const TILES: usize, const TOKENS: usize>(
        self,
        weights: &[W],
        tiles: [usize; TILES],
        first_token: usize,
        x: &[ActivationBlock],
    ) {
        let x = x.as_chunks::<TOKENS>().0;
        let weights = tiles.map(|tile| &weights[tile * self.blocks..][..x.len()]);
        let mut sums = [[[f32x4::ZERO; 2]; TOKENS]; TILES];
        let never = black_box(usize::MAX);
        for (block, x) in x.iter().enumerate() {
            accumulate(std::array::from_fn(|tile| &weights[tile][block]), x, never, &mut sums);
        }
        for (tile, sums) in tiles.into_iter().zip(sums) {
            for (token, rows) in (first_token..).zip(&sums) {
                let rows: &[f32; TILE_ROWS] = cast_ref::<Rows<f32x4>, _>(rows);
                self.y.write(token * self.width + (self.first_tile + tile) * TILE_ROWS, rows);
            }
        }
    }
}

/// Adds one block's share to `sums`. This is the one place where a product becomes a float.
#[inline(always)]
fn accumulate<W: Weights, const TILES: usize, const TOKENS: usize>(
    weights: [&W; TILES],
    x: &[ActivationBlock; TOKENS],
    never: usize,
    sums: &mut [[Rows<f32x4>; TOKENS]; TILES],
) {
    let mut dots = [std::array::from_fn::<_, TOKENS, _>(|token| [W::start(&x[token]); 2]); TILES];
    for step in 0..W::STEPS {
        // Left alone, LLVM nests each sum's steps into one wasm expression, which loads every
        // operand first and spills most. A branch that is never taken keeps the steps apart, and
        // makes prefill 1.5 times as fast.
        if step > 0 && step >= never {
            break;
        }
        for tile in 0..TILES {
            for token in 0..TOKENS {
                for half in 0..2 {
                    let dots = &mut dots[tile][token][half];
                    *dots = weights[tile].step(step, half, &x[token], *dots);
                }
            }
        }
    }
    for tile in 0..TILES {
        let scales = weights[tile].scales();
        for token in 0..TOKENS {
            for half in 0..2 {
                let dots = weights[tile].finish(half, &x[token], dots[tile][token][half]);
                let scale = scales[half] * f32x4::splat(x[token].scale);
                let sum = &mut sums[tile][token][half];
                *sum = mul_add(f32x4::from_i32x4(dots), scale, *sum);
            }
        }
    }
}

/// Whether this machine gives the known product of the extreme codes and activations. Relaxed SIMD
/// leaves room to differ, so a runtime is asked before it is trusted.
pub fn self_check() -> bool {
    let Ok(mut matrix) = Matrix::with_capacity(Format::Q8, TILE_ROWS, BLOCK) else { return false };
    let one = [0x80, 0x3f];
    let rows = [127, 0, 1, 63, 64, 65, 100, 126];
    matrix.push_rows(&rows.map(|code| [&one[..], &[code; BLOCK]].concat()).concat());
    let x = black_box([[-127.0; BLOCK], [127.0; BLOCK]]);
    let expected = x.map(|x| rows.map(|code| (f32::from(code) - 64.0) * x[0] * BLOCK as f32));
    matmul(&Pool::default(), &[matrix], x.as_flattened()) == expected.as_flattened()
}
