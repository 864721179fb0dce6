//! Files as publishers write them and as networks deliver them.

use candle_core::DType;
use candle_core::quantized::GgmlDType;
use inbrowser_contract::engine::FileInfo;
use inbrowser_contract::{ModelMessage, Role};
use inbrowser_weights::{Importer, Shard};
use serde_json::{Value, json};

use crate::fixture::*;

fn plain() -> Files {
    Fixture::llama().files(DType::BF16, 1)
}

fn packed(files: &Files) -> Vec<u8> {
    pack(files, &preset(files, "q8")).unwrap()
}

fn prompt(files: &Files) -> Vec<u32> {
    load(files).unwrap().chat.prompt(&[ModelMessage::new(Role::User, "the é 12345")]).unwrap()
}

#[test]
fn the_stream_is_the_same_for_any_chunking_and_through_any_checkpoints() {
    let fixture = Fixture::llama();
    for files in [plain(), fixture.files(DType::F32, 3), fixture.gguf(GgmlDType::Q8_0, &[])] {
        let mut preset = preset(&files, "q4");
        let pin =
            |bytes: &Vec<u8>| serde_json::from_value::<FileInfo>(json!(Shard::of(bytes))).unwrap();
        preset.files = Some(files.iter().map(|(name, bytes)| (name.clone(), pin(bytes))).collect());
        let whole = import(&mut Importer::new(&preset), &files, usize::MAX, |_| ()).unwrap();
        assert!(import(&mut Importer::new(&preset), &files, 7, |_| ()).unwrap() == whole);

        let mut rng = fastrand::Rng::with_seed(1);
        let mut restarts = 0;
        let restart = |importer: &mut Importer| {
            if restarts < 40 && rng.u8(..12) == 0 {
                *importer =
                    serde_json::from_str(&serde_json::to_string(importer).unwrap()).unwrap();
                restarts += 1;
            }
        };
        assert!(import(&mut Importer::new(&preset), &files, 999, restart).unwrap() == whole);
        assert!(restarts > 5);
    }
}

#[test]
fn a_manifest_and_its_shards_give_back_the_stream() {
    let files = plain();
    let mut importer = Importer::new(&preset(&files, "q4"));
    let stream = import(&mut importer, &files, 5000, |_| ()).unwrap();
    let shards: Vec<_> = stream.chunks(9000).map(|bytes| (Shard::of(bytes), bytes)).collect();
    let mut hosted: Files =
        shards.iter().map(|(shard, bytes)| (shard.file.clone(), bytes.to_vec())).collect();
    put(
        &mut hosted,
        "manifest.json",
        &json!(importer.manifest(shards.iter().map(|(shard, _)| shard.clone()).collect())),
    );
    assert!(packed(&hosted) == stream);

    hosted.get_mut(&shards[2].0.file).unwrap()[100] ^= 1;
    assert!(load(&hosted).err().unwrap().message.contains("SHA-256"));
}

/// The first release's bytes. A change of format adds a file, and leaves this one.
#[test]
fn a_version_1_stream_opens() {
    let stored =
        include_bytes!("../../../../tests/fixtures/stored/cache-v1/a1800f4f2c7d0efa/0+65517.bin");
    let files = plain();
    let fresh = open(&pack(&files, &preset(&files, "q4")).unwrap(), Default::default()).unwrap();
    assert!(distance(&probe(&open(stored, Default::default()).unwrap()), &probe(&fresh)) < 0.2);
}

#[test]
fn json_may_have_a_bom_other_line_ends_and_another_key_order_and_still_match_its_pin() {
    let mut files = plain();
    let expected = packed(&files);
    let mut config: Value = serde_json::from_slice(&files["config.json"]).unwrap();
    let resaved = format!("\u{feff}{config:#}\n").replace('\n', "\r\n");
    config.sort_all_objects();
    let pin = serde_json::from_value(json!(Shard::of(config.to_string().as_bytes()))).unwrap();
    let mut preset = preset(&files, "q8");
    preset.files = Some([("config.json".into(), pin)].into());

    files.insert("config.json".into(), resaved.clone().into_bytes());
    assert!(pack(&files, &preset).unwrap() == expected);
    files.insert("config.json".into(), resaved.replace("500.0", "501.0").into_bytes());
    assert!(pack(&files, &preset).unwrap_err().message.contains("SHA-256"));
}

#[test]
fn the_template_is_found_in_each_of_its_places() {
    let expected = prompt(&plain());
    let from_tokens =
        TEMPLATE.replace("<|start|>", "{{ bos_token }}").replace("<|end|>", "{{ eos_token }}");
    for config in [
        json!({"chat_template": [{"name": "rag", "template": "no"}, {"name": "default", "template": TEMPLATE}]}),
        json!({"chat_template": from_tokens, "bos_token": "<|start|>", "eos_token": {"__type": "AddedToken", "content": "<|end|>"}}),
        json!({"chat_template": null, "bos_token": null}),
    ] {
        let mut files = plain();
        put(&mut files, "tokenizer_config.json", &config);
        files.insert(
            "chat_template.jinja".into(),
            format!("\u{feff}{}", TEMPLATE.replace('\n', "\r\n")).into_bytes(),
        );
        assert_eq!(prompt(&files), expected, "{config}");
    }
    assert_eq!(prompt(&Fixture::llama().gguf(GgmlDType::F16, &[])), expected);
    assert_eq!(
        prompt(&Fixture::new(json!({"model_type": "qwen2"})).gguf(GgmlDType::F16, &[])),
        expected
    );
}

#[test]
fn a_config_loads_in_the_forms_of_transformers_4_and_5() {
    let expected = probe(&load(&plain()).unwrap());
    for changes in [
        json!({"rope_theta": null, "rope_parameters": {"rope_type": "default", "rope_theta": 500}}),
        json!({"rope_theta": 500, "rope_scaling": null, "head_dim": null, "eos_token_id": [END, START]}),
        json!({"head_dim": 16, "eos_token_id": null, "mlp_bias": false, "pretraining_tp": 1}),
    ] {
        assert_eq!(probe(&load(&Fixture::new(changes).files(DType::BF16, 1)).unwrap()), expected);
    }
}

#[test]
fn a_host_that_answers_missing_files_with_its_index_page_still_serves_a_model() {
    let mut files = Fixture::llama().files(DType::BF16, 2);
    let expected = packed(&files);
    for name in ["generation_config.json", "model.safetensors"] {
        files.insert(name.into(), "<!DOCTYPE html><title>An app</title>".repeat(9).into_bytes());
    }
    assert!(packed(&files) == expected);
}
