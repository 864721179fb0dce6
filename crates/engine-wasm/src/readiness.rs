//! `waitForLoad: false`: a chat waits for a model that is on the device, and never for a download.

use std::future::ready;
use std::pin::pin;

use futures::channel::{mpsc, oneshot};
use futures::{FutureExt, StreamExt, future, stream};
use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::engine::between::receive;
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_download::{Store, is_any_cached};
use inbrowser_js::{from_js, get, sleep, spawn};
use js_sys::JSON;
use wasm_bindgen::JsValue;

use crate::emitter::EngineError;
use crate::foreign::{ForeignEngine, failure, settled};

const BEGIN_WITHIN_MS: u32 = 2000;

/// Starts the load, and waits for it unless it reports a download.
///
/// The load itself is asked, and not the cache, since only the load knows the options that a
/// worker's factory has added, and whether the cached copy is sound.
pub async fn ready_without_download(engine: &ForeignEngine, store: &Store) -> Result<(), Failure> {
    if matches!(get(engine, "state").as_string().as_deref(), None | Some("ready" | "disposed")) {
        return Ok(());
    }
    let not_ready = match from_js("error", get(engine, "error")) {
        Ok(EngineError { code, message, retryable: false }) => {
            let hint = "Chats do not repeat this load; `engine.ensureReady()` does.";
            return Err(Failure::new(code, format!("{message} {hint}")));
        }
        // Nobody waited for the load that failed, so this chat is the first that can tell of it.
        Ok(EngineError { code, message, retryable: true }) => Failure::new(code, message),
        Err(_) => Failure::new(
            ErrorCode::NotReady,
            "The model is still downloading. Try again when the engine is ready.",
        ),
    };

    let (sender, later_steps) = mpsc::unbounded();
    let _listening =
        engine.subscribe("load", move |step| drop(sender.unbounded_send(step))).map_err(failure)?;
    let mut downloading = stream::iter([get(engine, "progress")])
        .chain(later_steps)
        .filter(|step| ready(is_downloading(step.clone())));

    // The load outlives this chat.
    let (sender, loaded) = oneshot::channel();
    let load = settled(engine.ensure_ready(&JsValue::UNDEFINED));
    spawn(load.map(|result| drop(sender.send(result))));
    let stuck = pin!(stuck_without_model(engine, store));
    match before(future::select(downloading.next(), stuck), loaded).await {
        Some(Ok(result)) => result.map(drop),
        _ => Err(not_ready),
    }
}

/// Resolves if the load does not even begin, as when its worker's script hangs, and nothing is cached.
async fn stuck_without_model(engine: &ForeignEngine, store: &Store) {
    sleep(BEGIN_WITHIN_MS).await;
    let cached = match from_js("model", get(engine, "model")) {
        Ok(model) => is_any_cached(store, &model).await,
        Err(_) => false,
    };
    if cached || get(engine, "state") == "loading" {
        future::pending().await
    }
}

fn is_downloading(step: JsValue) -> bool {
    // The cache already reads a step from JSON, and a second reader would add to the download.
    let json = JSON::stringify(&step).ok().and_then(|json| json.as_string());
    match receive(&json.unwrap_or_default()) {
        Ok(LoadProgress::Fetch { fraction, waiting, .. }) => fraction < 1.0 || waiting.is_some(),
        _ => false,
    }
}
