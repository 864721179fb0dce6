//! Causal attention with a running softmax. Each page of a KV head is read once for its whole group
//! of query heads, and both of its products are exact integer sums.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use bytemuck::cast;
use wide::{f32x4, i16x8, i32x4};

use crate::isa::mul_add;
use crate::kv_cache::{KvCache, PAGE, Page, Place, STRIP, Step, round_by_length, round_to_pairs};
use crate::lanes::{self, slots, vectors};
use crate::pool::{Output, Pool};

/// A long chat is attended to in spans of this many positions. One fits in a core's own cache for
/// all the tokens of a batch, and a single token has enough of them to keep every thread busy.
const SPAN: usize = 16 * PAGE;

/// Attends from each token to itself and to all before it in its sequence. A token comes with its
/// queries, `[query heads, size]`, which is also the shape of its row of the result.
pub fn attend(pool: &Pool, cache: &KvCache, batch: &[(Place, &[f32])]) -> Vec<f32> {
    let (heads, tokens) = (cache.heads, batch.len());
    let longest = batch.iter().map(|(place, _)| place.position + 1).max().unwrap_or(1);
    let (group_size, spans) = (heads.query / heads.kv, longest.div_ceil(SPAN));
    // `[token][query head][span]`: the weighted values, then the highest score and the total weight.
    let share_len = heads.size + 2;
    let mut shares = vec![0.0; tokens * heads.query * spans * share_len];

    let task = |run: Range<usize>, shares: &Output| {
        let mut group: Vec<_> = (0..group_size).map(|_| Query::new(heads.size)).collect();
        for unit in run {
            let (head, span, token) = (unit / tokens / spans, unit / tokens % spans, unit % tokens);
            let (Place { pages, position }, queries) = batch[token];
            let end = (position + 1).min((span + 1) * SPAN);
            if end <= span * SPAN {
                continue;
            }
            let own = queries.chunks_exact(heads.size).skip(head * group_size);
            group.iter_mut().zip(own).for_each(|(query, values)| query.reset(values));

            // The pages that the token before this one has read are still in the core's cache.
            let warm = token.checked_sub(1).map_or(&[][..], |before| batch[before].0.pages);
            for first in (span * SPAN..end).step_by(PAGE) {
                let number = pages[first / PAGE];
                let page = &cache.pages[head][number];
                if warm.get(first / PAGE) != Some(&number) {
                    page.prefetch();
                }
                read_page(&mut group, page, PAGE.min(end - first));
            }
            for (row, query) in (token * heads.query + head * group_size..).zip(&group) {
                let at = (row * spans + span) * share_len;
                shares.write(at, &query.sums);
                shares.write(at + heads.size, &[query.highest, query.total]);
            }
        }
    };
    // SAFETY: a unit is one span of one KV head for one token, and writes only its own shares.
    #[allow(unsafe_code)]
    unsafe {
        pool.fill(&mut shares, heads.kv * spans * tokens, 1, task);
    }

    let mut y = vec![0.0; tokens * heads.query * heads.size];
    for (output, shares) in
        y.chunks_exact_mut(heads.size).zip(shares.chunks_exact(spans * share_len))
    {
        join(shares, output);
    }
    y
}

/// Adds up one query's shares, in the order of their spans.
fn join(shares: &[f32], output: &mut [f32]) {
    let size = output.len();
    // A span that begins after this token is there only for other tokens of the batch.
    let shares = || shares.chunks_exact(size + 2).filter(|share| share[size + 1] > 0.0);
    let highest = shares().map(|share| share[size]).fold(f32::MIN, f32::max);
    let fade = |share: &[f32]| lanes::exp2(f32x4::splat(share[size] - highest));
    let total = shares().fold(f32x4::ZERO, |total, share| total + fade(share) * share[size + 1]);
    for share in shares() {
        let weight = fade(share) / total;
        for (slot, sum) in slots(output).iter_mut().zip(vectors(&share[..size])) {
            *slot = mul_add(sum, weight, f32x4::from_array(*slot)).to_array();
        }
    }
}

fn read_page(group: &mut [Query], page: &Page, visible: usize) {
    // Three queries by eight columns, or one by sixteen, fill the registers without spilling.
    let (threes, rest) = group.as_chunks_mut::<3>();
    for queries in threes {
        read_page_for::<3, 1>(queries, page, visible);
    }
    for query in rest {
        read_page_for::<1, 2>(std::array::from_mut(query), page, visible);
    }
}

#[inline(never)]
fn read_page_for<const QUERIES: usize, const STRIPS: usize>(
    queries: &mut [Query; QUERIES],
    page: &Page,
    visible: usize,
) {
    let width = STRIPS * STRIP;
    let pairs = queries[0].pairs.len();
    let mut scores = [[0.0; PAGE]; QUERIES];
    for (strips, at) in page.keys.chunks_exact(STRIPS * pairs).zip((0..visible).step_by(width)) {
        let dots = dots::<_, QUERIES, STRIPS>(queries.each_ref().map(|q| &q.pairs[..]), strips);
        for query in 0..QUERIES {
            let scale = f32x4::splat(queries[query].scale);
            let key_scales = vectors(&page.key_scales[at..at + width]);
            let scores = slots(&mut scores[query][at..at + width]).iter_mut();
            for ((score, dot), key_scale) in scores.zip(dots[query].as_flattened()).zip(key_scales)
            {
                *score = (f32x4::from_i32x4(*dot) * key_scale * scale).to_array();
            }
        }
    }

    let mut weights = [[[0; 2]; PAGE / 2]; QUERIES];
    let mut factors = [(f32x4::ZERO, f32x4::ZERO); QUERIES];
    for query in 0..QUERIES {
        factors[query] =
            queries[query].weigh(&mut scores[query], page, visible, &mut weights[query]);
    }

    for (strips, at) in page.values.chunks_exact(STRIPS * PAGE / 2).zip((0..).step_by(width)) {
        let dots = dots::<_, QUERIES, STRIPS>(
            weights.each_ref().map(|w| &w[..visible.div_ceil(2)]),
            strips,
        );
        for query in 0..QUERIES {
            let (fade, scale) = factors[query];
            let sums = slots(&mut queries[query].sums[at..at + width]);
            for (sum, dot) in sums.iter_mut().zip(dots[query].as_flattened()) {
                *sum = mul_add(f32x4::from_i32x4(*dot), scale, f32x4::from_array(*sum) * fade)
                    .to_array();
            }
        }
    }
}

/// One query head's softmax so far.
struct Query {
    pairs: Vec<[i16; 2]>,
    /// Takes an integer score to an exponent of 2.
    scale: f32,
    highest: f32,
    total: f32,
    sums: Vec<f32>,
}

impl Query {
    fn new(size: usize) -> Self {
        Self {
            pairs: vec![[0; 2]; size / 2],
            scale: 0.0,
            highest: 0.0,
            total: 0.0,
            sums: vec![0.0; size],
        }
    }

    fn reset(&mut self, query: &[f32]) {
        self.scale = round_by_length(query, &mut self.pairs) * LOG2_E / (query.len() as f32).sqrt();
        (self.highest, self.total) = (f32::MIN, 0.0);
        self.sums.fill(0.0);
    }

    /// Turns a page's scores into 16-bit weights of its integer values. Returns the factor of the
    /// sums so far, and the scale of the weights.
    #[inline(always)]
    fn weigh(
        &mut self,
        scores: &mut [f32; PAGE],
        page: &Page,
        visible: usize,
        weights: &mut [[i16; 2]; PAGE / 2],
    ) -> (f32x4, f32x4) {
        // What lies past `visible` depends on the batch, so it must count for exactly nothing.
        scores[visible..].fill(f32::MIN);
        let highest = lanes::max(vectors(scores)).max(self.highest);
        for score in slots(scores) {
            *score = lanes::exp2(f32x4::from_array(*score) - f32x4::splat(highest)).to_array();
        }
        scores[visible..].fill(0.0);

        let fade = lanes::exp2(f32x4::splat(self.highest - highest));
        let (mut total, mut largest) = (f32x4::ZERO, f32x4::ZERO);
        for (score, value_scale) in slots(scores).iter_mut().zip(vectors(&page.value_scales)) {
            let weight = f32x4::from_array(*score) * value_scale;
            total += f32x4::from_array(*score);
            largest = largest.fast_max(weight);
            *score = weight.to_array();
        }
        self.total = self.total * fade.to_array()[0] + total.reduce_add();
        self.highest = highest;

        let largest = largest.fast_reduce_max();
        round_to_pairs(scores, lanes::gain(largest, 32_767.0), weights);
        (fade, f32x4::splat(largest / 32_767.0))
    }
}

/// The dot product of each of `rows` with each column of `STRIPS` consecutive strips.
#[inline(always)]
fn dots<S: Step, const ROWS: usize, const STRIPS: usize>(
    rows: [&[[i16; 2]]; ROWS],
    strips: &[S],
) -> [[[i32x4; 2]; STRIPS]; ROWS] {
    let steps = rows[0].len();
    let rows = rows.map(|row| &row[..steps]);
    let strips: [_; STRIPS] =
        std::array::from_fn(|i| &strips[i * strips.len() / STRIPS..][..steps]);
    let mut dots = [[[i32x4::ZERO; 2]; STRIPS]; ROWS];
    for step in 0..steps {
        for strip in 0..STRIPS {
            let columns = strips[strip][step].columns();
            for row in 0..ROWS {
                let pair: i16x8 = cast(i32x4::splat(cast(rows[row][step])));
                for half in 0..2 {
                    dots[row][strip][half] += columns[half].dot(pair);
                }
            }
        }
    }
    dots
}
