//! Rotary position embedding.

use std::f32::consts::TAU;

use inbrowser_kernels::Place;
use inbrowser_weights::{Architecture, RopeScaling};

use crate::Segment;

pub struct Rope {
    /// Radians a position, for each pair of a head's dimensions.
    frequencies: Vec<f32>,
}

impl Rope {
    /// `divisors` is empty, or has one for each frequency.
    pub fn new(architecture: &Architecture, divisors: &[f32]) -> Self {
        let pairs = architecture.head_size / 2;
        let frequency = |pair: usize| {
            let plain = 1.0 / architecture.rope_theta.powf(pair as f32 / pairs as f32);
            let scaled =
                architecture.rope_scaling.as_ref().map_or(plain, |scaling| llama3(plain, scaling));
            scaled / divisors.get(pair).unwrap_or(&1.0)
        };
        Self { frequencies: (0..pairs).map(frequency).collect() }
    }

    /// The angles of a batch, which all layers share.
    pub fn at(&self, batch: Vec<Segment>) -> Positions {
        let positions = places(&batch).map(|place| place.position);
        let angles =
            positions.flat_map(|at| self.frequencies.iter().map(move |speed| at as f32 * speed));
        let (sines, cosines) = angles.map(f32::sin_cos).unzip();
        Positions { batch, pairs: self.frequencies.len(), sines, cosines }
    }
}

fn llama3(frequency: f32, scaling: &RopeScaling) -> f32 {
    let turns = scaling.original_max_position_embeddings * frequency / TAU;
    let kept =
        (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
    let kept = kept.clamp(0.0, 1.0);
    kept * frequency + (1.0 - kept) * frequency / scaling.factor
}

fn places(batch: &[Segment]) -> impl Iterator<Item = Place<'_>> {
    batch.iter().flat_map(|Segment { tokens, start, pages, .. }| {
        (*start..start + tokens.len()).map(|position| Place { pages, position })
    })
}

/// Where each token of a batch stands.
pub struct Positions {
    pub batch: Vec<Segment>,
    pairs: usize,
    sines: Vec<f32>,
    cosines: Vec<f32>,
}

impl Positions {
    pub fn places(&self) -> impl Iterator<Item = Place<'_>> {
        places(&self.batch)
    }

    /// Turns each of the `heads` of the batch's token number `token`.
    pub fn rotate(&self, token: usize, heads: &mut [f32]) {
        let own = token * self.pairs..(token + 1) * self.pairs;
        for head in heads.chunks_exact_mut(2 * self.pairs) {
            inbrowser_kernels::rotate(head, &self.cosines[own.clone()], &self.sines[own.clone()]);
        }
    }
}
