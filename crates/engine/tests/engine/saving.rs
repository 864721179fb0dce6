//! Context that outlasts its engine.

use std::fs;

use inbrowser_contract::engine::between::CONTEXT_INDEX;
use serde_json::json;

use crate::driver::{Driver, user};
use crate::fake::{Fake, chat};
use crate::fixture::{Files, Fixture, load};
use crate::scheduling::system;

/// Asks behind a system prompt of 200 tokens. Gives the answer, and how many tokens were not read.
fn ask(driver: &mut Driver<Fake>, name: char) -> (String, u32) {
    let answer = driver.answer(&[system(name, 200), user("?")], json!({"maxNewTokens": 20}));
    (answer.text.clone(), answer.usage().cached_tokens)
}

/// The whole prompt but its last token.
const WARM: u32 = 226;

fn saved(names: &str) -> Files {
    let mut driver = Fake::default().driver(&chat(2048));
    for name in names.chars() {
        ask(&mut driver, name);
        driver.save(u64::MAX);
    }
    driver.folder
}

#[test]
fn version_1_opens() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/stored/context-v1");
    let read = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())
    };
    let folder: Files = fs::read_dir(stored).unwrap().map(|file| read(file.unwrap())).collect();
    let (fake, chat) = (Fake::default(), chat(2048));
    let (cold, _) = ask(&mut fake.driver(&chat), 'a');
    assert_eq!(ask(&mut fake.driver(&chat).with_folder(folder), 'a'), (cold, WARM));
}

#[test]
fn any_damage_costs_only_a_reread_and_is_mended_by_the_next_save() {
    let (fake, chat, good) = (Fake::default(), chat(2048), saved("a"));
    let (cold, _) = ask(&mut fake.driver(&chat), 'a');
    for (name, file) in &good {
        let flipped = |at: usize| [&file[..at], &[file[at] ^ 1], &file[at + 1..]].concat();
        let another = good.values().find(|&other| other != file).unwrap().clone();
        let cut = [0, 20, file.len() - 4].map(|len| file[..len].to_vec());
        for damaged in (0..file.len()).step_by(7).map(flipped).chain(cut).chain([another]) {
            let mut folder = good.clone();
            folder.insert(name.clone(), damaged);
            let mut driver = fake.driver(&chat).with_folder(folder);
            let (text, cached) = ask(&mut driver, 'a');
            assert!(text == cold && cached < WARM, "{name}: {cached}");
            driver.save(u64::MAX);
            assert!(driver.folder == good, "{name}");
        }
    }
}

#[test]
fn another_models_context_is_not_used_and_gives_way() {
    let (other, folder) = (Fake { fingerprint: 2, ..Fake::default() }, saved("a"));
    let mut driver = other.driver(&chat(2048)).with_folder(folder.clone());
    assert_eq!(ask(&mut driver, 'a').1, 0);
    driver.save(u64::MAX);
    assert!(driver.folder.keys().all(|name| name == CONTEXT_INDEX || !folder.contains_key(name)));
}

#[test]
fn other_weights_have_another_fingerprint() {
    let fingerprint = |fixture: &Fixture| {
        load(&fixture.files(candle_core::DType::BF16, 1)).unwrap().warm_up().unwrap()
    };
    let mut changed = Fixture::new(json!({"tie_word_embeddings": false}));
    let original = fingerprint(&changed);
    assert_eq!(fingerprint(&changed), original);
    // The warm-up reads only token 0, so only the checksum can tell.
    let table = changed.tensors.get_mut("model.embed_tokens.weight").unwrap();
    *table = table.slice_assign(&[9..10, 0..64], &table.narrow(0, 8, 1).unwrap()).unwrap();
    assert_ne!(fingerprint(&changed), original);
}

#[test]
fn a_save_writes_only_what_is_new_and_keeps_what_another_engine_saved() {
    let (fake, chat) = (Fake::default(), chat(2048));
    let mut driver = fake.driver(&chat);
    driver.folder = saved("a");
    ask(&mut driver, 'b');
    assert_eq!(driver.save(u64::MAX), 5);
    ask(&mut driver, 'b');
    assert_eq!(driver.save(u64::MAX), 1);
    let mut next = fake.driver(&chat).with_folder(driver.folder);
    assert_eq!([ask(&mut next, 'a').1, ask(&mut next, 'b').1], [WARM; 2]);
}

#[test]
fn past_the_limit_the_least_recently_used_goes() {
    let (fake, chat) = (Fake::default(), chat(2048));
    let mut driver = fake.driver(&chat).with_folder(saved("abc"));
    ask(&mut driver, 'a');
    driver.save(2300);
    let pages = driver.folder.iter().filter(|(name, _)| *name != CONTEXT_INDEX);
    assert!(pages.map(|(_, file)| file.len()).sum::<usize>() <= 2300);
    let is_warm =
        |name| ask(&mut fake.driver(&chat).with_folder(driver.folder.clone()), name).1 == WARM;
    assert_eq!(['a', 'b', 'c'].map(is_warm), [true, false, true]);
}

#[test]
fn what_was_deleted_or_forgotten_is_not_saved_again() {
    let (fake, chat) = (Fake::default(), chat(2048));
    let mut driver = fake.driver(&chat);
    ask(&mut driver, 'a');
    driver.save(u64::MAX);
    driver.folder.clear();
    ask(&mut driver, 'b');
    driver.save(u64::MAX);
    assert!(driver.folder == saved("b"));

    driver.scheduler.forget();
    assert_eq!(ask(&mut driver, 'b').1, 0);
}

#[test]
fn an_aborted_turn_is_forgotten_though_its_last_pass_was_shared() {
    let (fake, chat) = (Fake::default(), chat(2048));
    let mut driver = fake.driver(&chat);
    let [private, other] = [system('a', 200), user("other")]
        .map(|message| driver.start(&[message], json!({"maxNewTokens": 99})));
    (0..41).for_each(|_| driver.step());
    driver.abort(private);
    driver.scheduler.forget();
    driver.finish(other);
    driver.save(u64::MAX);
    assert_eq!(ask(&mut fake.driver(&chat).with_folder(driver.folder), 'a').1, 0);
}
