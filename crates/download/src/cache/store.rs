//! The device's storage: `Store` and `FolderLock` in pkg/src/local/device/device.ts, which states
//! what each method promises.

use inbrowser_js::describe;
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;
use web_sys::AbortSignal;

#[wasm_bindgen]
extern "C" {
    /// Folders of files: OPFS, or the user's cache folder. Only a [`Lock`](crate::Lock) changes one.
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "object")]
    pub type Store;

    #[wasm_bindgen(method, catch, js_name = read)]
    async fn read_raw(this: &Store, folder: &str, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = folders)]
    async fn folders_raw(this: &Store) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = openLock)]
    pub(super) fn open_lock(
        this: &Store,
        folder: &str,
        closed: &AbortSignal,
    ) -> Result<FolderLock, JsValue>;

    /// A handle on a folder's lock, held or not.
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

impl Store {
    /// A file's bytes. `None` if there is no such file, or no storage.
    pub async fn read(&self, folder: &str, name: &str) -> Option<Uint8Array> {
        Some(self.read_raw(folder, name).await.ok()?.unchecked_into())
    }

    /// The folders' names. Where there is no storage, there are none.
    pub(super) async fn folders(&self) -> Vec<String> {
        let Ok(names) = self.folders_raw().await else { return Vec::new() };
        names.unchecked_into::<Array>().iter().filter_map(|name| name.as_string()).collect()
    }
}

/// Why a change was refused, in the storage's own words: there is none, it is full, or the lock is lost.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl From<JsValue> for StoreError {
    fn from(thrown: JsValue) -> Self {
        Self(describe(&thrown))
    }
}
