//! The engine, with no browser and no I/O.
//!
//! | Piece | Job |
//! |---|---|
//! | [`Model`] | The weights and the chat format, which never change. A [`Loader`] makes one |
//! | `prefix_cache` | Which tokens each page of state stands for. Sequences share the pages |
//! | `turn` | One answer: it is given logits, and gives events |
//! | [`Scheduler`] | Chooses the next batch from all turns |
//! | [`Backend`] | Runs a batch through the model, and holds the pages' contents. [`Cpu`] is one |
//! | `saved` | The files in which pages outlast the engine |

mod backend;
mod chat;
mod cpu;
mod error;
mod loader;
mod model;
mod prefix_cache;
mod saved;
mod scheduler;
mod turn;

pub use backend::{Backend, Logits, Properties, Segment};
pub use chat::Chat;
pub use cpu::Cpu;
pub use error::{Error, Result};
pub use inbrowser_kernels::{OutOfMemory, PAGE};
pub use loader::{LoadOptions, Loader};
pub use model::Model;
pub use scheduler::Scheduler;
pub use turn::Constraint;
