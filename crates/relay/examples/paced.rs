//! The relay as a library, with a provider of its own: bench/relay's in-process source of events.
//!
//! `paced PORT STORE`, where STORE is a `redis://` URL or a SQLite file.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::serve::ListenerExt;
use futures::stream::{self, BoxStream, StreamExt};
use inbrowser_contract::{ModelEvent, ModelUsage};
use inbrowser_relay::store::{RedisStore, SqliteStore, Store};
use inbrowser_relay::{Key, NormalizedRequest, Options, Provider, Relay};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep_until};

/// The prompt: `count` events, `gap_ms` apart, from `begin` in milliseconds since 1970.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    begin: f64,
    gap_ms: u64,
    count: u32,
}

fn chat(mut request: NormalizedRequest) -> BoxStream<'static, ModelEvent> {
    let prompt = request.request.messages.swap_remove(0).text.unwrap_or_default();
    let Plan { begin, gap_ms, count } = serde_json::from_str(&prompt).unwrap_or_default();
    let begin = SystemTime::UNIX_EPOCH + Duration::from_secs_f64(begin / 1000.0);
    let begin = Instant::now() + begin.duration_since(SystemTime::now()).unwrap_or_default();
    let texts = stream::iter(0..count).then(move |index| async move {
        let due = begin + Duration::from_millis(gap_ms) * index;
        if due > Instant::now() {
            sleep_until(due).await;
        }
        ModelEvent::Text { text: format!(" token{index}~") }
    });
    let usage = ModelEvent::Usage { usage: ModelUsage::default(), finish_reason: None };
    texts.chain(stream::iter([usage])).boxed()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, port, store] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: paced PORT STORE".into());
    };
    let store: Arc<dyn Store> = if store.starts_with("redis://") {
        Arc::new(RedisStore::connect(store).await?)
    } else {
        Arc::new(SqliteStore::open(store)?)
    };
    let mut options = Options::new(store);
    let paced = Provider { key: Key::Optional, ..Provider::new(Box::new(chat)) };
    options.providers.insert("paced".into(), paced);
    let app = Relay::new(options)?.router::<()>().into_make_service();

    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("Listening on port {port}");
    Ok(axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).await?)
}
