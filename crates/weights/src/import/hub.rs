//! The JSON files of a Hugging Face repository, in the forms that real ones use.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::parse_json;
use crate::{Architecture, Description, Error, Result, SamplingDefaults};

#[derive(Deserialize)]
struct Config {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    vocab_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<Map<String, Value>>,
    /// Where transformers 5 puts both of the above.
    rope_parameters: Option<Map<String, Value>>,
    tie_word_embeddings: Option<bool>,
    eos_token_id: Option<TokenIds>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum TokenIds {
    One(u32),
    Many(Vec<u32>),
}

fn ids(tokens: Option<TokenIds>) -> Vec<u32> {
    match tokens {
        Some(TokenIds::One(id)) => vec![id],
        Some(TokenIds::Many(ids)) => ids,
        None => Vec::new(),
    }
}

/// The switches of a model family: `(qkv_bias, qk_norm)`. GGUF uses the same names.
pub fn family(name: &str) -> Result<(bool, bool)> {
    match name {
        "llama" => Ok((false, false)),
        "qwen2" => Ok((true, false)),
        "qwen3" => Ok((false, true)),
        _ => Err(Error::Unsupported(format!("the architecture `{name}`"))),
    }
}

pub fn read_config(text: &[u8]) -> Result<Description> {
    let fields: Value = parse_json(text)?;
    let model_type = fields["model_type"].as_str();
    let (qkv_bias, qk_norm) =
        family(model_type.ok_or(Error::Invalid("it has no `model_type`".into()))?)?;
    let refuse = |field: &str| Err(Error::Unsupported(format!("`{field}: {}`", fields[field])));
    for field in [
        "attention_bias",
        "mlp_bias",
        "use_sliding_window",
        "rope_interleaved",
        "quantization_config",
    ] {
        let implied = qkv_bias && field == "attention_bias";
        if !matches!(fields[field], Value::Null | Value::Bool(false)) && !implied {
            return refuse(field);
        }
    }
    if fields["hidden_act"].as_str().is_some_and(|name| !matches!(name, "silu" | "swish")) {
        return refuse("hidden_act");
    }

    let config: Config = parse_json(text)?;
    let rope = Value::Object(config.rope_scaling.or(config.rope_parameters).unwrap_or_default());
    let rope_scaling = match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => None,
        Some("llama3") => Some(parse_json(rope.to_string().as_bytes())?),
        Some(other) => return Err(Error::Unsupported(format!("the RoPE scaling `{other}`"))),
    };
    let architecture = Architecture {
        layers: config.num_hidden_layers,
        hidden_size: config.hidden_size,
        mlp_size: config.intermediate_size,
        vocab_size: config.vocab_size,
        query_heads: config.num_attention_heads,
        kv_heads: config.num_key_value_heads.unwrap_or(config.num_attention_heads),
        head_size: config
            .head_dim
            .or(config.hidden_size.checked_div(config.num_attention_heads))
            .unwrap_or(0),
        context_window: config.max_position_embeddings,
        norm_epsilon: config.rms_norm_eps,
        rope_theta: rope["rope_theta"]
            .as_f64()
            .map(|theta| theta as f32)
            .or(config.rope_theta)
            .unwrap_or(10_000.0),
        rope_scaling,
        rope_factors: false,
        tied_output: config.tie_word_embeddings.unwrap_or(false),
        qkv_bias,
        qk_norm,
    };
    Ok(Description { end_tokens: ids(config.eos_token_id), ..Description::bare(architecture) })
}

pub fn read_generation_config(text: &[u8], description: &mut Description) -> Result<()> {
    #[derive(Deserialize)]
    struct GenerationConfig {
        eos_token_id: Option<TokenIds>,
        do_sample: Option<bool>,
        temperature: Option<f64>,
        top_p: Option<f64>,
        top_k: Option<u32>,
        repetition_penalty: Option<f64>,
    }
    let config: GenerationConfig = parse_json(text)?;
    description.end_tokens.extend(ids(config.eos_token_id));
    description.sampling = SamplingDefaults {
        temperature: (config.do_sample == Some(true)).then(|| config.temperature.unwrap_or(1.0)),
        top_p: config.top_p,
        top_k: config.top_k,
        repetition_penalty: config.repetition_penalty,
    };
    Ok(())
}

pub fn read_tokenizer_config(text: &[u8], description: &mut Description) -> Result<()> {
    let config = Value::Object(parse_json(text)?);
    // A token is its text, or an object with that as `content`.
    let token =
        |name: &str| config[name].as_str().or(config[name]["content"].as_str()).map(str::to_owned);
    description.bos_token = token("bos_token");
    description.eos_token = token("eos_token");

    // The template is its text, or a list of named ones.
    let template = &config["chat_template"];
    let named = template.as_array().into_iter().flatten().find(|entry| entry["name"] == "default");
    description.chat_template =
        named.map_or(template, |entry| &entry["template"]).as_str().map(str::to_owned);
    Ok(())
}
