//! The packed stream: `inbrowser-model\0`, the version as a `u32`, then records. Numbers are
//! little-endian.
//!
//! | Bytes | A record |
//! |---|---|
//! | 8 | XXH3 of the rest of the record |
//! | 4 | The payload's length |
//! | 1 | 255: the [`Description`] as JSON; 254: `tokenizer.json`; else a [`Part`](crate::Part) |
//! | 1 | A tensor's [`Encoding`] |
//! | 2 | A tensor's layer |
//! | … | The payload; for a tensor, its next rows |

use xxhash_rust::xxh3::xxh3_64;

use crate::error::ensure;
use crate::part::NAMES;
use crate::{Description, Encoding, Error, Result, Slot};

/// The version of the stream and of its manifest.
pub const VERSION: u32 = 1;

const MAGIC: &[u8; 16] = b"inbrowser-model\0";
const HEADER_BYTES: usize = 16;
const DESCRIPTION: u8 = 255;
const TOKENIZER: u8 = 254;

/// The most that a payload, or a file that is read whole, may have.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// One piece of a packed model.
#[derive(Debug)]
pub enum Record<'a> {
    /// Always the first.
    Description(Box<Description>),
    /// The text of `tokenizer.json`.
    Tokenizer(&'a [u8]),
    /// The next rows of a tensor.
    Rows(Slot, Encoding, &'a [u8]),
}

/// Starts a stream.
pub(crate) fn write_description(stream: &mut Vec<u8>, description: &Description) {
    stream.extend(MAGIC);
    stream.extend(VERSION.to_le_bytes());
    write(stream, [DESCRIPTION, 0, 0, 0], |payload| {
        serde_json::to_writer(payload, description).expect("plain data, written to memory");
    });
}

pub(crate) fn write_tokenizer(stream: &mut Vec<u8>, json: &[u8]) {
    write(stream, [TOKENIZER, 0, 0, 0], |payload| payload.extend(json));
}

pub(crate) fn write_rows(
    stream: &mut Vec<u8>,
    slot: Slot,
    encoding: Encoding,
    rows: impl FnOnce(&mut Vec<u8>),
) {
    let [low, high] = slot.layer.to_le_bytes();
    write(stream, [slot.part as u8, encoding as u8, low, high], rows);
}

fn write(stream: &mut Vec<u8>, label: [u8; 4], payload: impl FnOnce(&mut Vec<u8>)) {
    let start = stream.len();
    stream.extend([0; HEADER_BYTES - 4]);
    stream.extend(label);
    payload(stream);
    let record = &mut stream[start..];
    let length = (record.len() - HEADER_BYTES) as u32;
    record[8..12].copy_from_slice(&length.to_le_bytes());
    let checksum = xxh3_64(&record[8..]);
    record[..8].copy_from_slice(&checksum.to_le_bytes());
}

/// Refuses a format version that this release cannot read.
pub(crate) fn check_version(version: u32) -> Result<()> {
    ensure!(version == VERSION, "it is packed in version {version}, which needs a later inbrowser");
    Ok(())
}

/// Splits a stream into records, however its bytes are chunked.
#[derive(Default)]
pub struct Reader {
    buffer: Vec<u8>,
    read: usize,
    started: bool,
    checksum: u64,
}

impl Reader {
    /// Adds the next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.read));
        self.buffer.extend_from_slice(bytes);
    }

    /// Stands for all the records so far.
    pub fn checksum(&self) -> u64 {
        self.checksum
    }

    /// The next record, once all of it is here.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        if !self.started {
            let Some((magic, rest)) = self.buffer.split_first_chunk() else { return Ok(None) };
            let Some(&version) = rest.first_chunk() else { return Ok(None) };
            ensure!(magic == MAGIC, "it is not a packed model");
            check_version(u32::from_le_bytes(version))?;
            (self.started, self.read) = (true, MAGIC.len() + version.len());
        }
        let Some((&checksum, rest)) = self.buffer[self.read..].split_first_chunk() else {
            return Ok(None);
        };
        let Some(&[a, b, c, d, kind, encoding, low, high]) = rest.first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        ensure!(length <= MAX_PAYLOAD_BYTES, "a packed record claims {length} bytes");
        let Some(checked) = rest.get(..8 + length) else { return Ok(None) };
        ensure!(
            xxh3_64(checked) == u64::from_le_bytes(checksum),
            "a packed record fails its checksum"
        );
        self.read += HEADER_BYTES + length;
        self.checksum = xxh3_64([self.checksum.to_le_bytes(), checksum].as_flattened());

        let payload = &checked[8..];
        Ok(Some(
            match (kind, NAMES.get(usize::from(kind)), Encoding::ALL.get(usize::from(encoding))) {
                (DESCRIPTION, ..) => {
                    let description: Box<Description> = crate::import::parse_json(payload)?;
                    description.architecture.validate()?;
                    Record::Description(description)
                }
                (TOKENIZER, ..) => Record::Tokenizer(payload),
                (_, Some(&(part, ..)), Some(&encoding)) => Record::Rows(
                    Slot { part, layer: u16::from_le_bytes([low, high]) },
                    encoding,
                    payload,
                ),
                _ => return Err(Error::Invalid("a packed record is of an unknown kind".into())),
            },
        ))
    }
}
