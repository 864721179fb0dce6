//! A download whose packed stream goes into files, for a static host.

use inbrowser_contract::Failure;
use js_sys::Uint8Array;

use crate::download::Download;
use crate::fetch::Fetcher;
use crate::{ModelFiles, Report, Runtime};

/// Under the 25 MB a file that the strictest static hosts allow.
const SHARD_BYTES: usize = 20_000_000;

/// Calls `write(name, bytes)` for each shard, and returns the manifest's JSON.
pub async fn pack(
    files: ModelFiles<'_>,
    runtime: &Runtime,
    report: Report<'_>,
    write: impl Fn(&str, &Uint8Array) -> Result<(), Failure>,
) -> Result<String, Failure> {
    let fetcher = &Fetcher::new(files, runtime);
    let mut download = Download::begin(fetcher, report).await?;
    let (mut unwritten, mut ended) = (Vec::new(), false);
    while !ended || !unwritten.is_empty() {
        if unwritten.len() >= SHARD_BYTES || ended {
            let shard =
                Uint8Array::from(unwritten.drain(..SHARD_BYTES.min(unwritten.len())).as_slice());
            write(&download.importer.add_shard(&shard)?, &shard)?;
        } else if let Some(packed) = download.next().await? {
            unwritten.extend(packed.to_vec());
        } else {
            ended = true;
        }
    }
    download.importer.manifest()
}
