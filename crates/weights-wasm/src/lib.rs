//! The importer in WebAssembly. A visit that finds its model in the cache never loads it.

use inbrowser_contract::engine::between::{receive, send, thrown};
use inbrowser_weights::{Importer, Shard};
use wasm_bindgen::prelude::*;

/// An `Importer`. The methods that take bytes in return the packed bytes that come of them.
#[wasm_bindgen]
pub struct Import {
    importer: Importer,
    shards: Vec<Shard>,
}

/// Starts on a `ModelPreset`.
#[wasm_bindgen]
pub fn begin(preset: &str) -> Result<Import, String> {
    Ok(Import { importer: Importer::new(&receive(preset).map_err(thrown)?), shards: Vec::new() })
}

/// Goes on from a checkpoint.
#[wasm_bindgen]
pub fn resume(checkpoint: &str) -> Result<Import, String> {
    Ok(Import { importer: receive(checkpoint).map_err(thrown)?, shards: Vec::new() })
}

#[wasm_bindgen]
impl Import {
    /// The list of `Wanted`, the next one first.
    pub fn remaining(&self) -> String {
        send(&self.importer.remaining().collect::<Vec<_>>())
    }

    /// Takes the next bytes of the wanted file.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let mut packed = Vec::new();
        self.importer.push(bytes, &mut packed).map_err(thrown)?;
        Ok(packed)
    }

    /// The wanted file has no more bytes.
    #[wasm_bindgen(js_name = endFile)]
    pub fn end_file(&mut self) -> Result<Vec<u8>, String> {
        let mut packed = Vec::new();
        self.importer.end_file(&mut packed).map_err(thrown)?;
        Ok(packed)
    }

    /// The wanted file does not exist.
    #[wasm_bindgen(js_name = skipFile)]
    pub fn skip_file(&mut self) -> Result<(), String> {
        self.importer.skip_file().map_err(thrown)
    }

    /// What `resume` needs in order to go on after the packed bytes so far.
    pub fn checkpoint(&self) -> String {
        send(&self.importer)
    }

    /// The `Footprint`, or null before it is known.
    pub fn footprint(&self) -> String {
        send(&self.importer.footprint())
    }

    /// Notes the next shard of the packed stream for the manifest. Returns its file name.
    #[wasm_bindgen(js_name = addShard)]
    pub fn add_shard(&mut self, bytes: &[u8]) -> String {
        self.shards.push_mut(Shard::of(bytes)).file.clone()
    }

    /// The manifest of those shards.
    pub fn manifest(&self) -> String {
        send(&self.importer.manifest(self.shards.clone()))
    }
}
