//! A small random-weight model, as the files that a publisher would offer.

use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, Value as Gguf};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use fastrand::Rng;
use inbrowser_contract::Failure;
use inbrowser_contract::engine::ModelPreset;
use inbrowser_engine::{LoadOptions, Loader, Model};
use inbrowser_weights::Importer;
use serde_json::{Value, json};

pub const TEMPLATE: &str = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|start|>assistant\n";
pub const START: u32 = 257;
pub const END: u32 = 258;
const VOCAB: usize = 259;

pub type Files = BTreeMap<String, Vec<u8>>;

pub struct Fixture {
    pub config: Value,
    pub tensors: BTreeMap<String, Tensor>,
}

/// A token for each byte, spelled as byte-level BPE spells them, then a merge and two controls.
fn tokens() -> Vec<String> {
    let mut unprintable = 256..;
    let spell = |byte: u32| match byte {
        33..=126 | 161..=172 | 174..=255 => byte,
        _ => unprintable.next().unwrap(),
    };
    let bytes = (0..256).map(spell).map(|code| char::from_u32(code).unwrap().to_string());
    bytes.chain(["th", "<|start|>", "<|end|>"].map(String::from)).collect()
}

impl Fixture {
    /// `changes` are laid over a two-layer Llama's config.json.
    pub fn new(changes: Value) -> Self {
        let mut config = json!({
            "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96,
            "vocab_size": VOCAB, "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_act": "silu",
            "max_position_embeddings": 256, "rms_norm_eps": 1e-5, "rope_theta": 500.0,
            "tie_word_embeddings": true, "eos_token_id": END, "attention_bias": false,
            "use_sliding_window": false, "sliding_window": 256, "max_window_layers": 2,
        });
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let size = |key: &str| config[key].as_u64().map(|size| size as usize);
        let (hidden, mlp) = (size("hidden_size").unwrap(), size("intermediate_size").unwrap());
        let head = size("head_dim").unwrap_or(hidden / 4);

        let mut shapes = vec![
            ("model.embed_tokens.weight".to_owned(), vec![VOCAB, hidden]),
            ("model.norm.weight".into(), vec![hidden]),
        ];
        if config["tie_word_embeddings"] == false {
            shapes.push(("lm_head.weight".into(), vec![VOCAB, hidden]));
        }
        for layer in 0..2 {
            let mut add = |name: &str, shape: &[usize]| {
                shapes.push((format!("model.layers.{layer}.{name}"), shape.to_vec()))
            };
            for (name, rows) in [("q", 4 * head), ("k", 2 * head), ("v", 2 * head)] {
                add(&format!("self_attn.{name}_proj.weight"), &[rows, hidden]);
                if config["model_type"] == "qwen2" {
                    add(&format!("self_attn.{name}_proj.bias"), &[rows]);
                }
                if config["model_type"] == "qwen3" && name != "v" {
                    add(&format!("self_attn.{name}_norm.weight"), &[head]);
                }
            }
            add("self_attn.o_proj.weight", &[hidden, 4 * head]);
            add("mlp.gate_proj.weight", &[mlp, hidden]);
            add("mlp.up_proj.weight", &[mlp, hidden]);
            add("mlp.down_proj.weight", &[hidden, mlp]);
            add("input_layernorm.weight", &[hidden]);
            add("post_attention_layernorm.weight", &[hidden]);
        }
        let mut rng = Rng::with_seed(7);
        let random = |(name, shape): (String, Vec<usize>)| {
            let value = |at: usize| match shape[..] {
                // Weights that `q8` holds exactly, so that a comparison sees no rounding of them.
                [_, columns] => {
                    let level = if at % 32 == at / 32 % 32 { -64 } else { rng.i32(-63..64) };
                    // Attention is sharp, so that a wrong position or head shows.
                    let sharp =
                        columns <= 128 && (name.contains("q_proj") || name.contains("k_proj"));
                    level as f32 / if sharp { 256.0 } else { 1024.0 }
                }
                _ if name.contains("norm") => rng.f32() + 0.5,
                _ => rng.f32() * 2.0 - 1.0,
            };
            let values = (0..shape.iter().product()).map(value).collect();
            (name, Tensor::from_vec::<_, f32>(values, shape, &Device::Cpu).unwrap())
        };
        Self { tensors: shapes.into_iter().map(random).collect(), config }
    }

    pub fn llama() -> Self {
        Self::new(json!({}))
    }

    pub fn stock_weights(&self) -> candle_nn::VarBuilder<'static> {
        candle_nn::VarBuilder::from_tensors(
            self.tensors.clone().into_iter().collect(),
            DType::F32,
            &Device::Cpu,
        )
    }

    /// The repository's files, with the weights as `dtype` in so many `shards`.
    pub fn files(&self, dtype: DType, shards: usize) -> Files {
        let vocab: BTreeMap<_, _> = tokens().into_iter().zip(0..).collect();
        let control = |id: u32| json!({"id": id, "content": tokens()[id as usize], "special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false});
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
        let tokenizer = json!({
            "version": "1.0", "added_tokens": [control(START), control(END)], "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocab, "merges": ["t h"]},
        });
        let mut files = Files::new();
        put(&mut files, "config.json", &self.config);
        put(&mut files, "tokenizer.json", &tokenizer);
        put(&mut files, "tokenizer_config.json", &json!({"chat_template": TEMPLATE}));

        let name = |shard: usize| {
            if shards == 1 {
                "model.safetensors".into()
            } else {
                format!("part-{shard}.safetensors")
            }
        };
        let mut index = BTreeMap::new();
        for shard in 0..shards {
            let own = self.tensors.iter().skip(shard).step_by(shards);
            let own: HashMap<_, _> =
                own.map(|(name, tensor)| (name, tensor.to_dtype(dtype).unwrap())).collect();
            index.extend(own.keys().map(|&tensor| (tensor, name(shard))));
            files.insert(name(shard), safetensors::serialize(own, None).unwrap());
        }
        if shards > 1 {
            put(&mut files, "model.safetensors.index.json", &json!({"weight_map": index}));
        }
        files
    }

    /// The model as `model.gguf`, with its matrices as `dtype`, and any `extra` tensors.
    pub fn gguf(&self, dtype: GgmlDType, extra: &[(&str, Tensor)]) -> Files {
        let family = self.config["model_type"].as_str().unwrap();
        let count = |key: &str| Gguf::U32(self.config[key].as_u64().unwrap() as u32);
        let head = self.tensors["model.layers.0.self_attn.q_proj.weight"].dims()[0] / 4;
        let text = |text: &str| Gguf::String(text.into());
        let own = [
            ("block_count", count("num_hidden_layers")),
            ("embedding_length", count("hidden_size")),
            ("feed_forward_length", count("intermediate_size")),
            ("context_length", count("max_position_embeddings")),
            ("attention.head_count", count("num_attention_heads")),
            ("attention.head_count_kv", count("num_key_value_heads")),
            ("attention.key_length", Gguf::U32(head as u32)),
            ("attention.layer_norm_rms_epsilon", Gguf::F32(1e-5)),
            ("rope.freq_base", Gguf::F32(500.0)),
        ];
        let common = [
            ("general.architecture", text(family)),
            ("general.alignment", Gguf::U32(32)),
            ("tokenizer.chat_template", text(TEMPLATE)),
            ("tokenizer.ggml.model", text("gpt2")),
            ("tokenizer.ggml.pre", text(if family == "llama" { "llama-bpe" } else { "qwen2" })),
            (
                "tokenizer.ggml.tokens",
                Gguf::Array(tokens().into_iter().map(Gguf::String).collect()),
            ),
            (
                "tokenizer.ggml.token_type",
                Gguf::Array(
                    (0..=END).map(|id| Gguf::I32(if id >= START { 3 } else { 1 })).collect(),
                ),
            ),
            ("tokenizer.ggml.merges", Gguf::Array(vec![text("t h")])),
            ("tokenizer.ggml.eos_token_id", Gguf::U32(END)),
        ];
        let own = own.map(|(key, value)| (format!("{family}.{key}"), value));
        let metadata = own
            .iter()
            .map(|(key, value)| (key.as_str(), value))
            .chain(common.iter().map(|(key, value)| (*key, value)));

        let renames = [
            ("model.layers", "blk"),
            ("model.embed_tokens", "token_embd"),
            ("model.norm", "output_norm"),
            ("lm_head", "output"),
            ("input_layernorm", "attn_norm"),
            ("post_attention_layernorm", "ffn_norm"),
            ("self_attn.o", "attn_output"),
            ("self_attn.", "attn_"),
            ("mlp.", "ffn_"),
            ("_proj", ""),
        ];
        let convert = |(name, tensor): (&str, &Tensor)| {
            let mut tensor = tensor.clone();
            if family == "llama" && (name.contains("q_proj") || name.contains("k_proj")) {
                let (rows, columns) = tensor.dims2().unwrap();
                let halves = tensor.reshape((rows / head, 2, head / 2, columns)).unwrap();
                tensor = halves.transpose(1, 2).unwrap().reshape((rows, columns)).unwrap();
            }
            let name =
                renames.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
            (
                name,
                QTensor::quantize(&tensor, if tensor.rank() == 1 { GgmlDType::F32 } else { dtype })
                    .unwrap(),
            )
        };
        let tensors = self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor));
        let tensors: Vec<_> = tensors
            .chain(extra.iter().map(|(name, tensor)| (*name, tensor)))
            .map(convert)
            .collect();
        let tensors: Vec<_> =
            tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let mut file = Cursor::new(Vec::new());
        gguf_file::write(&mut file, &metadata.collect::<Vec<_>>(), &tensors).unwrap();
        [("model.gguf".into(), file.into_inner())].into()
    }
}

pub fn put(files: &mut Files, name: &str, json: &Value) {
    files.insert(name.into(), json.to_string().into_bytes());
}

pub fn preset(files: &Files, dtype: &str) -> ModelPreset {
    let file = ["model.gguf", "manifest.json"].into_iter().find(|file| files.contains_key(*file));
    let capabilities = json!({"supportsTools": false, "supportsThinking": false, "supportsVision": false, "supportsAudio": false, "contextWindow": 256});
    serde_json::from_value(json!({"model": {"modelId": "test", "file": file}, "dtype": dtype, "capabilities": capabilities})).unwrap()
}

/// The packed stream of `files`, which arrive `chunk` bytes at a time. `between` runs after each.
pub fn import(
    importer: &mut Importer,
    files: &Files,
    chunk: usize,
    mut between: impl FnMut(&mut Importer),
) -> Result<Vec<u8>, Failure> {
    let mut stream = Vec::new();
    while let Some(wanted) = importer.wanted() {
        match files.get(&wanted.file).map(|file| &file[wanted.offset as usize..]) {
            None => importer.skip_file()?,
            Some([]) => importer.end_file(&mut stream)?,
            Some(rest) => importer.push(&rest[..chunk.min(rest.len())], &mut stream)?,
        }
        between(importer);
    }
    Ok(stream)
}

pub fn pack(files: &Files, preset: &ModelPreset) -> Result<Vec<u8>, Failure> {
    import(&mut Importer::new(preset), files, 5000, |_| ())
}

pub fn open(stream: &[u8], options: LoadOptions) -> Result<Model, Failure> {
    let mut loader = Loader::new(options);
    stream.chunks(3333).try_for_each(|bytes| loader.push(bytes))?;
    Ok(loader.finish(Default::default())?)
}

pub fn load(files: &Files) -> Result<Model, Failure> {
    open(&pack(files, &preset(files, "q8"))?, LoadOptions::default())
}

/// The logits after a fixed run of tokens that crosses two pages of the KV cache.
pub fn probe(model: &Model) -> Vec<f32> {
    model.evaluate(&probe_tokens(), 64, 1).unwrap()
}

pub fn probe_tokens() -> Vec<u32> {
    (0..150).map(|i| i * i % 251).collect()
}

/// The length of the difference, as a share of the length of `expected`.
pub fn distance(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let squares = actual.iter().zip(expected).map(|(a, e)| (a - e).powi(2)).sum::<f32>();
    (squares / expected.iter().map(|e| e * e).sum::<f32>()).sqrt()
}
