//! Rebuilds `tokenizer.json` from the vocabulary in a GGUF header.

use serde_json::{Map, Value, json};

use super::gguf::Header;
use crate::{Error, Result};

/// GGUF's token types for a control token, and for one that is matched whole but is plain text.
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// How Llama 3 and Qwen split text into words. They differ in how many digits make one.
fn word_pattern(digits: &str) -> String {
    let contractions = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    let rest = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(r"{contractions}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}|{rest}")
}

fn words(digits: &str) -> Value {
    let pattern = json!({"Regex": word_pattern(digits)});
    json!({"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": false})
}

fn bytes(use_regex: bool) -> Value {
    json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true,
        "use_regex": use_regex,
    })
}

pub fn to_json(header: &Header) -> Result<Vec<u8>> {
    let model = header.text("tokenizer.ggml.model").unwrap_or_default();
    let splitter = header.text("tokenizer.ggml.pre").unwrap_or("default");
    let steps = match (model, splitter) {
        ("gpt2", "gpt-2") => vec![bytes(true)],
        ("gpt2", "smollm") => {
            vec![json!({"type": "Digits", "individual_digits": true}), bytes(true)]
        }
        ("gpt2", "llama-bpe" | "llama3") => vec![words("{1,3}"), bytes(false)],
        ("gpt2", "qwen2" | "deepseek-r1-qwen") => vec![words(""), bytes(false)],
        _ => {
            return Err(Error::Unsupported(format!(
                "the GGUF tokenizer `{model}` with `{splitter}`"
            )));
        }
    };

    let texts =
        |key: &str| header.list(key).iter().map(|text| text.to_string().map_or("", String::as_str));
    let tokens = || texts("tokenizer.ggml.tokens").enumerate();
    let added =
        tokens().zip(header.list("tokenizer.ggml.token_type")).filter_map(|((id, text), kind)| {
            let kind = kind.to_i32().ok().filter(|kind| matches!(*kind, CONTROL | USER_DEFINED))?;
            Some(json!({
                "id": id, "content": text, "special": kind == CONTROL,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }))
        });
    let vocab: Map<_, _> = tokens().map(|(id, text)| (text.to_owned(), id.into())).collect();
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": added.collect::<Vec<_>>(),
        "normalizer": splitter.contains("qwen").then(|| json!({"type": "NFC"})),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": bytes(true),
        "model": {
            "type": "BPE",
            "ignore_merges": splitter.starts_with("llama"),
            "vocab": vocab,
            "merges": texts("tokenizer.ggml.merges").collect::<Vec<_>>(),
        },
    });
    Ok(tokenizer.to_string().into_bytes())
}
