//! What an app can ask about models without loading one.

use inbrowser_contract::engine::{Dtype, ModelRef};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_download::{Store, Stored, Survey, delete_model, list_models, survey};
use inbrowser_js::{from_js, to_error, to_js};
use serde::{Deserialize, Serialize};
use tsify::Tsify;
use wasm_bindgen::prelude::*;

use crate::options::Options;
use crate::runtime::Runtime;

/// A model on this device.
#[derive(Serialize, Tsify)]
pub struct CachedModel {
    /// Which model.
    model: ModelRef,
    /// How it is packed.
    dtype: Dtype,
    /// The storage that it takes.
    bytes: u64,
    /// `false` for a download that the next load will finish.
    complete: bool,
}

/// What loading a model would take.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct ModelNeeds {
    /// Whether it loads with no request.
    cached: bool,
    /// What is still to be fetched. An estimate, where neither the preset nor the server tells.
    download_bytes: u64,
    /// The packed weights, in memory and in the cache.
    weight_bytes: u64,
    /// The most memory that it can take: with a chat that fills the context window.
    memory_bytes: u64,
    /// The threads that it would ask for.
    threads: u32,
}

/// The core of `listCachedModels`.
#[wasm_bindgen(js_name = listCached, unchecked_return_type = "CachedModel[]")]
pub async fn list_cached(store: Store) -> JsValue {
    let describe =
        |Stored { model, dtype, bytes, complete }| CachedModel { model, dtype, bytes, complete };
    to_js(&list_models(&store).await.into_iter().map(describe).collect::<Vec<_>>())
}

/// The core of `deleteCachedModel`.
#[wasm_bindgen(js_name = deleteCached)]
pub async fn delete_cached(which: JsValue, store: Store) -> Result<bool, JsValue> {
    #[derive(Deserialize)]
    struct Which {
        model: ModelRef,
        dtype: Option<Dtype>,
    }
    let Which { model, dtype } = from_js("model", which).map_err(|failure| to_error(&failure))?;
    delete_model(&store, &model, dtype).await.map_err(|cause| {
        let message = format!("The model could not be deleted: {cause}. Try again.");
        to_error(&Failure::new(ErrorCode::StoreFailed, message))
    })
}

/// The core of `inspectModel`.
#[wasm_bindgen(unchecked_return_type = "ModelNeeds")]
pub async fn inspect(options: JsValue, runtime: Runtime) -> Result<JsValue, JsValue> {
    let needs = async { needs(&Options::read(&options)?, &runtime).await };
    needs.await.map(|needs| to_js(&needs)).map_err(|failure| to_error(&failure))
}

async fn needs(options: &Options, runtime: &Runtime) -> Result<ModelNeeds, Failure> {
    let Survey { cached, download_bytes, footprint } = survey(options.files(), runtime).await?;
    let window = u64::from(options.context_window().min(footprint.context_window));
    Ok(ModelNeeds {
        cached,
        download_bytes,
        weight_bytes: footprint.weight_bytes,
        memory_bytes: footprint.weight_bytes
            + window * footprint.kv_bytes_per_token
            + footprint.working_bytes,
        threads: options.threads(runtime),
    })
}
