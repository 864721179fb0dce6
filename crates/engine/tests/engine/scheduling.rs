//! Many turns at once: batches, priorities, shared prefixes and short memory.

use candle_core::DType;
use fastrand::Rng;
use inbrowser_contract::engine::between::TurnRequest;
use inbrowser_contract::{ErrorCode, ModelMessage, Role};
use inbrowser_engine::Backend;
use serde_json::{Value, json};

use crate::driver::{Driver, request, user};
use crate::fake::{Fake, STEPS, chat};
use crate::fixture::{Fixture, load};

/// A system prompt of about `tokens` tokens, which has nothing in common with another `name`'s.
pub fn system(name: char, tokens: usize) -> ModelMessage {
    ModelMessage::new(Role::System, name.to_string().repeat(tokens))
}

fn writing(tokens: u32, priority: &str) -> Value {
    json!({"maxNewTokens": tokens, "priority": priority, "drafting": false})
}

/// Starts, steps, aborts, saves, damages, forgets and reloads at random. Every answer that is not
/// aborted must be the one that a fresh engine gives alone. Returns how many tokens were cached.
fn mix<B: Backend>(seed: u64, window: usize, fresh: impl Fn() -> Driver<B>) -> u32 {
    let (mut rng, mut driver, mut cached) = (Rng::with_seed(seed), fresh(), 0);
    for _reload in 0..3 {
        let mut asked = Vec::new();
        for _ in 0..60 {
            match rng.u8(..20) {
                0..7 => {
                    let opening = system(rng.char('a'..'c'), rng.usize(..4) * window / 6);
                    let question =
                        ["x".repeat(rng.usize(..window / 8)), "y".repeat(rng.usize(..3))];
                    let priority = ["interactive", "normal", "background"][rng.usize(..3)];
                    let opts = json!({
                        "maxNewTokens": rng.u32(1..90), "priority": priority, "drafting": rng.bool(),
                        "temperature": rng.u8(..2), "seed": rng.u8(..2), "topK": 3,
                    });
                    let request = request(&[opening, user(&question.concat())], opts);
                    let request = TurnRequest { prefill: rng.u8(..8) == 0, ..request };
                    asked.push((driver.try_start(request.clone(), None).unwrap(), request));
                }
                7..9 => rng.choice(&asked).into_iter().for_each(|(turn, _)| driver.abort(*turn)),
                9 => _ = driver.save(rng.u64(..1 << 18)),
                10 => driver.supply(),
                11 => driver.now += 20_000.0,
                12 if rng.u8(..4) == 0 => driver.scheduler.forget(),
                12 => rng
                    .choice(driver.folder.values_mut())
                    .into_iter()
                    .for_each(|file| file[30] ^= 1),
                _ => (0..rng.usize(..40)).for_each(|_| driver.step()),
            }
        }
        for (turn, request) in asked {
            let (mixed, mut alone) = (driver.finish(turn), fresh());
            let turn = alone.try_start(request, None).unwrap();
            let alone = alone.finish(turn);
            if mixed.ending == Some(Err(ErrorCode::Aborted)) {
                assert!(alone.text.starts_with(&mixed.text), "seed {seed}");
            } else {
                assert_eq!(mixed.text, alone.text, "seed {seed}");
                assert_eq!(mixed.usage().output_tokens, alone.usage().output_tokens, "seed {seed}");
                cached += mixed.usage().cached_tokens;
            }
        }
        driver.save(u64::MAX);
        driver = fresh().with_folder(driver.folder);
    }
    cached
}

#[test]
fn an_answer_is_the_same_in_any_mix_of_turns_aborts_evictions_and_reloads() {
    for window in [100, 256, 700] {
        let chat = chat(window);
        for seed in 0..40 {
            let fake = Fake { snapshot_interval: [1, 16][seed as usize % 2], ..Fake::default() };
            assert!(mix(seed, window, || fake.driver(&chat)) > window as u32);
        }
    }
}

#[test]
fn so_is_an_answer_of_the_real_kernels() {
    let model = load(&Fixture::llama().files(DType::BF16, 1)).unwrap();
    for seed in 0..2 {
        assert!(mix(seed, 256, || Driver::on_cpu(&model)) > 1000);
    }
}

#[test]
fn answers_that_are_asked_for_together_share_their_passes() {
    let fake = Fake::default();
    let mut driver = fake.driver(&chat(8192));
    let turns: Vec<_> =
        (0..8).map(|n| driver.start(&[user(&n.to_string())], writing(100, "normal"))).collect();
    turns.into_iter().for_each(|turn| assert_eq!(driver.finish(turn).text.len(), 100));
    assert!(fake.work.borrow().passes.len() < 110);
}

#[test]
fn sixty_requests_behind_one_system_prompt_read_it_once() {
    let fake = Fake::default();
    let mut driver = fake.driver(&chat(8192));
    let ask = |n: usize| [system('s', 1500), user(&n.to_string().repeat(1 + 7 * n % 5))];
    let turns: Vec<_> = (0..60).map(|n| driver.start(&ask(n), writing(5, "normal"))).collect();
    let cached: Vec<_> =
        turns.into_iter().map(|turn| driver.finish(turn).usage().cached_tokens).collect();
    assert!(cached[0] == 0 && cached[1..].iter().all(|&tokens| tokens > 1500), "{cached:?}");
    assert!(fake.work.borrow().tokens() < 1520 + 60 * 26);
}

#[test]
fn long_prefixes_outlast_any_number_of_short_answers_within_one_window() {
    let fake = Fake::default();
    let mut driver = fake.driver(&chat(8192));
    let prefixes = ['a', 'b', 'c'].map(|name| system(name, 1500));
    for prefix in &prefixes {
        let prefill =
            TurnRequest { prefill: true, ..request(std::slice::from_ref(prefix), json!({})) };
        let turn = driver.try_start(prefill, None).unwrap();
        assert_eq!(driver.finish(turn).usage().output_tokens, 0);
    }
    for round in 0..40 {
        // Some stand alone, and some behind the first prefix.
        let ask = |n: usize| [prefixes[0].clone(), user(&format!("{round}.{n}"))][n % 2..].to_vec();
        let turns: Vec<_> = (0..round)
            .map(|n| {
                driver.start(&ask(n), writing(60 + round as u32 % 2 * [110, 160][n % 2], "normal"))
            })
            .collect();
        turns.into_iter().for_each(|turn| drop(driver.finish(turn)));
    }
    for prefix in prefixes {
        let usage = driver.answer(&[prefix, user("?")], writing(1, "normal")).usage();
        assert!(usage.cached_tokens > 1500, "{usage:?}");
    }
    assert_eq!(fake.work.borrow().pages, 8192 / 64);
}

#[test]
fn the_least_recently_used_prefix_goes_first() {
    let mut driver = Fake::default().driver(&chat(2048));
    let mut cached = |name| {
        driver.answer(&[system(name, 600), user("?")], writing(1, "normal")).usage().cached_tokens
    };
    let hits = "abcadacb".chars().map(|name| cached(name) > 600);
    assert_eq!(hits.collect::<Vec<_>>(), [false, false, false, true, false, true, true, false]);
}

#[test]
fn a_higher_priority_goes_ahead_at_the_next_step_and_the_other_loses_no_work() {
    let (fake, chat) = (Fake::default(), chat(8192));
    let idle = fake.driver(&chat).answer(&[user("now")], writing(9, "interactive")).steps.unwrap();
    for head_start in 1..2 * STEPS {
        fake.work.take();
        let mut driver = fake.driver(&chat);
        let long = driver.start(&[system('s', 4000)], writing(1, "background"));
        (0..head_start).for_each(|_| driver.step());
        let busy = driver.answer(&[user("now")], writing(9, "interactive"));
        assert_eq!(busy.steps.unwrap(), idle.map(|step| head_start + step));
        let prompts = busy.usage().prompt_tokens + driver.finish(long).usage().prompt_tokens;
        assert!(fake.work.borrow().tokens() <= prompts as usize + 8);
    }
}

#[test]
fn a_short_prompt_does_not_wait_for_a_long_one_of_its_own_priority() {
    let mut driver = Fake::default().driver(&chat(8192));
    driver.start(&[system('s', 4000)], writing(1, "normal"));
    assert!(driver.answer(&[user("now")], writing(1, "normal")).steps.unwrap()[0] <= 3 * STEPS);
}

#[test]
fn nothing_starves_behind_steady_work_or_steady_aborts() {
    for (priority, aborting) in [("background", false), ("normal", false), ("normal", true)] {
        let mut driver = Fake::default().driver(&chat(1024));
        let others = if priority == "normal" { "normal" } else { "interactive" };
        let mut busy = vec![driver.start(&[user("first")], writing(50, others))];
        let large = driver.start(&[system('s', 950)], writing(40, priority));
        while !driver.has_ended(large) {
            assert!(driver.steps < 6000, "{priority}");
            if aborting && driver.steps.is_multiple_of(STEPS - 1) {
                driver.abort(busy[0]);
            }
            busy.retain(|&turn| !driver.has_ended(turn));
            while busy.len() < 3 {
                busy.push(driver.start(&[user(&driver.steps.to_string())], writing(50, others)));
            }
            driver.step();
            driver.now += 20.0;
        }
        assert_eq!(driver.finish(large).text.len(), 40);
    }
}

/// Keeps a `normal` answer running for a minute, one after another.
fn chat_for_a_minute(driver: &mut Driver<Fake>) {
    let mut running = driver.start(&[user("first")], writing(10, "normal"));
    for second in 0..60 {
        let next = driver.start(&[user(&second.to_string())], writing(10, "normal"));
        driver.abort(std::mem::replace(&mut running, next));
        (0..STEPS).for_each(|_| driver.step());
        driver.now += 1000.0;
    }
}

#[test]
fn only_the_oldest_of_a_backlog_is_boosted_and_never_past_those_that_starved_it() {
    let mut driver = Fake::default().driver(&chat(1024));
    let backlog =
        ['a', 'b', 'c'].map(|name| driver.start(&[system(name, 700)], writing(300, "background")));
    chat_for_a_minute(&mut driver);
    assert!(driver.answer(&[system('a', 700)], writing(1, "normal")).usage().cached_tokens > 100);
    assert!(backlog[1..].iter().all(|turn| driver.answers[turn].steps.is_none()));

    // It does not fit beside the boosted one, and takes seven passes by itself.
    let asked = driver.steps;
    let urgent = driver.answer(&[system('u', 400)], writing(1, "interactive"));
    assert_eq!(urgent.steps.unwrap()[0] - asked, 7 * STEPS);
}

#[test]
fn one_long_answer_is_not_slowed_by_those_that_wait_for_it() {
    let mut driver = Fake::default().driver(&chat(8192));
    let waiting = driver.start(&[user("later")], writing(1, "background"));
    let long = driver.start(&[user("long")], writing(100, "normal"));
    while !driver.has_ended(long) {
        driver.step();
        driver.now += 1000.0;
    }
    assert!(!driver.has_ended(waiting));
}

#[test]
fn when_the_device_refuses_memory_answers_wait_and_only_what_can_never_fit_fails() {
    let mut driver = Fake { most_pages: 6, ..Fake::default() }.driver(&chat(8192));
    let too_long = driver.start(&[system('z', 400)], writing(1, "normal"));
    let turns =
        ['a', 'b', 'c', 'd'].map(|name| driver.start(&[system(name, 100)], writing(250, "normal")));
    assert_eq!(driver.finish(too_long).ending, Some(Err(ErrorCode::OutOfMemory)));
    turns.into_iter().for_each(|turn| assert_eq!(driver.finish(turn).text.len(), 250));
}

#[test]
fn a_recurrent_model_goes_on_only_from_a_snapshot() {
    let mut driver = Fake { snapshot_interval: 16, ..Fake::default() }.driver(&chat(8192));
    driver.answer(&[system('s', 120)], writing(1, "normal"));
    let usage = driver.answer(&[system('s', 100)], writing(1, "normal")).usage();
    assert_eq!(usage.cached_tokens, 96);
}
