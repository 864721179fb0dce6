//! Writes the logits that stock candle gives in f32 at every step of the reference chats.
//!
//! Usage: `oracle MODEL_DIR REFERENCE.json OUT`. The output is little-endian floats, step by step.

use std::error::Error;
use std::fs;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use serde_json::{Value, from_slice, from_value};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [folder, reference, out] = &args[..] else {
        return Err("usage: oracle MODEL_DIR REFERENCE.json OUT".into());
    };
    let read = |file: &str| fs::read(Path::new(folder).join(file));
    let config = from_slice::<LlamaConfig>(&read("config.json")?)?.into_config(false);
    let weights = VarBuilder::from_buffered_safetensors(
        read("model.safetensors")?,
        DType::F32,
        &Device::Cpu,
    )?;
    let model = Llama::load(weights, &config)?;

    let mut bytes = Vec::new();
    for chat in from_slice::<Vec<Value>>(&fs::read(reference)?)? {
        let mut cache = Cache::new(true, DType::F32, &config, &Device::Cpu)?;
        let mut unread: Vec<u32> = from_value(chat["promptIds"].clone())?;
        let mut position = 0;
        for next in from_value::<Vec<u32>>(chat["outputIds"].clone())? {
            let logits = model.forward(
                &Tensor::new(&unread[..], &Device::Cpu)?.unsqueeze(0)?,
                position,
                &mut cache,
            )?;
            bytes.extend(
                logits.flatten_all()?.to_vec1::<f32>()?.into_iter().flat_map(f32::to_le_bytes),
            );
            position += unread.len();
            unread = vec![next];
        }
    }
    Ok(fs::write(out, bytes)?)
}
