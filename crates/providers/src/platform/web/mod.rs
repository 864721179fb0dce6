//! I/O through JavaScript.

mod http;
mod process;

use futures::stream::LocalBoxStream;
use inbrowser_contract::ModelEvent;

pub use http::{Response, post};
pub use inbrowser_js::sleep;
pub use js_sys::Math::random;
pub use process::run;

/// The events of one turn. The last, and only the last, is a `usage` or an `error`.
pub type Events = LocalBoxStream<'static, ModelEvent>;
