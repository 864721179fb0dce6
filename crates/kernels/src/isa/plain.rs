//! Plain 128-bit SIMD: Safari, and every native target.

use bytemuck::cast;
use wide::{f32x4, i8x16, i16x8, i32x4, u8x16};

/// Four activations, as two pairs of 16-bit lanes.
///
/// The only plain dot product takes 16-bit lanes. Read as one, two codes are `even + 256 * odd`.
/// Rather than mask `odd` out of every weight, the second pair takes its share back.
#[derive(Clone, Copy, Default)]
pub struct Quad {
    even: i32,
    odd_less_256_even: i32,
}

#[inline(always)]
pub fn quads(bytes: i8x16) -> [Quad; 4] {
    let pairs: i16x8 = cast(bytes);
    let even_high: i16x8 = pairs << 8;
    let even: [i32; 4] = cast::<i16x8, _>(even_high >> 8);
    let odd: [i32; 4] = cast::<i16x8, _>((pairs >> 8) - even_high);
    [0, 1, 2, 3].map(|i| Quad { even: even[i], odd_less_256_even: odd[i] })
}

#[inline(always)]
pub fn dot(sums: i32x4, codes: u8x16, quad: &Quad) -> i32x4 {
    let pairs: i16x8 = cast(codes);
    let odd: i16x8 = pairs >> 8;
    sums + pairs.dot(cast(i32x4::splat(quad.even)))
        + odd.dot(cast(i32x4::splat(quad.odd_less_256_even)))
}

#[inline(always)]
pub fn mul_add(a: f32x4, b: f32x4, c: f32x4) -> f32x4 {
    a * b + c
}
