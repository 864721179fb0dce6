//! Which files a model has, and where they are: on a server, and in the cache.

use std::collections::BTreeMap;

use inbrowser_contract::engine::between::send;
use inbrowser_contract::engine::{Dtype, FileInfo, ModelRef};
use js_sys::encode_uri_component;
use xxhash_rust::xxh64::xxh64;

use crate::Store;
use crate::cache::read_entry;

const HUB: &str = "https://huggingface.co";

/// What names a model's files, and how to get them.
#[derive(Clone, Copy)]
pub struct ModelFiles<'a> {
    /// Which model.
    pub model: &'a ModelRef,
    /// How it is to be packed.
    pub dtype: Dtype,
    /// The files that are known in advance, by name. A download that differs is refused.
    pub known: Option<&'a BTreeMap<String, FileInfo>>,
    /// Serves the files at `<base_url>/<modelId>/<file>`. `None` is the hub.
    pub base_url: Option<&'a str>,
    /// Whether the packed model may be kept on the device.
    pub cache: bool,
    /// How long a download keeps trying while it gets nothing. `None` is a minute.
    pub retry_ms: Option<u32>,
}

impl ModelFiles<'_> {
    /// The name of the model's folder in the [`Store`], unless it is not to be cached.
    pub fn cache_folder(&self) -> Option<String> {
        let weights = self.model.file.as_deref().unwrap_or("model.safetensors");
        let hash = self.known.and_then(|files| files.get(weights)?.sha256.clone());
        let url = self.folder_url();
        // Files in a local folder are edited in place, and nothing would show that.
        if !self.cache || (hash.is_none() && url.starts_with("file:")) {
            return None;
        }
        // With a known hash it is the same model from any host.
        let identity = send(&(self.model, self.dtype, hash.unwrap_or(url)));
        Some(format!("{:016x}", xxh64(identity.as_bytes(), 0)))
    }

    /// Whether the model is cached whole. Damage shows only when it is loaded.
    pub async fn is_cached(&self, store: &Store) -> bool {
        let Some(folder) = self.cache_folder() else { return false };
        read_entry(store, &folder).await.is_some_and(|entry| entry.resume.is_none())
    }

    /// Where the files are, without the final slash.
    pub(crate) fn folder_url(&self) -> String {
        let model = self.model;
        match self.base_url {
            Some(base) => {
                format!("{}/{}", base.trim_end_matches('/'), encode_path(&model.model_id))
            }
            None => {
                let revision = encode_uri_component(model.revision.as_deref().unwrap_or("main"));
                format!("{HUB}/{}/resolve/{revision}", encode_path(&model.model_id))
            }
        }
    }

    pub(crate) fn file_url(&self, file: &str) -> String {
        format!("{}/{}", self.folder_url(), encode_path(file))
    }
}

fn encode_path(path: &str) -> String {
    path.split('/')
        .map(|part| String::from(encode_uri_component(part)))
        .collect::<Vec<_>>()
        .join("/")
}
