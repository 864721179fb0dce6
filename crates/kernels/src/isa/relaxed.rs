//! Relaxed SIMD: one instruction for the byte dot product, one for the multiply-add.

use std::arch::wasm32::{f32x4_relaxed_madd, i32x4_relaxed_dot_i8x16_i7x16_add, i32x4_splat};

use bytemuck::cast;
use wide::{f32x4, i8x16, i32x4, u8x16};

/// Four activations, a byte each.
pub type Quad = i32;

#[inline(always)]
pub fn quads(bytes: i8x16) -> [Quad; 4] {
    cast(bytes)
}

/// The codes are the second operand: x86 and Arm agree only when that one is in 0..=127.
#[inline(always)]
pub fn dot(sums: i32x4, codes: u8x16, quad: &Quad) -> i32x4 {
    cast(i32x4_relaxed_dot_i8x16_i7x16_add(i32x4_splat(*quad), cast(codes), cast(sums)))
}

#[inline(always)]
pub fn mul_add(a: f32x4, b: f32x4, c: f32x4) -> f32x4 {
    cast(f32x4_relaxed_madd(cast(a), cast(b), cast(c)))
}
