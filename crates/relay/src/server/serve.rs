//! The server behind the binary.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Method, StatusCode};
use inbrowser_contract::{DEFAULT_MAX_ATTEMPTS, Failure};
use inbrowser_providers::Kind;
use tokio::net::{TcpListener, TcpSocket};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::values::{Origin, StoreUrl};
use super::{Config, Jwt, connections, router};
use crate::store::{self, MemoryStore, RedisStore, SqliteStore, Store};
use crate::{Options, Provider, Relay};

/// After a restart every reader comes back at once.
const LISTEN_BACKLOG: u32 = 4096;

/// Why the server could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config file is missing or unreadable.
    #[error("Cannot read {0}: {1}.")]
    Read(PathBuf, io::Error),
    /// The config file has a mistake.
    #[error("{path}, line {line}: {message}.")]
    Config {
        /// The file.
        path: PathBuf,
        /// Counted from 1.
        line: usize,
        /// The mistake.
        message: String,
    },
    /// The settings do not fit together.
    #[error(transparent)]
    Options(#[from] Failure),
    /// The store could not be opened.
    #[error("Cannot open the store: {0}.")]
    Store(#[from] store::Error),
    /// The address is taken, or not this machine's.
    #[error("Cannot listen on {0}: {1}. Change `listen`.")]
    Listen(SocketAddr, io::Error),
}

/// Serves the relay, `/healthz` and `/metrics` until `shutdown`, then stops gracefully.
pub async fn serve(
    mut config: Config,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Error> {
    let (address, origins) = (config.listen, std::mem::take(&mut config.cors_origins));
    let patience = config.limits.stall_timeout_ms.0;
    let relay = Relay::new(options(config).await?)?;
    let app = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .fallback(router::answer)
        .layer(cors(origins))
        .with_state(relay.clone());

    let cannot_listen = |cause| Error::Listen(address, cause);
    let listener = listen(address).map_err(cannot_listen)?;
    tracing::info!("Listening on http://{}", listener.local_addr().map_err(cannot_listen)?);

    // The port stays open through the grace period, so that readers can still reconnect.
    let stopped = async move {
        shutdown.await;
        tracing::info!("Shutting down");
        relay.stop().await;
    };
    connections::serve(listener, app, patience, stopped).await;
    Ok(())
}

async fn options(config: Config) -> Result<Options, Error> {
    let store: Arc<dyn Store> = match config.store_env.unwrap_or(config.store) {
        StoreUrl::Memory => Arc::new(MemoryStore::new(config.memory_store_bytes)),
        StoreUrl::Sqlite(path) => {
            Arc::new(SqliteStore::open(path)?.with_max_bytes(config.sqlite_store_bytes))
        }
        StoreUrl::Redis(url) => Arc::new(RedisStore::connect(&url).await?),
    };
    let listed =
        config.providers.into_iter().map(|(name, table)| (name, table.into_inner().into()));
    let listed: BTreeMap<_, _> = listed.collect();
    let checks_host = config.listen.ip().is_loopback() || !config.allowed_hosts.is_empty();
    let defaults = Options::new(store);
    Ok(Options {
        providers: if listed.is_empty() { http_providers() } else { listed },
        authorize: config.auth.map(|auth| Jwt::from(auth).authorize()).transpose()?,
        allow_anonymous: config.allow_anonymous,
        allowed_hosts: checks_host.then_some(config.allowed_hosts),
        limits: config.limits,
        base_path: config.base_path.unwrap_or(defaults.base_path),
        ..defaults
    })
}

fn http_providers() -> BTreeMap<String, Provider> {
    let provider = |kind| Provider::upstream(kind, Default::default(), DEFAULT_MAX_ATTEMPTS);
    let kinds = Kind::ALL.iter().filter(|kind| !kind.is_subscription());
    kinds.map(|&kind| (kind.name().into(), provider(kind))).collect()
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

fn cors(origins: Vec<Origin>) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::list(origins.into_iter().map(|origin| origin.0)))
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .allow_credentials(true)
        .expose_headers([RETRY_AFTER])
        .max_age(Duration::from_secs(600))
}

async fn health(State(relay): State<Relay>) -> impl IntoResponse {
    relay.ailment().map_or((StatusCode::OK, "ok"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn metrics(State(relay): State<Relay>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], relay.metrics())
}
