//! The axum router with providers written in Rust, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use futures::stream::{self, BoxStream, StreamExt};
use http::Request;
use inbrowser_contract::{ModelEvent, ModelUsage};
use inbrowser_relay::store::MemoryStore;
use inbrowser_relay::{Key, Options, Provider, Relay};
use serde_json::{Value, json};
use tokio::time::Instant;
use tower_service::Service;

type Events = BoxStream<'static, ModelEvent>;

fn text() -> ModelEvent {
    ModelEvent::Text { text: "hi".into() }
}

fn usage() -> ModelEvent {
    ModelEvent::Usage { usage: ModelUsage::default(), finish_reason: None }
}

/// The stream of one job, from a router that is nested in an app's own.
async fn stream_of(events: fn() -> Events) -> String {
    let mut options = Options::new(Arc::new(MemoryStore::default()));
    let provider = Provider { key: Key::Optional, ..Provider::new(Box::new(move |_| events())) };
    options.providers.insert("mine".into(), provider);
    let mut app: Router = Router::new().nest("/app", Relay::new(options).unwrap().router());
    let mut send = async |request: http::request::Builder, body: String| {
        let response = app.call(request.body(Body::from(body)).unwrap()).await.unwrap();
        String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
    };

    let body =
        json!({ "provider": "mine", "model": "m", "messages": [{ "role": "user", "text": "Hi" }] });
    let start = Request::post("http://localhost/app/api/inference/job")
        .header("content-type", "application/json");
    let started: Value = serde_json::from_str(&send(start, body.to_string()).await).unwrap();
    let id = started["jobId"].as_str().unwrap();
    send(Request::get(format!("/app/api/inference/job/{id}/stream")), String::new()).await
}

/// Each event's code, or else its kind.
fn gist(stream: &str) -> Vec<String> {
    let events = stream.strip_suffix("data: [DONE]\n\n").unwrap().lines();
    let gist = |json| {
        let event: Value = serde_json::from_str(json).unwrap();
        event.get("code").unwrap_or(&event["kind"]).as_str().unwrap().into()
    };
    events.filter_map(|line| line.strip_prefix("data: ")).map(gist).collect()
}

#[tokio::test(start_paused = true)]
async fn whatever_a_provider_does_its_log_has_one_terminal_event() {
    let twice = || stream::iter([text(), usage(), text(), usage()]).boxed();
    assert_eq!(gist(&stream_of(twice).await), ["text", "usage"]);
    assert_eq!(gist(&stream_of(|| stream::iter([text()]).boxed()).await), ["text", "incomplete"]);
    assert_eq!(gist(&stream_of(|| panic!("on purpose")).await), ["upstream_failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_provider_means_a_ping_every_15_s_and_a_timeout_after_300() {
    let began = Instant::now();
    let stream = stream_of(|| stream::iter([text()]).chain(stream::pending()).boxed()).await;
    assert_eq!(gist(&stream), ["text", "timeout"]);
    assert_eq!(began.elapsed().as_secs(), 300);
    assert!(matches!(stream.matches(": ping\n\n").count(), 19 | 20));
}

#[tokio::test(start_paused = true)]
async fn a_talking_provider_needs_no_ping_and_gets_an_hour() {
    let talking = || {
        let pauses = stream::repeat(Duration::from_secs(7)).then(tokio::time::sleep);
        pauses.map(|()| text()).boxed()
    };
    let stream = stream_of(talking).await;
    assert_eq!(gist(&stream), [vec!["text"; 3600 / 7], vec!["timeout"]].concat());
    assert!(!stream.contains(": ping"));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_never_pauses_is_paced_by_the_store() {
    let flood = || stream::repeat_with(text).take(50_000).chain(stream::iter([usage()])).boxed();
    assert_eq!(gist(&stream_of(flood).await), [vec!["text"; 50_000], vec!["usage"]].concat());
}
