use std::io::Cursor;

use candle_core::quantized::gguf_file::Content;
use candle_core::{Device, Tensor};
use candle_transformers::models::quantized_llama::ModelWeights;
use wasm_bindgen::prelude::*;

/// candle's own quantized Llama.
#[wasm_bindgen]
pub struct Llama(ModelWeights);

#[wasm_bindgen]
impl Llama {
    /// Loads the bytes of a GGUF file.
    #[wasm_bindgen(constructor)]
    pub fn new(gguf: &[u8]) -> Result<Llama, JsError> {
        let mut file = Cursor::new(gguf);
        let content = Content::read(&mut file)?;
        Ok(Self(ModelWeights::from_gguf(content, &mut file, &Device::Cpu)?))
    }

    /// The logits after `tokens`, which start at `position`. Position 0 starts a new chat.
    pub fn forward(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f32>, JsError> {
        let batch = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        Ok(self.0.forward(&batch, position)?.squeeze(0)?.to_vec1()?)
    }
}
