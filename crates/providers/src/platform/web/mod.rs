//! I/O through JavaScript.

mod http;
mod process;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::stream::LocalBoxStream;
use inbrowser_contract::ModelEvent;

pub use http::{Response, post};
pub use inbrowser_js::{sleep, spawn};
pub use js_sys::Math::random;
pub use process::run;

pub type Boxed<T> = LocalBoxStream<'static, T>;

/// The events of one turn. The last, and only the last, is a `usage` or an `error`.
pub type Events = Boxed<ModelEvent>;

pub fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(js_sys::Date::now() as u64)
}
