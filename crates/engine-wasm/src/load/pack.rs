//! The core of `inbrowser pack`: a download whose packed stream goes into files.

use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, to_error};
use js_sys::{Function, Uint8Array};
use wasm_bindgen::prelude::*;

use super::Report;
use super::download::Download;
use super::fetcher::Fetcher;
use crate::emitter::Emitter;
use crate::modules::failure;
use crate::options::Options;
use crate::runtime::Runtime;

/// Under the 25 MB a file that the strictest static hosts allow.
const SHARD_BYTES: usize = 20_000_000;

/// Calls `write(name, bytes)` for each shard, and returns the manifest's JSON.
#[wasm_bindgen]
pub async fn pack(
    options: JsValue,
    runtime: Runtime,
    emit: Function,
    write: Function,
) -> Result<String, JsValue> {
    let packed = async {
        let (options, emitter) = (&Options::read(&options)?, &Emitter::new(emit));
        shard(&Fetcher::new(options, &runtime), &|progress| emitter.load(progress), &write).await
    };
    packed.await.map_err(|failure| to_error(&failure))
}

async fn shard(
    fetcher: &Fetcher<'_>,
    report: Report<'_>,
    write: &Function,
) -> Result<String, Failure> {
    let mut download = Download::begin(fetcher, report).await?;
    let (mut unwritten, mut ended) = (Vec::new(), false);
    while !ended || !unwritten.is_empty() {
        if unwritten.len() >= SHARD_BYTES || ended {
            let shard =
                Uint8Array::from(unwritten.drain(..SHARD_BYTES.min(unwritten.len())).as_slice());
            let name = download.import.add_shard(&shard).map_err(failure)?;
            write.call2(&JsValue::UNDEFINED, &name.into(), &shard).map_err(|thrown| {
                Failure::new(
                    ErrorCode::StoreFailed,
                    format!("A shard could not be written: {}.", describe(&thrown)),
                )
            })?;
        } else if let Some(packed) = download.next().await? {
            unwritten.extend(packed.to_vec());
        } else {
            ended = true;
        }
    }
    download.import.manifest().map_err(failure)
}
