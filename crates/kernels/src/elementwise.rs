//! The small steps between the matmuls. Every length is a multiple of 4.

use std::f32::consts::LOG2_E;

use wide::f32x4;

use crate::lanes::{self, slots, vectors};

/// Scales `row` to a root mean square of 1, then by `gains`.
pub fn rms_norm(row: &mut [f32], gains: &[f32], epsilon: f32) {
    let mean_square = lanes::sum_of_squares(row) / row.len() as f32;
    let scale = f32x4::splat(1.0 / (mean_square + epsilon).sqrt());
    for (slot, gain) in slots(row).iter_mut().zip(vectors(gains)) {
        *slot = (f32x4::from_array(*slot) * scale * gain).to_array();
    }
}

/// Rotary position embedding: turns each pair `(head[i], head[i + half])` by its angle.
pub fn rotate(head: &mut [f32], cosines: &[f32], sines: &[f32]) {
    let (first, second) = head.split_at_mut(cosines.len());
    let pairs = slots(first).iter_mut().zip(slots(second));
    for ((first, second), (cos, sin)) in pairs.zip(vectors(cosines).zip(vectors(sines))) {
        let (a, b) = (f32x4::from_array(*first), f32x4::from_array(*second));
        *first = (a * cos - b * sin).to_array();
        *second = (b * cos + a * sin).to_array();
    }
}

/// Writes `silu(gate) * up` to `output`.
pub fn swiglu(gate: &[f32], up: &[f32], output: &mut [f32]) {
    for (slot, (gate, up)) in slots(output).iter_mut().zip(vectors(gate).zip(vectors(up))) {
        let exponent = (gate * f32x4::splat(-LOG2_E)).fast_min(f32x4::splat(80.0));
        *slot = (gate * up / (f32x4::ONE + lanes::exp2(exponent))).to_array();
    }
}
