//! One open stream: a cursor over a job's log. It buffers nothing, so a slow reader costs no one.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use inbrowser_contract::{ErrorCode, sse};
use tokio::sync::watch;

use crate::feed::{Feed, Flow, Tail};
use crate::relay::Shared;
use crate::reply::Refusal;
use crate::silence::Silence;
use crate::store::Cursor;

pub struct Reader {
    relay: Arc<Shared>,
    feed: Arc<Feed>,
    tail: watch::Receiver<Tail>,
    /// The id of the next event to send.
    next: u32,
    done: bool,
    silence: Silence,
}

impl Reader {
    pub fn new(relay: &Arc<Shared>, feed: Arc<Feed>, from: u32) -> Result<Self, Refusal> {
        let limits = &relay.options.limits;
        let tail = feed.tail.subscribe();
        let most = limits.max_readers_per_job;
        if feed.tail.receiver_count() > most as usize {
            let message = format!("This job is at the limit of {most} readers. Close one.");
            return Err(Refusal::new(ErrorCode::RateLimited, message));
        }
        let silence = Silence::new(limits.ping_ms.0);
        Ok(Self { relay: Arc::clone(relay), feed, tail, next: from, done: false, silence })
    }

    pub fn frames(self) -> BoxStream<'static, String> {
        let frames = stream::unfold(self, |mut reader| async {
            let frames = reader.read().await?;
            reader.silence.reset();
            Some((frames, reader))
        });
        stream::iter([sse::STREAM_OPEN.into()]).chain(frames).boxed()
    }

    async fn read(&mut self) -> Option<String> {
        while !self.done {
            let (behind, flow) = {
                let tail = self.tail.borrow_and_update();
                let behind = tail.len.saturating_sub(self.next);
                if (1..=tail.recent.count()).contains(&behind) {
                    return Some(frame(tail.recent.last(behind), &mut self.next));
                }
                (behind, tail.flow)
            };
            match flow {
                Flow::Cut => break,
                // Boxed, so that an idle reader does not carry a store call's state.
                _ if behind > 0 => return Box::pin(self.replay()).await,
                Flow::Ended => {
                    self.done = true;
                    return Some(sse::DONE.into());
                }
                Flow::Open => tokio::select! {
                    biased;
                    _ = self.tail.changed() => {}
                    () = self.silence.elapsed() => return Some(sse::PING.into()),
                },
            }
        }
        None
    }

    /// The next page from the store. Without one the stream closes, and the client reconnects.
    async fn replay(&mut self) -> Option<String> {
        let cursor = Cursor { job: self.feed.id, from: self.next };
        let pages = self.relay.options.store.read(vec![cursor]).await;
        let page = self.relay.observe(pages).ok()?.pop()??;
        (page.lines.count() > 0).then(|| frame(page.lines.text(), &mut self.next))
    }
}

/// Stored lines as SSE frames, numbered from `id` on.
fn frame(lines: &str, id: &mut u32) -> String {
    let mut frames = String::with_capacity(lines.len() * 3 / 2 + 16);
    for line in lines.split_terminator('\n') {
        frames += &sse::encode(Some((*id).into()), line);
        *id += 1;
    }
    frames
}
