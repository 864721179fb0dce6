//! One turn from the command line. The provider suites in tests/providers drive this.
//!
//! The first line of stdin is `[kind, config, request]` as JSON, and each event is a line of stdout.
//! A second line drops the turn, and the end of stdin ends the program.

use futures::StreamExt;
use inbrowser_contract::ModelRequest;
use inbrowser_providers::{Config, Kind};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut lines = BufReader::new(stdin()).lines();
    let job = lines.next_line().await?.unwrap_or_default();
    let (kind, config, request): (Kind, Config, ModelRequest) = serde_json::from_str(&job)?;
    {
        let mut events = std::pin::pin!(kind.chat(&config, &request).take_until(lines.next_line()));
        while let Some(event) = events.next().await {
            println!("{}", serde_json::to_string(&event)?);
        }
    }
    println!();
    while lines.next_line().await?.is_some() {}
    Ok(())
}
