use std::convert::Infallible;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::any;
use futures::StreamExt;

use crate::{Body, Relay};

impl Relay {
    /// The three routes under the base path, to serve or to merge into an app's own router.
    /// Set `TCP_NODELAY` on the connections, or events wait for each other, and give them deadlines for
    /// headers and writes.
    pub fn router<S>(&self) -> Router<S> {
        let path = self.0.options.job_path();
        let paths = [format!("{path}/{{*rest}}"), format!("{path}/"), path];
        let router =
            paths.iter().fold(Router::new(), |router, path| router.route(path, any(answer)));
        router.with_state(self.clone())
    }
}

pub async fn answer(State(relay): State<Relay>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    relay.handle(&head, body.into_data_stream()).await.map(|body| match body {
        Body::Empty => axum::body::Body::empty(),
        Body::Json(json) => json.into(),
        Body::Events(frames) => axum::body::Body::from_stream(frames.map(Ok::<_, Infallible>)),
    })
}
