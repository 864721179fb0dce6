//! Feeds the readers of jobs that run elsewhere. One task polls the store for all of them at once,
//! so there is no subscription to lose, and no connection per reader.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::backlog::Backlog;
use crate::feed::{Feed, Flow};
use crate::relay::Shared;
use crate::runtime::{Instant, sleep, spawn};
use crate::store::{Cursor, Page};

const BUSY_POLL: Duration = Duration::from_millis(20);
const QUIET_POLL: Duration = Duration::from_millis(250);

pub type Followers = Backlog<Follower>;

pub struct Follower {
    feed: Weak<Feed>,
    heard: Instant,
    due: Instant,
}

/// Keeps `feed` current until its job ends or its last reader leaves.
pub fn start(relay: &Arc<Shared>, feed: &Arc<Feed>) {
    let now = Instant::now();
    let follower = Follower { feed: Arc::downgrade(feed), heard: now, due: now };
    relay.followers.push(follower, || relay.context.run(|| spawn(run(Arc::clone(relay)))));
}

async fn run(relay: Arc<Shared>) {
    while let Some(mut followers) = relay.followers.take() {
        let now = Instant::now();
        let open = |follower: &Follower| follower.feed.upgrade().filter(|f| f.flow() == Flow::Open);
        let due = followers.extract_if(.., |follower| follower.due <= now);
        let due: Vec<_> = due.filter_map(|follower| Some((open(&follower)?, follower))).collect();
        followers.extend(poll(&relay, due).await);
        for follower in followers {
            relay.followers.push(follower, || {});
        }
        sleep(BUSY_POLL).await;
    }
}

async fn poll(relay: &Shared, mut due: Vec<(Arc<Feed>, Follower)>) -> Vec<Follower> {
    if due.is_empty() {
        return Vec::new();
    }
    let cursors: Vec<_> =
        due.iter().map(|(feed, _)| Cursor { job: feed.id, from: feed.len() }).collect();
    let pages = relay.observe(relay.options.store.read(cursors.clone()).await).unwrap_or_default();
    let now = Instant::now();
    for (((feed, follower), cursor), page) in due.iter_mut().zip(cursors).zip(pages) {
        match page {
            None => feed.cut(),
            Some(Page { lines, last }) if last || lines.count() > 0 => {
                feed.publish(cursor.from, &lines, last);
                follower.heard = now;
            }
            Some(_) => {}
        }
    }
    // The longer a job has been quiet, the less often it is asked.
    let again = |(_, follower): (_, Follower)| {
        let wait = ((now - follower.heard) / 8).min(QUIET_POLL);
        Follower { due: now + wait, ..follower }
    };
    due.into_iter().map(again).collect()
}
