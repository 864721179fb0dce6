//! Files that are wrong give an error that names the cause, and never a panic.

use candle_core::DType;
use candle_core::quantized::GgmlDType;
use fastrand::Rng;
use inbrowser_contract::ErrorCode::{self, BadModel, DownloadFailed, OutOfMemory, Unsupported};
use inbrowser_contract::{ModelMessage, Role};
use serde_json::json;

use crate::fixture::*;

#[track_caller]
fn assert_refused(files: &Files, code: ErrorCode, cause: &str) {
    let failure = load(files).err().expect("it loaded");
    assert!(failure.code == code && failure.message.contains(cause), "{failure:?}");
}

#[test]
fn a_config_that_cannot_run_is_refused_before_the_weights_are_asked_for() {
    for (changes, code, cause) in [
        (json!({"model_type": "gemma3"}), Unsupported, "`gemma3`"),
        (json!({"mlp_bias": true}), Unsupported, "mlp_bias"),
        (json!({"use_sliding_window": true}), Unsupported, "use_sliding_window"),
        (json!({"hidden_act": "gelu"}), Unsupported, "gelu"),
        (json!({"rope_scaling": {"type": "yarn"}}), Unsupported, "`yarn`"),
        (json!({"hidden_size": 72}), Unsupported, "hidden size of 72"),
        (json!({"num_attention_heads": 0}), BadModel, "number of heads is 0"),
        (json!({"vocab_size": "many"}), BadModel, "vocab_size"),
        (
            json!({"num_hidden_layers": 32, "hidden_size": 4096, "head_dim": 128, "intermediate_size": 14336}),
            OutOfMemory,
            "WebAssembly can address",
        ),
    ] {
        let mut config = Fixture::llama().config;
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let mut files = Files::new();
        put(&mut files, "config.json", &config);
        assert_refused(&files, code, cause);
    }
}

#[test]
fn what_is_not_the_weights_is_named() {
    let good = Fixture::llama().files(DType::BF16, 1);
    let weights = &good["model.safetensors"];
    let with = |bytes: &[u8]| {
        good.clone().into_iter().chain([("model.safetensors".into(), bytes.to_vec())]).collect()
    };
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n",
        "0".repeat(64)
    );
    assert_refused(&with(pointer.as_bytes()), BadModel, "Git LFS pointer");
    assert_refused(&with(&weights[..weights.len() - 1]), BadModel, "cut short");
    assert_refused(&with(&weights[..100]), BadModel, "inside its header");
    assert_refused(&with(&[weights, &[0][..]].concat()), BadModel, "longer than");
    assert_refused(&with(&[0xff; 100]), BadModel, "header claims");

    let huge = r#"{"model.embed_tokens.weight":{"dtype":"BF16","shape":[4000000000,4000000000],"data_offsets":[0,9]}}"#;
    assert_refused(
        &with(&[&(huge.len() as u64).to_le_bytes(), huge.as_bytes()].concat()),
        BadModel,
        "[4000000000, 4000000000]",
    );

    let mut files = good.clone();
    files.remove("model.safetensors");
    assert_refused(&files, DownloadFailed, "model.safetensors: it was not found");
    put(&mut files, "model.safetensors.index.json", &json!({"weight_map": {"a": "../secret"}}));
    assert_refused(&files, BadModel, "outside its folder");

    let mut fixture = Fixture::llama();
    fixture.tensors.remove("model.layers.1.mlp.up_proj.weight");
    assert_refused(
        &fixture.files(DType::BF16, 1),
        BadModel,
        "`model.layers.1.mlp.up_proj.weight` is missing",
    );
    assert_refused(
        &fixture.files(DType::BF16, 2),
        BadModel,
        "`model.layers.1.mlp.up_proj.weight` is missing",
    );
}

#[test]
fn a_truncated_file_is_an_error() {
    let mut rng = Rng::with_seed(1);
    let fixture = Fixture::llama();
    for good in [fixture.files(DType::BF16, 2), fixture.gguf(GgmlDType::Q4_0, &[])] {
        for name in good.keys() {
            for _ in 0..25 {
                let mut files = good.clone();
                files.get_mut(name).unwrap().truncate(rng.usize(..good[name].len()));
                assert!(load(&files).is_err(), "{name} cut to {}", files[name].len());
            }
        }
    }
}

/// With no hash to check against, a changed weight cannot be noticed. Everything else must be.
#[test]
fn a_mutated_file_is_an_error_or_a_model_that_runs() {
    let mut rng = Rng::with_seed(2);
    let fixture = Fixture::llama();
    let mut refused = 0;
    for good in [fixture.files(DType::BF16, 1), fixture.gguf(GgmlDType::Q4_0, &[])] {
        for round in 0..400 {
            let mut files = good.clone();
            let file = files.values_mut().nth(round % good.len()).unwrap();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..file.len().min(7000));
                file[at] = [0, 0xff, b'9', file[at] ^ 1 << rng.u8(..8)][rng.usize(..4)];
            }
            let Ok(model) = load(&files) else {
                refused += 1;
                continue;
            };
            if let Ok(prompt) = model.chat.prompt(&[ModelMessage::new(Role::User, "the")]) {
                let _ = model.evaluate(&prompt, 64, 1);
            }
        }
    }
    assert!((400..800).contains(&refused), "{refused}");
}

#[test]
fn a_packed_stream_notices_any_change() {
    let files = Fixture::llama().files(DType::BF16, 1);
    let good = pack(&files, &preset(&files, "q4")).unwrap();
    let mut rng = Rng::with_seed(3);
    for round in 0..200 {
        let (mut stream, at) =
            (good.clone(), if round < 40 { round } else { rng.usize(..good.len()) });
        assert!(open(&stream[..at], Default::default()).is_err());
        stream[at] ^= 1 << rng.u8(..8);
        assert!(open(&stream, Default::default()).is_err(), "byte {at}");
    }
}

#[test]
fn a_template_that_never_ends_is_stopped() {
    let mut files = Fixture::llama().files(DType::BF16, 1);
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    put(&mut files, "tokenizer_config.json", &json!({"chat_template": endless}));
    let error = load(&files).unwrap().chat.prompt(&[]).unwrap_err();
    assert!(error.to_string().contains("fuel"), "{error}");
}
