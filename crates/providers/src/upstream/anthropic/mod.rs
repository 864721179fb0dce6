//! Anthropic's Messages API.

mod reader;
mod request;

pub use reader::{Reader, delta_text, finish, usage};
pub use request::call;

use super::Signature;

/// Holds the order of a reply's blocks, because thinking must return exactly where it stood:
/// thinking blocks whole, `{"type":"text","bytes":n}` for text, and `{"type":"tool_use"}` for calls.
const LAYOUT: Signature = Signature("anthropic.1:");
