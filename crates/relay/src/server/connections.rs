//! HTTP/1.1 connections, none of which may stall for ever.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use inbrowser_contract::before;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;

/// The most that a connection buffers, and so the limit on a request's headers.
const BUFFER_BYTES: usize = 128 << 10;
/// How long readers get to take their last bytes once the relay has stopped.
const LINGER: Duration = Duration::from_secs(1);

/// Serves `app` until `stopped`. A connection gets `patience` for each request's headers, counted
/// from the end of the response before, and for each write.
pub async fn serve(
    mut listener: TcpListener,
    app: Router,
    patience: Duration,
    stopped: impl Future,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER_BYTES);
    let (connections, mut stopped) = (GracefulShutdown::new(), pin!(stopped));
    loop {
        let socket = tokio::select! {
            (socket, _) = Listener::accept(&mut listener) => socket,
            _ = &mut stopped => break,
        };
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(patience));
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(
            connections.watch(http.serve_connection(TokioIo::new(Box::pin(socket)), service)),
        );
    }
    drop(listener);
    before(tokio::time::sleep(LINGER), connections.shutdown()).await;
}
