//! The index of a packed model on a static host.

use inbrowser_contract::engine::Dtype;
use serde::{Deserialize, Serialize};

use super::checksum::Checksum;
use super::{check_plain_name, parse_json};
use crate::error::ensure;
use crate::record::{VERSION, check_version};
use crate::{Architecture, Result};

const FORMAT: &str = "inbrowser-model";

/// Lists the shards that, joined, are a packed stream.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u32,
    pub(super) dtype: Dtype,
    /// Repeated from the stream, so that an app can ask for the memory needed before it downloads.
    pub(super) architecture: Architecture,
    pub(super) shards: Vec<Shard>,
}

/// One file of a packed model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shard {
    /// Its name, beside the manifest.
    pub file: String,
    pub(super) size: u64,
    pub(super) sha256: String,
}

impl Shard {
    /// Describes `bytes`. The name comes from the content, so a host may cache it for ever.
    pub fn of(bytes: &[u8]) -> Self {
        let sha256 = Checksum::of(bytes).hex();
        Self { file: format!("{}.bin", &sha256[..16]), size: bytes.len() as u64, sha256 }
    }
}

impl Manifest {
    pub(super) fn new(dtype: Dtype, architecture: Architecture, shards: Vec<Shard>) -> Self {
        Self { format: FORMAT.into(), version: VERSION, dtype, architecture, shards }
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Stamp {
            format: Option<String>,
            version: Option<u32>,
        }
        let Stamp { format, version } = parse_json(text)?;
        ensure!(
            format.as_deref() == Some(FORMAT),
            "it is not a manifest that `inbrowser pack` wrote"
        );
        check_version(version.unwrap_or_default())?;
        let manifest: Self = parse_json(text)?;
        manifest.shards.iter().try_for_each(|shard| check_plain_name(&shard.file))?;
        Ok(manifest)
    }
}
