//! Each architecture and each file format against stock candle in f32.

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::{llama, qwen2, qwen3};
use serde_json::{from_value, json};

use crate::fixture::*;

/// What 8-bit activations cost in these models. Leaving out any one switch costs several times more.
const ROUNDING: f32 = 0.03;

fn stock(fixture: &Fixture) -> Vec<f32> {
    let input = Tensor::new(probe_tokens(), &Device::Cpu).unwrap().unsqueeze(0).unwrap();
    let (config, weights) = (fixture.config.clone(), fixture.stock_weights());
    let logits = match fixture.config["model_type"].as_str().unwrap() {
        "qwen2" => qwen2::ModelForCausalLM::new(&from_value(config).unwrap(), weights)
            .unwrap()
            .forward(&input, 0),
        "qwen3" => qwen3::ModelForCausalLM::new(&from_value(config).unwrap(), weights)
            .unwrap()
            .forward(&input, 0),
        _ => {
            let config = from_value::<llama::LlamaConfig>(config).unwrap().into_config(false);
            let mut cache = llama::Cache::new(false, DType::F32, &config, &Device::Cpu).unwrap();
            llama::Llama::load(weights, &config).unwrap().forward(&input, 0, &mut cache)
        }
    };
    logits.unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

#[track_caller]
fn assert_near(files: &Files, expected: &[f32], most: f32) {
    let distance = distance(&probe(&load(files).unwrap()), expected);
    assert!(distance < most, "{distance}");
}

#[test]
fn every_family_equals_stock_candle_from_safetensors_and_gguf() {
    for changes in [
        json!({}),
        json!({"tie_word_embeddings": false}),
        json!({"model_type": "qwen2"}),
        json!({"model_type": "qwen3", "head_dim": 32}),
    ] {
        let fixture = Fixture::new(changes);
        let expected = stock(&fixture);
        assert_near(&fixture.files(DType::F32, 1), &expected, ROUNDING);
        assert_near(&fixture.files(DType::F16, 1), &expected, ROUNDING);
        assert_near(&fixture.files(DType::BF16, 3), &expected, ROUNDING);
        assert_near(&fixture.gguf(GgmlDType::F16, &[]), &expected, ROUNDING);
        assert_near(&fixture.gguf(GgmlDType::Q8_0, &[]), &expected, ROUNDING);
    }
}

#[test]
fn llama_3_scales_its_rope_by_config_or_by_gguf_factors() {
    let scaling = json!({"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32});
    let fixture = Fixture::new(json!({"rope_scaling": scaling}));
    let expected = stock(&fixture);
    assert!(distance(&stock(&Fixture::llama()), &expected) > 3.0 * ROUNDING);
    assert_near(&fixture.files(DType::F32, 1), &expected, ROUNDING);

    // Of the eight frequencies, one turns over 4 times in 32 positions, and five less than once.
    let blended = |pair: f32| {
        let kept = (32.0 * 500f32.powf(-pair / 8.0) / std::f32::consts::TAU - 1.0) / 3.0;
        1.0 / (kept + (1.0 - kept) / 8.0)
    };
    let factors =
        Tensor::new(&[1.0, blended(1.0), blended(2.0), 8.0, 8.0, 8.0, 8.0, 8.0], &Device::Cpu)
            .unwrap();
    assert_near(
        &fixture.gguf(GgmlDType::F16, &[("rope_freqs.weight", factors)]),
        &expected,
        ROUNDING,
    );
}

#[test]
fn a_4_bit_gguf_loses_next_to_nothing_more() {
    let mut fixture = Fixture::new(json!({"hidden_size": 256, "intermediate_size": 256}));
    // As in a real model, no two blocks have the same range.
    let mut rng = fastrand::Rng::with_seed(1);
    for tensor in fixture.tensors.values_mut().filter(|tensor| tensor.rank() == 2) {
        let mut factor = || rng.f32() * if rng.bool() { 1.5 } else { -1.5 };
        let factors =
            Tensor::from_iter((0..tensor.elem_count()).map(|_| factor()), &Device::Cpu).unwrap();
        *tensor = (&*tensor * factors.reshape(tensor.shape()).unwrap()).unwrap();
    }
    let exact = stock(&fixture);
    for dtype in [GgmlDType::Q4_0, GgmlDType::Q4_1, GgmlDType::Q4K, GgmlDType::Q5K, GgmlDType::Q6K]
    {
        let mut rounded =
            Fixture { config: fixture.config.clone(), tensors: fixture.tensors.clone() };
        for tensor in rounded.tensors.values_mut().filter(|tensor| tensor.rank() == 2) {
            *tensor = QTensor::quantize(tensor, dtype).unwrap().dequantize(&Device::Cpu).unwrap();
        }
        let in_the_file = distance(&stock(&rounded), &exact);

        let files = fixture.gguf(dtype, &[]);
        let model =
            open(&pack(&files, &preset(&files, "q4")).unwrap(), Default::default()).unwrap();
        let ours = distance(&probe(&model), &exact);
        assert!(ours < in_the_file + ROUNDING, "{dtype:?}: {ours}, from {in_the_file}");
    }
}

#[test]
fn a_position_has_the_same_logits_in_any_batch() {
    let files = Fixture::llama().files(DType::BF16, 1);
    for dtype in ["q8", "q4"] {
        let model =
            open(&pack(&files, &preset(&files, dtype)).unwrap(), Default::default()).unwrap();
        let whole = model.evaluate(&probe_tokens(), 150, 150).unwrap();
        for batch in [1, 2, 3, 5, 64, 77] {
            assert!(
                model.evaluate(&probe_tokens(), batch, 150).unwrap() == whole,
                "{dtype} in batches of {batch}"
            );
        }
    }
}
