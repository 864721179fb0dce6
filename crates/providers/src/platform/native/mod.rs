//! I/O on tokio.

mod http;
mod process;

use std::time::Duration;

use futures::stream::BoxStream;
use inbrowser_contract::ModelEvent;

pub use fastrand::f64 as random;
pub use http::{Response, post};
pub use process::run;

/// The events of one turn. The last, and only the last, is a `usage` or an `error`.
pub type Events = BoxStream<'static, ModelEvent>;

pub async fn sleep(ms: u32) {
    tokio::time::sleep(Duration::from_millis(ms.into())).await;
}
