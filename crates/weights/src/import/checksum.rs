use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::digest::common::hazmat::SerializableState;
use sha2::{Digest, Sha256};

use super::{parse_json, without_bom};
use crate::Result;
use crate::error::ensure;

/// A running SHA-256 that can be saved in the middle of a file.
#[derive(Default)]
pub struct Checksum(Sha256);

impl Checksum {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::new_with_prefix(bytes))
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0.clone().finalize())
    }

    pub fn verify(&self, expected: &str) -> Result<()> {
        let actual = self.hex();
        ensure!(actual.eq_ignore_ascii_case(expected), "its SHA-256 is {actual}, not {expected}");
        Ok(())
    }
}

/// Checks a small file. JSON may have been saved with other line ends, spacing or key order.
pub fn verify_text(bytes: &[u8], expected: &str) -> Result<()> {
    Checksum::of(bytes).verify(expected).or_else(|_| {
        let mut json: serde_json::Value = parse_json(without_bom(bytes))?;
        json.sort_all_objects();
        Checksum::of(json.to_string().as_bytes()).verify(expected)
    })
}

impl Serialize for Checksum {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        hex::serialize(self.0.serialize(), serializer)
    }
}

impl<'de> Deserialize<'de> for Checksum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let state: Vec<u8> = hex::deserialize(deserializer)?;
        let state = state[..].try_into().map_err(de::Error::custom)?;
        SerializableState::deserialize(state).map(Self).map_err(de::Error::custom)
    }
}
