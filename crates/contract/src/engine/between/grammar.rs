//! What may be asked of the grammar's module.

use serde::{Deserialize, Serialize};

use super::TurnId;
use crate::engine::{GenerateOpts, ThinkingTags};

/// A call that sets a grammar up or takes it down.
#[derive(Debug, Serialize, Deserialize)]
pub enum GrammarCall {
    /// Compiles a grammar with no model, so that a bad schema fails before a download.
    Check(Box<GrammarRequest>),
    /// Learns a model's end tokens, and its other tokens from the attached `tokenizer.json`.
    Vocabulary(Vec<u32>),
    /// Makes a turn's matcher.
    Start(TurnId, Box<GrammarRequest>),
    /// Frees it.
    End(TurnId),
    /// Asks a turn's matcher. A reason for giving up is thrown as a `bad_request`.
    Match(TurnId, MatcherCall),
}

/// What the model asks of a matcher while it writes.
#[derive(Debug, Serialize, Deserialize)]
pub enum MatcherCall {
    /// Gives a bit for each token that may come next, as a `Uint32Array`.
    Allowed,
    /// Gives the bytes that must come next, as a `Uint8Array`.
    Forced,
    /// Moves past a token.
    Accept(u32),
}

/// What an answer's grammar is made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GrammarRequest {
    /// Its `responseFormat` and `tools`.
    pub opts: GenerateOpts,
    /// Given when the model may reason first.
    pub thinking: Option<ThinkingTags>,
}
