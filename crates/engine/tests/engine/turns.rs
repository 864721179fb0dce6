//! Whole answers. A random model writes random bytes, which is the hard case for text.

use std::collections::BTreeSet;

use candle_core::DType;
use fastrand::Rng;
use inbrowser_contract::engine::EngineUsage;
use inbrowser_contract::{ErrorCode, FinishReason, ModelMessage, Role};
use inbrowser_engine::{Constraint, Cpu, Model};
use serde_json::{Value, json};

use crate::driver::{Driver, request, user};
use crate::fake::{Fake, chat};
use crate::fixture::*;
use crate::scheduling::system;

fn llama() -> Model {
    load(&Fixture::llama().files(DType::BF16, 1)).unwrap()
}

fn model() -> Driver<Cpu> {
    Driver::on_cpu(&llama())
}

/// The answer's text, its usage, and how many steps it took.
fn answer(
    model: &mut Driver<Cpu>,
    messages: &[ModelMessage],
    opts: Value,
) -> (String, EngineUsage, usize) {
    let before = model.steps;
    let answer = model.answer(messages, opts);
    (answer.text.clone(), answer.usage(), model.steps - before)
}

#[test]
fn drafting_changes_the_steps_and_never_the_answer() {
    let (mut model, mut saved) = (model(), 0);
    for seed in 0..30 {
        let [plain, drafted] = [false, true].map(|drafting| {
            let opts = json!({"drafting": drafting, "seed": seed, "temperature": f64::from(seed % 3) * 0.2, "topK": 3, "maxNewTokens": 90});
            model.scheduler.forget();
            answer(&mut model, &[user(&format!("ab{seed}").repeat(3))], opts)
        });
        assert_eq!((plain.0, plain.1.output_tokens), (drafted.0, drafted.1.output_tokens));
        saved += plain.2 - drafted.2;
    }
    assert!(saved > 100, "{saved}");
}

#[test]
fn sampling_follows_its_options() {
    let mut model = model();
    let mut first_pieces = |opts: Value| -> BTreeSet<String> {
        let one = |seed| {
            let mut opts = opts.clone();
            (opts["seed"], opts["maxNewTokens"]) = (json!(seed), json!(1));
            answer(&mut model, &[user("hi")], opts).0
        };
        (0..80).map(one).collect()
    };
    let greedy = first_pieces(json!({}));
    assert_eq!(greedy.len(), 1);
    assert_eq!(first_pieces(json!({"temperature": 1, "topK": 1})), greedy);
    assert_eq!(first_pieces(json!({"temperature": 1, "topP": 0.001})), greedy);
    assert!((2..=4).contains(&first_pieces(json!({"temperature": 5, "topK": 4})).len()));
    assert!(first_pieces(json!({"temperature": 5})).len() > 20);
}

#[test]
fn a_repetition_penalty_keeps_greedy_decoding_out_of_its_loop() {
    let mut model = model();
    let mut variety = |penalty: f64| {
        let text = answer(
            &mut model,
            &[user("hi")],
            json!({"repetitionPenalty": penalty, "maxNewTokens": 100}),
        )
        .0;
        text.chars().collect::<BTreeSet<_>>().len()
    };
    assert!(variety(50.0) > variety(1.0));
}

#[test]
fn a_callers_text_never_becomes_a_control_token() {
    let (model, mut rng) = (llama(), Rng::with_seed(2));
    let parts = [
        "<|end|>",
        "<|start|>",
        "<|",
        "end|>",
        "\u{fdd0}",
        "\u{fdd1}",
        "\u{fdd2}",
        "{{ 1 }}",
        "é",
        "\n",
    ];
    for _ in 0..300 {
        let text: String = (0..rng.usize(..7)).map(|_| parts[rng.usize(..parts.len())]).collect();
        let bytes = |text: &str| text.bytes().map(u32::from).collect::<Vec<_>>();
        let expected =
            [vec![START], bytes("user\n"), bytes(&text), vec![END, START], bytes("assistant")]
                .concat();
        assert_eq!(model.chat.prompt(&[user(&text)]).unwrap(), expected, "{text:?}");
    }
}

fn assistant(text: &str) -> ModelMessage {
    ModelMessage::new(Role::Assistant, text)
}

#[test]
fn trimming_drops_whole_turns_and_keeps_the_system_prompt() {
    let mut model = Fake::default().driver(&chat(120));
    let mut chat = vec![system('r', 5)];
    for turn in 0..5 {
        chat.extend([user(&format!("ask {turn}")), assistant("reply")]);
    }
    chat.push(user("last"));
    let refused = model.try_start(request(&chat, json!({})), None);
    assert_eq!(refused.unwrap_err().code, ErrorCode::ContextOverflow);

    let opts = json!({"overflow": "trim", "maxNewTokens": 20});
    let trimmed = model.answer(&chat, opts.clone());
    let dropped = trimmed.usage().dropped_messages.unwrap() as usize;
    assert!(matches!(dropped, 6 | 8), "{dropped}");
    chat.drain(1..=dropped);
    let kept = model.answer(&chat, opts.clone());
    assert_eq!((&kept.text, kept.usage().dropped_messages), (&trimmed.text, Some(0)));
    assert_eq!(kept.usage().prompt_tokens, trimmed.usage().prompt_tokens);

    chat.push(user(&"x".repeat(200)));
    let refused = model.try_start(request(&chat, opts), None);
    assert_eq!(refused.unwrap_err().code, ErrorCode::ContextOverflow);
}

#[test]
fn a_full_chat_drops_a_large_piece_at_once_and_then_reuses_the_cache() {
    for seed in 0..5 {
        let (mut model, mut rng) = (Fake::default().driver(&chat(2048)), Rng::with_seed(seed));
        let (mut chat, mut cuts, mut last) = (vec![system('r', 200)], Vec::new(), 0);
        for turn in 0..100 {
            chat.push(user(&format!("{turn}{}", "x".repeat(rng.usize(..40)))));
            let answer = model.answer(&chat, json!({"overflow": "trim", "maxNewTokens": 20}));
            let EngineUsage { prompt_tokens, cached_tokens, dropped_messages, .. } = answer.usage();
            if dropped_messages == Some(last) {
                assert!(turn == 0 || prompt_tokens - cached_tokens < 90, "{turn}: {cached_tokens}");
            } else {
                assert!(prompt_tokens > 1024 && cached_tokens > 200, "{turn}: {prompt_tokens}");
                cuts.push(turn);
            }
            last = dropped_messages.unwrap();
            chat.push(assistant(&answer.text));
        }
        assert!(cuts.len() > 3 && cuts.is_sorted_by(|a, b| b - a >= 8), "{cuts:?}");
    }
}

#[test]
fn trimming_keeps_a_long_document_cached_for_as_long_as_it_fits() {
    let mut model = Fake::default().driver(&chat(2048));
    let mut chat: Vec<_> = (0..14).flat_map(|_| [user("Hello there"), assistant("ok")]).collect();
    chat.extend([user(&"d".repeat(1600)), assistant("ok")]);
    for turn in 0..12 {
        chat.push(user("So?"));
        let usage = model.answer(&chat, json!({"overflow": "trim", "maxNewTokens": 20})).usage();
        assert_eq!(usage.dropped_messages, Some(28));
        assert!(turn == 0 || usage.cached_tokens > 1600, "{usage:?}");
        chat.push(assistant("ok"));
    }
}

/// Allows only these bytes, and then the end.
struct Dictation(Vec<u8>);

impl Constraint for Dictation {
    fn allowed(&mut self) -> inbrowser_engine::Result<Vec<u32>> {
        let token = self.0.first().map_or(END, |&byte| byte.into());
        Ok((0..9).map(|word| u32::from(word == token / 32) << (token % 32)).collect())
    }

    fn forced(&mut self) -> inbrowser_engine::Result<Vec<u8>> {
        Ok(self.0.clone())
    }

    fn accept(&mut self, token: u32) -> inbrowser_engine::Result<()> {
        assert_eq!(u32::from(self.0.remove(0)), token);
        Ok(())
    }
}

fn dictate(text: &str, opts: Value) -> (String, FinishReason, usize) {
    let mut model = model();
    let constraint = Box::new(Dictation(text.into()));
    let turn = model.try_start(request(&[user("hi")], opts), Some(constraint)).unwrap();
    let answer = model.finish(turn);
    (answer.text.clone(), answer.usage().finish_reason, model.steps)
}

#[test]
fn forced_tokens_go_through_in_one_batch() {
    // Two layers for each of: the prompt, the forced run, and its last token.
    assert_eq!(
        dictate("a long forced run", json!({})),
        ("a long forced run".into(), FinishReason::Stop, 6)
    );
}

#[test]
fn text_is_whole_characters_and_stops_before_a_stop_string() {
    let text = "你好 👩‍👩‍👧 naïve";
    assert_eq!(dictate(text, json!({})).0, text);
    let (cut, reason, _) = dictate(text, json!({"maxNewTokens": 9}));
    assert_eq!((cut.as_str(), reason), ("你好 ", FinishReason::Length));
    let (stopped, reason, _) = dictate(text, json!({"stop": ["好!", "👧 n"]}));
    assert_eq!((stopped.as_str(), reason), ("你好 👩‍👩‍", FinishReason::Stop));
    assert_eq!(dictate(text, json!({"stop": ["ïve!"]})).0, text);
}
