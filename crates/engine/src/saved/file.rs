//! The files of a saved context. Numbers are little-endian.
//!
//! | Bytes | Every file |
//! |---|---|
//! | 16 | `inbrowser-state\0` |
//! | 4 | The version |
//! | 8 | Its [`Key`] |
//! | 8 | XXH3 of the payload |
//! | … | The payload |
//!
//! The index's payload is a list of sequences: each one's length and then its tokens, all as `u32`.
//! A page's payload is what the back end exported.

use inbrowser_kernels::PAGE;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 16] = b"inbrowser-state\0";
const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 36;

/// What a file is for. The index's is the model's fingerprint. A page's is a hash of the key before
/// it and its own tokens, so it stands for the model and for every token up to its last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    /// The key of each page of `tokens`, and where in them the page ends.
    pub fn pages(self, tokens: &[u32]) -> impl Iterator<Item = (Self, usize)> {
        tokens.chunks(PAGE).scan((self, 0), |(key, end), page| {
            let mut bytes = key.0.to_le_bytes().to_vec();
            bytes.extend(page.iter().flat_map(|token| token.to_le_bytes()));
            (*key, *end) = (Self(xxh3_64(&bytes)), *end + page.len());
            Some((*key, *end))
        })
    }

    pub fn file_name(self) -> String {
        format!("{:016x}.bin", self.0)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        u64::from_str_radix(name.strip_suffix(".bin")?, 16).ok().map(Self)
    }

    /// A file whose payload `write` appends.
    pub fn seal(self, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut file = vec![0; HEADER_BYTES];
        write(&mut file);
        let (header, payload) = file.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&self.header(payload));
        file
    }

    /// The payload of `file`, unless it is damaged, or of another key or version.
    pub fn open(self, file: &[u8]) -> Option<&[u8]> {
        let (header, payload) = file.split_at_checked(HEADER_BYTES)?;
        (header == self.header(payload)).then_some(payload)
    }

    fn header(self, payload: &[u8]) -> Vec<u8> {
        let checksum = xxh3_64(payload);
        [&MAGIC[..], &VERSION.to_le_bytes(), &self.0.to_le_bytes(), &checksum.to_le_bytes()]
            .concat()
    }
}

pub fn write_index(sequences: &[Vec<u32>], payload: &mut Vec<u8>) {
    for tokens in sequences {
        payload.extend((tokens.len() as u32).to_le_bytes());
        payload.extend(tokens.iter().flat_map(|token| token.to_le_bytes()));
    }
}

pub fn read_index(payload: &[u8]) -> Vec<Vec<u32>> {
    let mut numbers = payload.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let mut sequences = Vec::new();
    while let Some(len) = numbers.next() {
        sequences.push(numbers.by_ref().take(len as usize).collect());
    }
    sequences
}
