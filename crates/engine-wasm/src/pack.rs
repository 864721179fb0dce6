//! The core of `inbrowser pack`.

use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{describe, to_error};
use js_sys::{Function, Uint8Array};
use wasm_bindgen::prelude::*;

use crate::emitter::Emitter;
use crate::options::Options;
use crate::runtime::Runtime;

/// Calls `write(name, bytes)` for each shard, and returns the manifest's JSON.
#[wasm_bindgen]
pub async fn pack(
    options: JsValue,
    runtime: Runtime,
    emit: Function,
    write: Function,
) -> Result<String, JsValue> {
    let write = |name: &str, shard: &Uint8Array| {
        write.call2(&JsValue::UNDEFINED, &name.into(), shard).map(drop).map_err(|thrown| {
            let message = format!("A shard could not be written: {}.", describe(&thrown));
            Failure::new(ErrorCode::StoreFailed, message)
        })
    };
    let packed = async {
        let (options, emitter) = (Options::read(&options)?, Emitter::new(emit));
        inbrowser_download::pack(options.files(), &runtime, &|step| emitter.load(step), write).await
    };
    packed.await.map_err(|failure| to_error(&failure))
}
