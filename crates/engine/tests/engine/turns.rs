//! Whole answers. A random model writes random bytes, which is the hard case for text.

use std::collections::BTreeSet;

use candle_core::DType;
use fastrand::Rng;
use inbrowser_contract::engine::{EngineEvent, EngineUsage, Needles};
use inbrowser_contract::{ErrorCode, Failure, FinishReason, ModelMessage, Role};
use inbrowser_engine::{Constraint, LoadOptions, Model, Surroundings, Turn};
use serde_json::{Value, from_value, json};

use crate::fixture::*;

fn model() -> Model {
    load(&Fixture::llama().files(DType::BF16, 1)).unwrap()
}

fn user(text: &str) -> ModelMessage {
    ModelMessage::new(Role::User, text)
}

fn start(
    model: &mut Model,
    messages: &[ModelMessage],
    opts: Value,
    constraint: Option<Box<dyn Constraint>>,
) -> Result<Turn, Failure> {
    Ok(Turn::new(
        model,
        messages,
        &from_value(opts).unwrap(),
        Surroundings { now: || 0.0, entropy: 1, constraint },
    )?)
}

/// The answer's text, its usage, and how many steps it took.
fn finish(model: &mut Model, mut turn: Turn) -> (String, EngineUsage, usize) {
    let (mut text, mut events) = (String::new(), Vec::new());
    for steps in 1.. {
        turn.step(model, &mut events).unwrap();
        for event in events.drain(..) {
            match event {
                EngineEvent::Token { text: piece } => text += &piece,
                EngineEvent::Usage(usage) => return (text, usage, steps),
                other => panic!("{other:?}"),
            }
        }
    }
    unreachable!()
}

fn answer(
    model: &mut Model,
    messages: &[ModelMessage],
    opts: Value,
) -> (String, EngineUsage, usize) {
    let turn = start(model, messages, opts, None).unwrap();
    finish(model, turn)
}

#[test]
fn drafting_changes_the_steps_and_never_the_answer() {
    let (mut model, mut saved) = (model(), 0);
    for seed in 0..30 {
        let [plain, drafted] = [false, true].map(|drafting| {
            let opts = json!({"drafting": drafting, "seed": seed, "temperature": f64::from(seed % 3) * 0.2, "topK": 3, "maxNewTokens": 90});
            answer(&mut model, &[user(&format!("ab{seed}").repeat(3))], opts)
        });
        assert_eq!((plain.0, plain.1.output_tokens), (drafted.0, drafted.1.output_tokens));
        saved += plain.2 - drafted.2;
    }
    assert!(saved > 100, "{saved}");
}

#[test]
fn an_answer_is_the_same_after_any_history_of_finished_and_dropped_turns() {
    let (mut used, mut rng) = (model(), Rng::with_seed(1));
    let mut reused = 0;
    for _ in 0..60 {
        let chat = [user(&["a".repeat(rng.usize(..140)), "b".repeat(rng.usize(..9))].concat())];
        let opts =
            json!({"maxNewTokens": 12, "temperature": 1, "seed": 5, "repetitionPenalty": 1.2});
        if rng.bool() {
            let mut turn = start(&mut used, &chat, opts, None).unwrap();
            (0..rng.usize(..6)).for_each(|_| turn.step(&mut used, &mut Vec::new()).unwrap());
        } else {
            let (text, usage, _) = answer(&mut used, &chat, opts.clone());
            assert_eq!(text, answer(&mut model(), &chat, opts).0);
            reused += usage.cached_tokens;
        }
    }
    assert!(reused > 500, "{reused}");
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
    let (model, mut rng) = (model(), Rng::with_seed(2));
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
        assert_eq!(model.prompt(&[user(&text)]).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn needles_are_found_however_the_text_is_cut() {
    let mut rng = Rng::with_seed(3);
    let mut word = |most: usize| {
        (0..rng.usize(1..most)).map(|_| ['a', 'é', '你'][rng.usize(..3)]).collect::<String>()
    };
    for _ in 0..2000 {
        let (needle, pieces) = (word(5), [word(5), word(3), word(5), word(2)]);
        let (mut needles, mut before) = (Needles::default(), String::new());
        let found = pieces.iter().any(|piece| {
            needles.push(piece);
            let scanned = needles.scan(&[&needle]);
            before += &scanned.text;
            scanned.found
        });
        if !found {
            before += &needles.flush();
        }
        assert_eq!(Some(before.as_str()), pieces.concat().split(&needle).next());
    }
}

#[test]
fn trimming_drops_the_fewest_whole_turns_and_keeps_the_system_prompt() {
    let files = Fixture::llama().files(DType::BF16, 1);
    let options = LoadOptions { context_window: Some(120), ..Default::default() };
    let mut model = open(&pack(&files, &preset(&files, "q8")).unwrap(), options).unwrap();
    let mut chat = vec![ModelMessage::new(Role::System, "rules")];
    for turn in 0..5 {
        chat.extend([user(&format!("ask {turn}")), ModelMessage::new(Role::Assistant, "reply")]);
    }
    chat.push(user("last"));
    assert_eq!(
        start(&mut model, &chat, json!({}), None).err().unwrap().code,
        ErrorCode::ContextOverflow
    );

    let opts = json!({"overflow": "trim", "maxNewTokens": 20});
    let (text, usage, _) = answer(&mut model, &chat, opts.clone());
    assert_eq!(usage.dropped_messages, Some(6));
    chat.drain(1..7);
    let (kept_text, kept_usage, _) = answer(&mut model, &chat, opts.clone());
    assert_eq!(
        (kept_text, kept_usage.prompt_tokens, kept_usage.dropped_messages),
        (text, usage.prompt_tokens, Some(0))
    );

    chat.push(user(&"x".repeat(200)));
    assert_eq!(
        start(&mut model, &chat, opts, None).err().unwrap().code,
        ErrorCode::ContextOverflow
    );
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
    let turn =
        start(&mut model, &[user("hi")], opts, Some(Box::new(Dictation(text.into())))).unwrap();
    let (text, usage, steps) = finish(&mut model, turn);
    (text, usage.finish_reason, steps)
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
