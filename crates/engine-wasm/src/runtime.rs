//! What TypeScript lends to the engine: `Runtime` in pkg/src/local/runtime.ts.

use std::cell::Cell;

use js_sys::{Date, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Runtime;

    #[wasm_bindgen(method, getter)]
    pub fn cores(this: &Runtime) -> u32;
    #[wasm_bindgen(method, getter, js_name = canShareMemory)]
    pub fn can_share_memory(this: &Runtime) -> bool;
    #[wasm_bindgen(method, getter)]
    pub fn store(this: &Runtime) -> Store;
    #[wasm_bindgen(method, catch, js_name = fetchFrom)]
    pub async fn fetch_from(
        this: &Runtime,
        url: &str,
        offset: f64,
        signal: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = isOnline)]
    pub fn is_online(this: &Runtime) -> bool;
    #[wasm_bindgen(method)]
    async fn pause(this: &Runtime);
    #[wasm_bindgen(method, catch, js_name = openModel)]
    pub async fn open_model(
        this: &Runtime,
        threads: u32,
        closed: &AbortSignal,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openWeights)]
    pub async fn open_weights(this: &Runtime) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openGrammar)]
    pub async fn open_grammar(this: &Runtime) -> Result<JsValue, JsValue>;

    /// Folders of files: OPFS, or the user's cache folder.
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Store;

    #[wasm_bindgen(method, catch)]
    pub async fn read(this: &Store, folder: &str, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn folders(this: &Store) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openLock)]
    pub fn open_lock(
        this: &Store,
        folder: &str,
        closed: &AbortSignal,
    ) -> Result<FolderLock, JsValue>;

    /// `FolderLock` in pkg/src/local/device/device.ts, which states what each method promises.
    #[derive(Clone)]
    pub type FolderLock;

    #[wasm_bindgen(method, catch, js_name = tryAcquire)]
    pub async fn try_acquire(this: &FolderLock, steal: bool) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = isHeld)]
    pub fn is_held(this: &FolderLock) -> bool;
    #[wasm_bindgen(method, catch, js_name = sendHeartbeat)]
    pub fn send_heartbeat(this: &FolderLock, text: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = lastHeartbeat)]
    pub fn last_heartbeat(this: &FolderLock) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub async fn write(this: &FolderLock, name: &str, bytes: Uint8Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = keepOnly)]
    pub async fn keep_only(this: &FolderLock, names: JsValue) -> Result<(), JsValue>;
}

/// How long work may keep its thread from reading messages.
pub const BUSY_MS: f64 = 8.0;

/// Lets the thread read its messages now and then, so that an abort can arrive.
pub struct Breather {
    runtime: Runtime,
    last: Cell<f64>,
}

impl Breather {
    pub fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), last: Cell::new(Date::now()) }
    }

    pub async fn breathe(&self) {
        self.runtime.pause().await;
        self.last.set(Date::now());
    }

    pub async fn breathe_if_due(&self) {
        if (Date::now() - self.last.get()).abs() >= BUSY_MS {
            self.breathe().await;
        }
    }
}
