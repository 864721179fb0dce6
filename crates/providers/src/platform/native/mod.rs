//! I/O on tokio.

mod http;
mod process;

use std::time::{Duration, SystemTime};

use futures::stream::BoxStream;
use inbrowser_contract::ModelEvent;

pub use fastrand::f64 as random;
pub use http::{Response, install_tls, post};
pub use process::run;

pub type Boxed<T> = BoxStream<'static, T>;

/// The events of one turn. The last, and only the last, is a `usage` or an `error`.
pub type Events = Boxed<ModelEvent>;

pub fn now() -> SystemTime {
    SystemTime::now()
}

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(work);
}

pub async fn sleep(ms: u32) {
    tokio::time::sleep(Duration::from_millis(ms.into())).await;
}
