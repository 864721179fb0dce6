//! One suite for every store, then what is particular to one.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use inbrowser_relay::store::Appended::{NoRoom, Refused, Stored};
use inbrowser_relay::store::*;
use inbrowser_relay::{Id, Lines};
use tempfile::NamedTempFile;
use tokio::time::sleep;

pub const LONG: Duration = Duration::from_secs(600);
pub const BRIEF: Duration = Duration::from_millis(1);
pub const AFTER_BRIEF: Duration = Duration::from_millis(20);

#[tokio::test]
async fn memory_conforms() {
    conforms(&MemoryStore::default()).await;
}

#[tokio::test]
async fn sqlite_conforms() {
    let file = NamedTempFile::new().unwrap();
    conforms(&SqliteStore::open(&file).unwrap()).await;
}

#[tokio::test]
async fn redis_conforms() {
    let Some(redis) = Redis::start() else {
        assert!(
            std::env::var("CI").is_err(),
            "redis-server is not installed, and CI skips nothing"
        );
        return eprintln!("skipped: redis-server is not installed");
    };
    conforms(&RedisStore::connect(&redis.url).await.unwrap()).await;
}

async fn conforms(store: &dyn Store) {
    an_unknown_job_is_nowhere(store).await;
    a_write_counts_once_and_only_at_the_end_of_the_log(store).await;
    the_first_ending_wins(store).await;
    a_lease_is_overdue_unless_renewed(store).await;
    a_claim_lasts_as_long_as_its_job(store).await;
    a_batch_of_any_size_is_answered_in_order(store).await;
    a_huge_write_reads_back_from_each_of_its_events(store).await;
    interleaved_logs_read_back_from_any_offset(store).await;
}

async fn an_unknown_job_is_nowhere(store: &dyn Store) {
    let job = Id::random().unwrap();
    assert_eq!(store.status(job).await.unwrap(), None);
    assert_eq!(store.claimed(job).await.unwrap(), None);
    assert_eq!(read(store, job, 0).await, None);
    assert_eq!(store.renew(vec![job], LONG).await.unwrap(), [false]);
    assert_eq!(write(store, job, Some(0), "a\n", None).await, Refused);
}

async fn a_write_counts_once_and_only_at_the_end_of_the_log(store: &dyn Store) {
    let job = create(store, LONG).await;
    assert_eq!(read(store, job, 0).await, page("", false));
    assert_eq!(write(store, job, Some(0), "a\né\n", None).await, Stored);
    assert_eq!(write(store, job, Some(0), "a\né\n", None).await, Stored);
    assert_eq!(write(store, job, Some(3), "gap\n", None).await, Refused);
    assert_eq!(read(store, job, 1).await, page("é\n", false));
    assert_eq!(read(store, job, 3).await, None);
    let status = Status { owner: Some("ann's".into()), len: 2, ended: false };
    assert_eq!(store.status(job).await.unwrap(), Some(status));
}

async fn the_first_ending_wins(store: &dyn Store) {
    let job = create(store, LONG).await;
    write(store, job, Some(0), "a\n", None).await;
    assert_eq!(write(store, job, None, "cancel\n", Some(FinalState::Cancelled)).await, Stored);
    for at in [None, Some(1), Some(2)] {
        assert_eq!(write(store, job, at, "done\n", Some(FinalState::Done)).await, Refused);
    }
    assert_eq!(store.renew(vec![job], LONG).await.unwrap(), [false]);
    assert_eq!(read(store, job, 0).await, page("a\ncancel\n", true));
    assert_eq!(read(store, job, 2).await, page("", true));
    assert!(store.status(job).await.unwrap().is_some_and(|status| status.ended && status.len == 2));
}

async fn a_lease_is_overdue_unless_renewed(store: &dyn Store) {
    let overdue = || store.overdue(Sweep { lease: LONG, slack: LONG / 2, urgent: true });
    // A lease that ends too late is what a step back of the clock leaves.
    for lease in [BRIEF, 2 * LONG] {
        let (dead, live) = (create(store, lease).await, create(store, lease).await);
        assert_eq!(store.renew(vec![live], LONG).await.unwrap(), [true]);
        let found = overdue().await.unwrap();
        assert!(matches!(found[..], [Lease { job, .. }] if job == dead));
        sleep(AFTER_BRIEF).await;
        assert_eq!(overdue().await.unwrap(), found);
        store.renew(vec![dead], lease).await.unwrap();
        assert_ne!(overdue().await.unwrap(), found);

        write(store, dead, None, "lost\n", Some(FinalState::Error)).await;
        store.renew(vec![dead], lease).await.unwrap();
        assert_eq!(overdue().await.unwrap(), []);
    }
}

async fn a_claim_lasts_as_long_as_its_job(store: &dyn Store) {
    let claim = Claim { key: Id::random().unwrap(), body: Id::random().unwrap() };
    let claiming = || {
        let job = new_job();
        NewJob { id: job.id.beside(claim.key), claim: Some(claim), ..job }
    };
    let (first, second) = (claiming(), claiming());
    let holder = Some(Claimed { job: first.id, body: claim.body });
    assert_eq!(store.create(first.clone(), LONG).await.unwrap(), None);
    assert_eq!(store.create(second.clone(), LONG).await.unwrap(), holder);
    assert_eq!(store.claimed(claim.key).await.unwrap(), holder);
    assert_eq!(store.status(second.id).await.unwrap(), None);

    let end = append(first.id, Some(0), "done\n", Some(FinalState::Done));
    store.append([end].into(), BRIEF).await.unwrap();
    sleep(AFTER_BRIEF).await;
    store.expire().await.unwrap();
    assert_eq!(store.status(first.id).await.unwrap(), None);
    assert_eq!(read(store, first.id, 0).await, None);
    assert_eq!(store.create(second, LONG).await.unwrap(), None);
}

async fn a_batch_of_any_size_is_answered_in_order(store: &dyn Store) {
    let known = create(store, LONG).await;
    let mut jobs: Vec<Id> = (0..10_000).map(|_| Id::random().unwrap().beside(known)).collect();
    jobs[7777] = known;
    let batch = jobs.iter().map(|&job| append(job, Some(0), "a\n", None)).collect();
    let stored = store.append(batch, LONG).await.unwrap().into_iter().map(|it| it == Stored);
    let expected: Vec<bool> = jobs.iter().map(|&job| job == known).collect();
    assert_eq!(stored.collect::<Vec<_>>(), expected);
    assert_eq!(store.renew(jobs, LONG).await.unwrap(), expected);
}

async fn a_huge_write_reads_back_from_each_of_its_events(store: &dyn Store) {
    let job = create(store, LONG).await;
    let log =
        ["a".into(), "é".repeat(400_000), "b".into(), "你".repeat(100_000)].map(|line| line + "\n");
    write(store, job, Some(0), &log.concat(), None).await;
    for from in 0..log.len() {
        assert!(read(store, job, from as u32).await == page(&log[from..].concat(), false));
    }
    write(store, job, Some(4), "done\n", Some(FinalState::Done)).await;
    assert_eq!(read(store, job, 4).await, page("done\n", true));
}

async fn interleaved_logs_read_back_from_any_offset(store: &dyn Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut logs = Vec::new();
    for _ in 0..4 {
        logs.push((create(store, LONG).await, Vec::<String>::new()));
    }
    for round in 0..=150 {
        let end = (round == 150).then_some(FinalState::Done);
        let grow = |(job, log): &mut (Id, Vec<String>)| {
            let at = log.len();
            let count = random.usize(1..8);
            log.extend(
                (at..at + count).map(|id| format!("{id}{}\n", "é".repeat(random.usize(..600)))),
            );
            append(*job, Some(at as u32), &log[at..].concat(), end)
        };
        store.append(logs.iter_mut().map(grow).collect(), LONG).await.unwrap();
        store.expire().await.unwrap();

        let (job, log) = &logs[round % logs.len()];
        let mut from = random.usize(..log.len());
        while from < log.len() {
            let Page { lines, last } = read(store, *job, from as u32).await.unwrap();
            let to = from + lines.count() as usize;
            assert!(to > from && lines.text().len() < 2 * PAGE_BYTES);
            assert_eq!(lines.text(), log[from..to].concat());
            assert_eq!(last, end.is_some() && to == log.len());
            from = to;
        }
    }
}

#[tokio::test]
async fn a_full_memory_store_drops_finished_jobs_before_it_refuses() {
    let (store, line) = (&MemoryStore::new(10_000), &format!("{}\n", "x".repeat(4400)));
    let (finished, running) = (create(store, LONG).await, create(store, LONG).await);
    assert_eq!(write(store, finished, Some(0), line, Some(FinalState::Done)).await, Stored);
    assert_eq!(write(store, running, Some(0), line, None).await, Stored);
    assert_eq!(store.status(finished).await.unwrap(), None);
    assert_eq!(write(store, running, Some(1), line, None).await, Stored);
    assert!(matches!(store.create(new_job(), LONG).await, Err(Error::Full)));
    assert_eq!(write(store, running, Some(2), line, None).await, NoRoom);
    assert_eq!(write(store, running, None, line, Some(FinalState::Error)).await, Stored);
}

pub fn new_job() -> NewJob {
    let (id, owner) = (Id::random().unwrap(), Some("ann's".into()));
    NewJob { id, provider: "mock".into(), model: "small".into(), owner, claim: None }
}

pub async fn create(store: &dyn Store, lease: Duration) -> Id {
    let job = new_job();
    assert_eq!(store.create(job.clone(), lease).await.unwrap(), None);
    job.id
}

pub fn append(job: Id, at: Option<u32>, text: &str, end: Option<FinalState>) -> Append {
    Append { job, at, lines: Lines::new(text.into()), end }
}

pub async fn write(
    store: &dyn Store,
    job: Id,
    at: Option<u32>,
    text: &str,
    end: Option<FinalState>,
) -> Appended {
    store.append([append(job, at, text, end)].into(), LONG).await.unwrap()[0]
}

pub async fn read(store: &dyn Store, job: Id, from: u32) -> Option<Page> {
    store.read(vec![Cursor { job, from }]).await.unwrap().remove(0)
}

pub fn page(text: &str, last: bool) -> Option<Page> {
    Some(Page { lines: Lines::new(text.into()), last })
}

struct Redis {
    server: Child,
    url: String,
}

impl Redis {
    fn start() -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let args = ["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()];
        let server = Command::new("redis-server").args(args).stdout(Stdio::piped()).spawn().ok()?;
        let mut redis = Self { server, url: format!("redis://127.0.0.1:{port}") };
        let mut log = BufReader::new(redis.server.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("Ready to accept connections")));
        Some(redis)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}
