//! What is particular to the SQLite store: its size, and what stays in its files.

use std::fs;
use std::path::{Path, PathBuf};

use inbrowser_relay::Id;
use inbrowser_relay::store::Appended::{NoRoom, Stored};
use inbrowser_relay::store::*;
use tempfile::{NamedTempFile, TempDir};
use tokio::time::sleep;

use crate::stores::{AFTER_BRIEF, BRIEF, LONG, append, create, new_job, read, write};

fn new_file() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("relay.db");
    (folder, path)
}

async fn end_and_expire(store: &SqliteStore, path: &Path, jobs: &[Id]) {
    let ending = |&job| append(job, None, "done\n", Some(FinalState::Done));
    store.append(jobs.iter().map(ending).collect(), BRIEF).await.unwrap();
    sleep(AFTER_BRIEF).await;
    // A store pauses between erasures, and a new one has made none.
    SqliteStore::open(path).unwrap().expire().await.unwrap();
}

/// All that the folder's files hold.
fn contents(folder: &TempDir) -> String {
    // Closing any handle on the others would drop this process's locks, so `cat` reads them.
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let bytes = std::process::Command::new("cat").args(files).output().unwrap().stdout;
    String::from_utf8_lossy(&bytes).into()
}

#[tokio::test]
async fn an_expired_job_leaves_no_trace_and_takes_nothing_of_the_others_with_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let (folder, path) = new_file();
    let store = &SqliteStore::open(&path).unwrap();
    let (mut logs, mut expired) = (Vec::<(Id, Vec<String>)>::new(), Vec::new());
    for round in 0..60 {
        logs.push((create(store, LONG).await, Vec::new()));
        for _ in 0..random.usize(1..30) {
            let at = random.usize(..logs.len());
            let (job, log) = &mut logs[at];
            let most = if random.u8(..20) == 0 { 400 } else { 8 };
            let line = job.to_string().to_uppercase().repeat(random.usize(1..most)) + "\n";
            assert_eq!(write(store, *job, Some(log.len() as u32), &line, None).await, Stored);
            log.push(line);
        }
        if round >= 8 {
            expired.push(logs.remove(random.usize(..logs.len())).0);
            end_and_expire(store, &path, &expired[expired.len() - 1..]).await;
            let contents = contents(&folder);
            let stays = |job: &&Id| contents.contains(&job.to_string().to_uppercase());
            assert_eq!(expired.iter().find(stays), None, "in round {round}");
            for (job, log) in logs.iter().filter(|(_, log)| !log.is_empty()) {
                let text = read(store, *job, 0).await.unwrap().lines;
                assert!(stays(&job) && text.text() == log[..text.count() as usize].concat());
            }
        }
    }

    end_and_expire(store, &path, &logs.iter().map(|(job, _)| *job).collect::<Vec<_>>()).await;
    let db = rusqlite::Connection::open(&path).unwrap();
    for table in ["jobs", "running", "chunks", "marks"] {
        assert!(!db.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap());
    }
}

#[tokio::test]
async fn at_its_size_it_refuses_jobs_then_events_but_never_an_ending() {
    const SIZE: u64 = 1 << 20;
    let (_folder, path) = new_file();
    let store = &SqliteStore::open(&path).unwrap().with_max_bytes(SIZE);
    let line = &("x".repeat(10_000) + "\n");
    for _ in 0..2 {
        let (mut jobs, mut refused_at) = (vec![create(store, LONG).await], None);
        let mut len = 0;
        while write(store, jobs[0], Some(len), line, None).await != NoRoom {
            len += 1;
            let job = new_job();
            match store.create(job.clone(), LONG).await {
                Err(Error::Full) => refused_at = refused_at.or(Some(len)),
                created => jobs.extend(created.unwrap().is_none().then_some(job.id)),
            }
        }
        assert!(len > 80 && refused_at.is_some_and(|at| at + 5 < len), "{len} {refused_at:?}");
        end_and_expire(store, &path, &jobs).await;
        assert!(fs::metadata(&path).unwrap().len() <= SIZE + SIZE / 16);
    }
}

#[test]
fn it_refuses_a_newer_file_and_another_programs() {
    let newer = "PRAGMA application_id = 0x696e6272; PRAGMA user_version = 2";
    for (setup, message) in [(newer, "Upgrade"), ("CREATE TABLE orders (id)", "another program")] {
        let file = NamedTempFile::new().unwrap();
        rusqlite::Connection::open(&file).unwrap().execute_batch(setup).unwrap();
        assert!(SqliteStore::open(&file).err().unwrap().to_string().contains(message));
    }
}
