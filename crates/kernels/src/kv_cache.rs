//! One layer's keys (16 bits a value) and values (8 bits), in numbered pages that any
//! sequence may use.

use bytemuck::{Zeroable, bytes_of, cast, cast_slice_mut, pod_read_unaligned};
use wide::{f32x4, i16x8};

use crate::lanes::{self, vectors};
use crate::{OutOfMemory, try_with_capacity};

/// Positions in a page. Attention works a page at a time, at absolute positions.
pub const PAGE: usize = 64;

/// A head's size is a multiple of this.
pub const HEAD_ALIGN: usize = 16;

/// Columns in a strip: positions of the keys, dimensions of the values.
pub(crate) const STRIP: usize = 8;

/// One step down a strip: two consecutive terms of each of its columns' sums.
pub(crate) trait Step {
    /// Columns 0 to 3, then 4 to 7, in 16-bit lanes.
    fn columns(&self) -> [i16x8; 2];
}

/// `[column][term]`.
type KeyStep = [[i16; 2]; STRIP];

impl Step for KeyStep {
    #[inline(always)]
    fn columns(&self) -> [i16x8; 2] {
        cast(*self)
    }
}

/// `[column % 4][term][column / 4]`, so that shifts widen it. `wide`'s own widening goes a lane at a
/// time in wasm, which made attention twice as slow.
type ValueStep = [[[i8; 2]; 2]; STRIP / 2];

impl Step for ValueStep {
    #[inline(always)]
    fn columns(&self) -> [i16x8; 2] {
        let both: i16x8 = cast(*self);
        let low: i16x8 = both << 8;
        [low >> 8, both >> 8]
    }
}

/// The shape of a model's attention.
#[derive(Debug, Clone, Copy)]
pub struct Heads {
    /// Query heads; a multiple of `kv`.
    pub query: usize,
    /// Key and value heads.
    pub kv: usize,
    /// The size of each; a multiple of [`HEAD_ALIGN`].
    pub size: usize,
}

/// One head's keys and values at [`PAGE`] positions.
pub(crate) struct Page {
    /// `[strip of positions][pair of dimensions]`.
    pub keys: Vec<KeyStep>,
    /// `[strip of dimensions][pair of positions]`.
    pub values: Vec<ValueStep>,
    pub key_scales: [f32; PAGE],
    pub value_scales: [f32; PAGE],
}

impl Page {
    fn new(head_size: usize) -> Result<Self, OutOfMemory> {
        fn zeroed<T: Zeroable + Clone>(len: usize) -> Result<Vec<T>, OutOfMemory> {
            let mut items = try_with_capacity(len)?;
            items.resize(len, T::zeroed());
            Ok(items)
        }
        let steps = PAGE * head_size / (2 * STRIP);
        let (keys, values) = (zeroed(steps)?, zeroed(steps)?);
        Ok(Self { keys, values, key_scales: [0.0; PAGE], value_scales: [0.0; PAGE] })
    }

    /// Pulls the page into the CPU's cache in one burst. wasm has no prefetch instruction, and the
    /// hardware loses the thread between the phases of attention.
    pub fn prefetch(&self) {
        let lines = self.keys.chunks_exact(4).zip(self.values.chunks_exact(4));
        let firsts = lines
            .map(|(keys, values)| keys[0][0][0] ^ keys[2][0][0] ^ i16::from(values[0][0][0][0]));
        std::hint::black_box(firsts.fold(0, |all, first| all ^ first));
    }

    fn set(&mut self, at: usize, key: &[f32], value: &[f32], scratch: &mut [[i16; 2]]) {
        self.key_scales[at] = round_by_length(key, scratch);
        self.set_key(at, scratch.iter().copied());

        let largest = lanes::max(vectors(value).map(f32x4::abs));
        self.value_scales[at] = largest / 127.0;
        round_to_pairs(value, lanes::gain(largest, 127.0), scratch);
        let strips = scratch.as_flattened().as_chunks::<STRIP>().0.iter();
        self.set_value(at, strips.map(|strip| strip.map(|dimension| dimension as i8)));
    }

    fn set_key(&mut self, at: usize, pairs: impl ExactSizeIterator<Item = [i16; 2]>) {
        for (step, pair) in self.keys[at / STRIP * pairs.len()..].iter_mut().zip(pairs) {
            step[at % STRIP] = pair;
        }
    }

    fn set_value(&mut self, at: usize, strips: impl Iterator<Item = [i8; STRIP]>) {
        for (step, strip) in self.values[at / 2..].iter_mut().step_by(PAGE / 2).zip(strips) {
            for (column, dimension) in strip.into_iter().enumerate() {
                step[column % 4][at % 2][column / 4] = dimension;
            }
        }
    }

    fn copy_from(&mut self, other: &Self) {
        self.keys.copy_from_slice(&other.keys);
        self.values.copy_from_slice(&other.values);
        (self.key_scales, self.value_scales) = (other.key_scales, other.value_scales);
    }

    /// Appends position `at`: the key's scale and the value's, the key, then the value.
    fn export(&self, at: usize, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(bytes_of(&[self.key_scales[at], self.value_scales[at]]));
        let pairs = self.keys.len() / (PAGE / STRIP);
        let key = self.keys[at / STRIP * pairs..][..pairs].iter();
        bytes.extend(key.flat_map(|step| cast::<_, [u8; 4]>(step[at % STRIP])));
        for step in self.values[at / 2..].iter().step_by(PAGE / 2) {
            bytes.extend((0..STRIP).map(|column| step[column % 4][at % 2][column / 4] as u8));
        }
    }

    fn import(&mut self, at: usize, bytes: &[u8]) {
        let (scales, bytes) = bytes.split_at(2 * size_of::<f32>());
        let (key, value) = bytes.split_at(bytes.len() / 3 * 2);
        [self.key_scales[at], self.value_scales[at]] = pod_read_unaligned(scales);
        self.set_key(at, key.as_chunks::<4>().0.iter().copied().map(cast));
        self.set_value(at, value.as_chunks::<STRIP>().0.iter().copied().map(cast));
    }
}

/// Rounds a query or a key to 16 bits, and returns its scale. Its length becomes 32,767, so no
/// element overflows 16 bits and, by Cauchy-Schwarz, no dot product of two overflows 32.
pub(crate) fn round_by_length(head: &[f32], pairs: &mut [[i16; 2]]) -> f32 {
    let length = lanes::sum_of_squares(head).sqrt();
    round_to_pairs(head, lanes::gain(length, 32_767.0), pairs);
    length / 32_767.0
}

#[inline(always)]
pub(crate) fn round_to_pairs(values: &[f32], gain: f32, pairs: &mut [[i16; 2]]) {
    let gain = f32x4::splat(gain);
    for (slot, &eight) in
        cast_slice_mut::<_, [i16; 8]>(pairs).iter_mut().zip(values.as_chunks::<8>().0)
    {
        let [low, high] = cast::<_, [f32x4; 2]>(eight).map(|v| lanes::round(v * gain));
        *slot = i16x8::to_array(lanes::narrow(low, high));
    }
}

/// Where a token stands in its sequence.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    /// The sequence's pages in order, at least as far as this token.
    pub pages: &'a [usize],
    /// How many tokens come before it.
    pub position: usize,
}

/// One layer's keys and values. It grows a page at a time, and never moves what it holds.
pub struct KvCache {
    pub(crate) heads: Heads,
    /// `[kv head][page]`.
    pub(crate) pages: Vec<Vec<Page>>,
}

impl KvCache {
    /// An empty cache.
    pub fn new(heads: Heads) -> Self {
        assert!(heads.size.is_multiple_of(HEAD_ALIGN) && heads.query.is_multiple_of(heads.kv));
        Self { heads, pages: (0..heads.kv).map(|_| Vec::new()).collect() }
    }

    /// The memory that one position takes in one layer.
    pub fn bytes_per_position(heads: Heads) -> usize {
        heads.kv * (heads.size * (size_of::<i16>() + size_of::<i8>()) + 2 * size_of::<f32>())
    }

    /// Makes room for the pages that are numbered under `count`.
    pub fn reserve(&mut self, count: usize) -> Result<(), OutOfMemory> {
        for pages in &mut self.pages {
            while pages.len() < count {
                pages
                    .try_reserve(1)
                    .map_err(|_| OutOfMemory { bytes: size_of_val(&pages[..]) as u64 })?;
                pages.push(Page::new(self.heads.size)?);
            }
        }
        Ok(())
    }

    /// Stores a token's `[kv heads, size]` keys and values, over any earlier ones.
    pub fn set(&mut self, Place { pages, position }: Place, keys: &[f32], values: &[f32]) {
        let (size, page) = (self.heads.size, pages[position / PAGE]);
        let mut scratch = vec![[0; 2]; size / 2];
        let heads = keys.chunks_exact(size).zip(values.chunks_exact(size));
        for (pages, (key, value)) in self.pages.iter_mut().zip(heads) {
            pages[page].set(position % PAGE, key, value, &mut scratch);
        }
    }

    /// Makes page `to` hold what page `from` does.
    pub fn copy_page(&mut self, from: usize, to: usize) {
        for pages in &mut self.pages {
            let [from, to] = pages.get_disjoint_mut([from, to]).expect("two reserved pages");
            to.copy_from(from);
        }
    }

    /// Appends the first `positions` of `page`, as `[position][kv head]`. Later ones, which may be
    /// left from another sequence, are not in it.
    pub fn export(&self, page: usize, positions: usize, bytes: &mut Vec<u8>) {
        for at in 0..positions {
            self.pages.iter().for_each(|pages| pages[page].export(at, bytes));
        }
    }

    /// Fills the start of `page` from what [`export`](Self::export) wrote.
    pub fn import(&mut self, page: usize, bytes: &[u8]) {
        let position_bytes = Self::bytes_per_position(self.heads);
        for (at, position) in bytes.chunks_exact(position_bytes).enumerate() {
            let heads = position.chunks_exact(position_bytes / self.heads.kv);
            self.pages.iter_mut().zip(heads).for_each(|(pages, head)| pages[page].import(at, head));
        }
    }
}
