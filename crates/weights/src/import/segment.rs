//! Where a file keeps its tensors, and their conversion a few rows at a time.

use std::borrow::Cow;
use std::collections::VecDeque;

use candle_core::quantized::GgmlDType;
use inbrowser_kernels::{Format, TILE_ROWS};
use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::{Encoding, Error, Result, Slot, record};

/// About how many weights go into a record: few enough to stay in the CPU's cache.
const RECORD_WEIGHTS: usize = 1 << 17;

/// The element types that a source may have. safetensors has the first three.
#[derive(Serialize, Deserialize)]
#[serde(remote = "GgmlDType")]
enum SourceType {
    F32,
    F16,
    BF16,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q8_1,
    Q2K,
    Q3K,
    Q4K,
    Q5K,
    Q6K,
    Q8K,
}

/// Whether each block of 32 weights lies on 16 evenly spaced levels, as ours do.
pub fn is_4_bit(source: GgmlDType) -> bool {
    matches!(source, GgmlDType::Q4_0 | GgmlDType::Q4_1 | GgmlDType::Q4K)
}

/// The rows of one tensor that are still to come.
#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub slot: Slot,
    pub start: u64,
    #[serde(with = "SourceType")]
    pub source: GgmlDType,
    pub encoding: Encoding,
    pub shape: [usize; 2],
    /// A head size, where each head's rows are in GGUF's order: the rotary pairs side by side.
    pub paired_rows: Option<usize>,
}

impl Segment {
    /// Refuses a tensor whose dimensions in the file are not those of its slot.
    pub fn check_shape(&self, dimensions: &[u64]) -> Result<()> {
        let expected = self.shape.map(|size| size as u64);
        let expected = &expected[usize::from(self.encoding == Encoding::F32)..];
        ensure!(
            dimensions == expected,
            "{} is {dimensions:?}, where the config says {expected:?}",
            self.slot
        );
        ensure!(
            self.shape[1].is_multiple_of(self.source.block_size()),
            "{} has broken blocks",
            self.slot
        );
        Ok(())
    }

    fn row_bytes(&self) -> usize {
        self.shape[1] / self.source.block_size() * self.source.type_size()
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.shape[0] as u64 * self.row_bytes() as u64)
    }

    fn rows_in_next_record(&self) -> usize {
        let [rows, columns] = self.shape;
        RECORD_WEIGHTS
            .div_ceil(columns)
            .next_multiple_of(self.paired_rows.unwrap_or(TILE_ROWS))
            .min(rows)
    }

    fn pack(&self, rows: &[u8], stream: &mut Vec<u8>) -> Result<()> {
        let columns = self.shape[1];
        let mut weights = to_floats(self.source, rows)?;
        let finite = weights.iter().fold(true, |finite, weight| finite & weight.is_finite());
        ensure!(finite, "{} holds a value that is no number", self.slot);
        if let Some(head) = self.paired_rows {
            let order = (0..head).step_by(2).chain((1..head).step_by(2));
            let heads = weights.chunks_exact(head * columns);
            let rows =
                heads.flat_map(|rows| order.clone().map(|row| &rows[row * columns..][..columns]));
            weights = rows.collect::<Vec<_>>().concat();
        }
        record::write_rows(stream, self.slot, self.encoding, |stored| {
            match self.encoding.format() {
                None => stored.extend(weights.iter().flat_map(|weight| weight.to_le_bytes())),
                Some(format) => {
                    weights.resize(weights.len().next_multiple_of(TILE_ROWS * columns), 0.0);
                    match format {
                        Format::Q4 if is_4_bit(self.source) => Format::repack_q4(&weights, stored),
                        _ => format.pack(&weights, stored),
                    }
                }
            }
        });
        Ok(())
    }
}

fn to_floats(source: GgmlDType, bytes: &[u8]) -> Result<Vec<f32>> {
    if source == GgmlDType::BF16 {
        // What nearly every publisher uses, and only a shift away.
        let widen = |&bits| f32::from_bits(u32::from(u16::from_le_bytes(bits)) << 16);
        return Ok(bytes.as_chunks().0.iter().map(widen).collect());
    }
    let count = bytes.len() / source.type_size() * source.block_size();
    // The copy is aligned, as candle needs.
    let floats = source.from_data(Cow::Owned(bytes.to_vec())).dequantize(count);
    let floats = floats.and_then(|floats| Ok(floats.as_slice::<f32>()?.to_vec()));
    floats.map_err(|error| Error::Invalid(error.to_string()))
}

/// The tensors of a file, in the order that they arrive.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    segments: VecDeque<Segment>,
    /// Where the last tensor ends.
    pub end: u64,
}

impl Layout {
    /// `end` covers the tensors that the model does not need, which have no segment.
    pub fn new(mut segments: Vec<Segment>, end: u64) -> Result<Self> {
        segments.sort_unstable_by_key(|segment| segment.start);
        for pair in segments.windows(2) {
            ensure!(pair[0].end() <= pair[1].start, "{} overlaps {}", pair[0].slot, pair[1].slot);
        }
        let end = segments.last().map_or(end, |last| last.end().max(end));
        Ok(Self { segments: segments.into(), end })
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.segments.iter().map(|segment| segment.slot)
    }

    /// Packs every record that is whole in `bytes`, which start at `offset` of the file. Returns
    /// how many of the bytes are done with.
    pub fn convert(&mut self, offset: u64, bytes: &[u8], stream: &mut Vec<u8>) -> Result<usize> {
        while let Some(segment) = self.segments.front_mut() {
            let skipped = segment.start.saturating_sub(offset).min(bytes.len() as u64) as usize;
            let rows = segment.rows_in_next_record();
            let Some(source) = bytes[skipped..].get(..rows * segment.row_bytes()) else {
                return Ok(skipped);
            };
            segment.pack(source, stream)?;
            segment.start += source.len() as u64;
            segment.shape[0] -= rows;
            if segment.shape[0] == 0 {
                self.segments.pop_front();
            }
        }
        Ok(bytes.len())
    }
}
