//! Small vector routines that the kernels share.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use wide::{f32x4, i16x8, i32x4};

use crate::isa::mul_add;

/// Adding this to a float under 2^22 rounds it, and leaves the integer in the low bits. It is two
/// instructions, where wasm's saturating conversion is seven on x86.
const ROUNDER: f32x4 = f32x4::splat(12_582_912.0);

/// `values` as vectors. The length must be a multiple of 4; the address need not be aligned.
#[inline(always)]
pub fn vectors(values: &[f32]) -> impl ExactSizeIterator<Item = f32x4> {
    cast_slice::<_, [f32; 4]>(values).iter().map(|&lanes| f32x4::from_array(lanes))
}

/// `values` as the places to store [`vectors`] in.
#[inline(always)]
pub fn slots(values: &mut [f32]) -> &mut [[f32; 4]] {
    cast_slice_mut(values)
}

/// The nearest integers.
#[inline(always)]
pub fn round(values: f32x4) -> i32x4 {
    cast::<_, i32x4>(values + ROUNDER) - cast::<_, i32x4>(ROUNDER)
}

/// Two vectors of integers as one of 16-bit integers.
#[inline(always)]
pub fn narrow(low: i32x4, high: i32x4) -> i16x8 {
    i16x8::from_i32x8_saturate(cast([low, high]))
}

/// The greatest lane of all `vectors`.
#[inline(always)]
pub fn max(vectors: impl Iterator<Item = f32x4>) -> f32 {
    vectors.fold(f32x4::splat(f32::MIN), f32x4::fast_max).fast_reduce_max()
}

/// The sum of the squares of `values`.
#[inline(always)]
pub fn sum_of_squares(values: &[f32]) -> f32 {
    vectors(values).fold(f32x4::ZERO, |sum, v| mul_add(v, v, sum)).reduce_add()
}

/// The factor that takes `magnitude` to `limit`, or 0 for a magnitude too small to scale.
#[inline(always)]
pub fn gain(magnitude: f32, limit: f32) -> f32 {
    if magnitude > 1e-30 { limit / magnitude } else { 0.0 }
}

/// 2 to the power of `x`, for `x` up to 126, within four parts in a million. Below 2^-80 it stays
/// there, so that no later product is a slow subnormal. `wide`'s own takes four times as long.
#[inline(always)]
pub fn exp2(x: f32x4) -> f32x4 {
    const HIGHEST_FIRST: [f32; 5] =
        [0.009_570_1, 0.055_917_86, 0.240_247_44, 0.693_121_8, 0.999_999_3];
    let x = x.fast_max(f32x4::splat(-80.0));
    let whole = x + ROUNDER;
    let fraction = x - (whole - ROUNDER);
    let [first, rest @ ..] = HIGHEST_FIRST.map(f32x4::splat);
    let power = rest.into_iter().fold(first, |sum, term| mul_add(sum, fraction, term));
    cast(cast::<_, i32x4>(power) + (cast::<_, i32x4>(whole) << 23))
}
