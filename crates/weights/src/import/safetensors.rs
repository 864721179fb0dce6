//! The header of a safetensors file. The `safetensors` crate wants the whole file, and counts in
//! `usize`, which in wasm is too narrow for a 3 GB model's bits.

use std::collections::{BTreeMap, BTreeSet};

use candle_core::quantized::GgmlDType;
use inbrowser_contract::engine::Dtype;
use serde::Deserialize;

use super::segment::{Layout, Segment};
use super::{check_plain_name, parse_json};
use crate::error::ensure;
use crate::{Architecture, Error, Result};

const MAX_HEADER_BYTES: u64 = 16 << 20;

/// The defaults let `__metadata__` pass as an empty tensor.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

/// The layout of the file that starts with `bytes`, once they hold its whole header.
pub fn read_header(
    bytes: &[u8],
    architecture: &Architecture,
    dtype: Dtype,
) -> Result<Option<Layout>> {
    // A web page is told apart by its first line, so wait for that much.
    let Some((&length, rest)) = bytes.split_first_chunk().filter(|_| bytes.len() >= 64) else {
        return Ok(None);
    };
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER_BYTES, "it is not safetensors: its header claims {length} bytes");
    let Some(header) = rest.get(..length as usize) else { return Ok(None) };
    let entries: BTreeMap<String, Entry> = parse_json(header)?;
    let at = |offset: u64| offset.saturating_add(8 + length);

    let mut segments = Vec::new();
    for (slot, shape) in architecture.tensors() {
        let Some(entry) = entries.get(&slot.safetensors_name()) else { continue };
        let source = match entry.dtype.as_str() {
            "BF16" => GgmlDType::BF16,
            "F16" => GgmlDType::F16,
            "F32" => GgmlDType::F32,
            other => return Err(Error::Unsupported(format!("the element type {other} of {slot}"))),
        };
        let [start, end] = entry.data_offsets.map(at);
        let encoding = architecture.encoding(slot, dtype);
        let segment = Segment { slot, start, source, encoding, shape, paired_rows: None };
        segment.check_shape(&entry.shape)?;
        ensure!(segment.end() == end, "the offsets of {slot} do not fit its shape");
        segments.push(segment);
    }
    let end = entries.values().map(|entry| entry.data_offsets[1]).max().unwrap_or(0);
    Layout::new(segments, at(end)).map(Some)
}

/// The files that `model.safetensors.index.json` lists.
pub fn shards(index: &[u8]) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let files: BTreeSet<_> = parse_json::<Index>(index)?.weight_map.into_values().collect();
    ensure!(!files.is_empty(), "it lists no files");
    files.iter().try_for_each(|file| check_plain_name(file))?;
    Ok(files)
}
