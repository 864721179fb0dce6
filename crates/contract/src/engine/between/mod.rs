//! How the engine's WebAssembly modules talk: in JSON text, with a [`Failure`] thrown as such.
//! Anything else that is thrown is a trap.

mod grammar;
mod import;
mod model;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::grammar::{GrammarCall, GrammarRequest, MatcherCall};
pub use self::import::ImportCall;
pub use self::model::{CONTEXT_INDEX, ModelCall, Progress, SavePlan, TurnId, TurnRequest};
use crate::{ErrorCode, Failure};

/// `value`, for another module.
pub fn send(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data with string keys")
}

/// What another module sent.
pub fn receive<T: DeserializeOwned>(json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| {
        let message =
            format!("The engine's files are of different versions ({error}). Serve them from one.");
        Failure::new(ErrorCode::WasmUnavailable, message)
    })
}

/// `error`, to throw.
pub fn thrown(error: impl Into<Failure>) -> String {
    send(&error.into())
}

/// The bytes of a file that an import needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// The file, relative to the model's folder.
    pub file: String,
    /// Where in it to go on.
    pub offset: u64,
    /// Its length, where the preset, a manifest or the file's own header tells.
    pub size: Option<u64>,
}

/// How much memory a model takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Footprint {
    /// How many weights there are.
    pub parameters: u64,
    /// The packed weights.
    pub weight_bytes: u64,
    /// The KV cache, for each token of a chat.
    pub kv_bytes_per_token: u64,
    /// All else, at the most.
    pub working_bytes: u64,
    /// The model's own limit.
    pub context_window: u32,
}
