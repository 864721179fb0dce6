//! `inbrowser-relay [--config FILE]`

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, Command, value_parser};
use inbrowser_relay::server::{Config, serve};

const WITHOUT_CONFIG: &str = "\
With no file, it serves the HTTP providers on http://127.0.0.1:8787 to callers who bring their own
key, and logs jobs in ./relay.db. docs/relay.md lists every setting.";

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("inbrowser-relay: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Box<dyn Error>> {
    let file = Arg::new("config").short('c').long("config").value_name("FILE");
    let arguments = Command::new("inbrowser-relay")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .arg(file.value_parser(value_parser!(PathBuf)).help("A TOML file of settings"))
        .after_help(WITHOUT_CONFIG)
        .get_matches();
    let file = arguments.get_one::<PathBuf>("config");
    let config = file.map(|path| Config::read(path)).transpose()?.unwrap_or_default();

    tracing_subscriber::fmt()
        .with_max_level(config.log_level)
        .with_target(false)
        .with_writer(io::stderr)
        // Reporting a failed write would panic on the same full disk or closed pipe.
        .log_internal_errors(false)
        .init();
    // Each reader is a socket, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("Cannot raise the limit on open files: {error}");
    }
    Ok(serve(config, told_to_stop()?).await?)
}

#[cfg(unix)]
fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
