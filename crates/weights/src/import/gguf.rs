//! The header of a GGUF file, read by candle.

use std::io::Cursor;

use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, Value};
use inbrowser_contract::engine::Dtype;

use super::segment::{Layout, Segment, is_4_bit};
use super::{gguf_tokenizer, hub};
use crate::error::ensure;
use crate::{Architecture, Description, Encoding, Error, Part, Result};

/// GGUF does not say how long its header is, so it is read from this much of the file. A
/// vocabulary of 150,000 tokens with its merges takes half.
const HEADER_ROOM: usize = 16 << 20;

pub struct Header(Content);

/// The header of the file that starts with `bytes`, once they are sure to hold it.
pub fn read_header(bytes: &[u8], at_end: bool) -> Result<Option<Header>> {
    ensure!(bytes.len() < 64 && !at_end || bytes.starts_with(b"GGUF"), "it is not a GGUF file");
    if bytes.len() < HEADER_ROOM && !at_end {
        return Ok(None);
    }
    // candle divides by the alignment without looking at it.
    const ALIGNMENT: &[u8] = b"general.alignment";
    let values =
        bytes.windows(ALIGNMENT.len() + 8).filter_map(|window| window.strip_prefix(ALIGNMENT));
    for value in values {
        ensure!(
            value[..4] == 4u32.to_le_bytes() && value[4..] != [0; 4],
            "its alignment is invalid"
        );
    }
    let content =
        Content::read(&mut Cursor::new(bytes)).map_err(|error| match error.to_string() {
            message if message.contains("unknown dtype") => {
                Error::Unsupported("its quantisation type (IQ or newer)".into())
            }
            message => Error::Invalid(format!("its header is damaged: {message}")),
        })?;
    Ok(Some(Header(content)))
}

impl Header {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.metadata.get(key)?.to_string().ok().map(String::as_str)
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.0.metadata.get(key).and_then(|value| value.to_vec().ok()).map_or(&[], Vec::as_slice)
    }

    fn count(&self, key: &str) -> Option<usize> {
        let value = self.0.metadata.get(key)?;
        value.to_u64().ok().or_else(|| value.to_i32().ok()?.try_into().ok())?.try_into().ok()
    }

    fn float(&self, key: &str) -> Option<f32> {
        self.0.metadata.get(key)?.to_f32().ok()
    }

    fn family(&self) -> &str {
        self.text("general.architecture").unwrap_or_default()
    }

    pub fn description(&self) -> Result<Description> {
        let (qkv_bias, qk_norm) = hub::family(self.family())?;
        let key = |name: &str| format!("{}.{name}", self.family());
        let lacks = |name: &str| Error::Invalid(format!("it lacks `{}`", key(name)));
        let count = |name: &str| self.count(&key(name)).ok_or_else(|| lacks(name));
        if let Some(scaling) =
            self.text(&key("rope.scaling.type")).filter(|&scaling| scaling != "none")
        {
            return Err(Error::Unsupported(format!("the RoPE scaling `{scaling}`")));
        }
        if self.count("split.count").is_some_and(|files| files > 1) {
            return Err(Error::Unsupported("a GGUF that is split over several files".into()));
        }

        let tokens = self.list("tokenizer.ggml.tokens");
        let (hidden_size, query_heads) =
            (count("embedding_length")?, count("attention.head_count")?);
        let epsilon = "attention.layer_norm_rms_epsilon";
        let architecture = Architecture {
            layers: count("block_count")?,
            hidden_size,
            mlp_size: count("feed_forward_length")?,
            vocab_size: tokens.len(),
            query_heads,
            kv_heads: count("attention.head_count_kv").unwrap_or(query_heads),
            head_size: count("attention.key_length").unwrap_or(hidden_size / query_heads.max(1)),
            context_window: count("context_length")?,
            norm_epsilon: self.float(&key(epsilon)).ok_or_else(|| lacks(epsilon))?,
            rope_theta: self.float(&key("rope.freq_base")).unwrap_or(10_000.0),
            rope_scaling: None,
            rope_factors: self.0.tensor_infos.contains_key("rope_freqs.weight"),
            tied_output: !self.0.tensor_infos.contains_key("output.weight"),
            qkv_bias,
            qk_norm,
        };
        let id = |role: &str| self.count(&format!("tokenizer.ggml.{role}_token_id"));
        let token = |role: &str| tokens.get(id(role)?)?.to_string().ok().cloned();
        Ok(Description {
            chat_template: self.text("tokenizer.chat_template").map(str::to_owned),
            bos_token: token("bos"),
            eos_token: token("eos"),
            end_tokens: ["eot", "eom"]
                .into_iter()
                .filter_map(|role| id(role)?.try_into().ok())
                .collect(),
            ..Description::bare(architecture)
        })
    }

    pub fn tokenizer(&self) -> Result<Vec<u8>> {
        gguf_tokenizer::to_json(self)
    }

    pub fn layout(&self, architecture: &Architecture, dtype: Dtype) -> Result<Layout> {
        let mut unused: Vec<_> = self.0.tensor_infos.keys().collect();
        let mut segments = Vec::new();
        for (slot, shape) in architecture.tensors() {
            let name = slot.gguf_name();
            let Some(info) = self.0.tensor_infos.get(&name) else { continue };
            unused.retain(|&other| *other != name);
            let source = info.ggml_dtype;
            // Whoever quantised the file has already chosen which tensors may be narrow.
            let encoding = match (architecture.encoding(slot, dtype), source) {
                (Encoding::Q8, _) if dtype == Dtype::Q4 && is_4_bit(source) => Encoding::Q4,
                (
                    Encoding::Q4,
                    GgmlDType::Q5_0 | GgmlDType::Q5_1 | GgmlDType::Q5K | GgmlDType::Q6K,
                ) => Encoding::Q8,
                (encoding, _) => encoding,
            };
            let rotated = self.family() == "llama" && matches!(slot.part, Part::Query | Part::Key);
            let start = self.0.tensor_data_offset.saturating_add(info.offset);
            let paired_rows = rotated.then_some(architecture.head_size);
            let segment = Segment { slot, start, source, encoding, shape, paired_rows };
            segment.check_shape(
                &info.shape.dims().iter().map(|&size| size as u64).collect::<Vec<_>>(),
            )?;
            segments.push(segment);
        }
        // GGUF has no flag for a bias or an expert: a tensor that we would ignore is the only sign.
        match unused.into_iter().min() {
            Some(name) => Err(Error::Unsupported(format!("the tensor `{name}`"))),
            None => Layout::new(segments, 0),
        }
    }
}
