//! The importer in WebAssembly. A visit that finds its model in the cache never loads it.

use inbrowser_contract::engine::between::{ImportCall, receive, send, thrown};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_weights::{Importer, Shard};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;

/// The import of one model.
#[wasm_bindgen]
pub struct Import {
    importer: Option<Importer>,
    shards: Vec<Shard>,
}

/// An import that has not begun.
#[wasm_bindgen]
pub fn open() -> Import {
    Import { importer: None, shards: Vec::new() }
}

#[wasm_bindgen]
impl Import {
    /// Answers an `ImportCall`.
    pub fn call(&mut self, json: &str, attached: JsValue) -> Result<JsValue, String> {
        receive(json).and_then(|call| self.answer(call, attached.unchecked_ref())).map_err(thrown)
    }
}

impl Import {
    fn answer(&mut self, call: ImportCall, attached: &Uint8Array) -> Result<JsValue, Failure> {
        Ok(match call {
            ImportCall::Begin { model, dtype, files } => {
                let known = files.unwrap_or_default().into_owned();
                self.importer = Some(Importer::of(&model, dtype, known));
                JsValue::UNDEFINED
            }
            ImportCall::Resume(checkpoint) => {
                self.importer = Some(receive(&checkpoint)?);
                JsValue::UNDEFINED
            }
            ImportCall::Remaining => send(&self.importer()?.remaining().collect::<Vec<_>>()).into(),
            ImportCall::Push => {
                let mut packed = Vec::new();
                self.importer()?.push(&attached.to_vec(), &mut packed)?;
                Uint8Array::from(&packed[..]).into()
            }
            ImportCall::EndFile => {
                let mut packed = Vec::new();
                self.importer()?.end_file(&mut packed)?;
                Uint8Array::from(&packed[..]).into()
            }
            ImportCall::SkipFile => {
                self.importer()?.skip_file()?;
                JsValue::UNDEFINED
            }
            ImportCall::Checkpoint => send(self.importer()?).into(),
            ImportCall::Footprint => send(&self.importer()?.footprint()).into(),
            ImportCall::AddShard => {
                self.shards.push_mut(Shard::of(&attached.to_vec())).file.as_str().into()
            }
            ImportCall::Manifest => {
                let shards = self.shards.clone();
                send(&self.importer()?.manifest(shards)).into()
            }
        })
    }

    fn importer(&mut self) -> Result<&mut Importer, Failure> {
        let early = || Failure::new(ErrorCode::Crashed, "The import has not begun. Load again.");
        self.importer.as_mut().ok_or_else(early)
    }
}
