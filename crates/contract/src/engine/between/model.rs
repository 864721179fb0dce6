//! What may be asked of the model's module.

use serde::{Deserialize, Serialize};

use crate::ModelMessage;
use crate::engine::{EngineEvent, GenerateOpts, Priority, ThinkingTags};

/// Names a turn in the model's module and in the grammar's. A later turn has a higher one.
pub type TurnId = u32;

/// A call to the model's module. Each says what is attached to it, and what it gives.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum ModelCall {
    /// Starts a load, in place of any other.
    Load { chat_template: Option<String>, context_window: u32 },
    /// Takes the next bytes of the packed stream, which are attached.
    Push,
    /// Ends the load. Gives the context window.
    Finish,
    /// Runs the kernels once. After it, turns may start.
    WarmUp,
    /// Gives the tokens of the messages' prompt.
    Prompt(Vec<ModelMessage>),
    /// Runs `tokens` in batches of `batch`. Gives the logits of the last `wanted`, as a `Float32Array`.
    Evaluate { tokens: Vec<u32>, batch: usize, wanted: usize },
    /// Gives the text of `tokenizer.json`, as it is.
    Tokenizer,
    /// Gives the tokens that end an answer.
    EndTokens,
    /// Starts a turn. If it has a grammar, the grammar's module is attached.
    Start(Box<TurnRequest>),
    /// Stops a turn, which then has no more events.
    Abort(TurnId),
    /// Works until there is news, or for about this many milliseconds. Gives the [`Progress`].
    Run(f64),
    /// Takes the saved context's index, which is attached.
    OpenContext,
    /// Takes a file that [`Progress::wanted`] named. It is attached, unless it could not be read.
    Supply(String),
    /// Adds what has been read to the index that is attached, if any. Gives the [`SavePlan`].
    PlanSave { limit_bytes: u64 },
    /// Gives the bytes of a file that the plan named, unless its page has left the memory.
    Export(String),
    /// Forgets the index, and every prefix that no turn is using.
    Forget,
}

/// What a turn is to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TurnRequest {
    /// Its name.
    pub id: TurnId,
    /// The chat.
    pub messages: Vec<ModelMessage>,
    /// They must be [valid](GenerateOpts::validate).
    pub opts: GenerateOpts,
    /// The tags to split reasoning off by, if the model has them.
    pub thinking: Option<ThinkingTags>,
    /// Read the prompt, and write nothing.
    pub prefill: bool,
    /// The seed where the caller gave none, and the source of the tool calls' ids.
    pub entropy: u32,
}

impl TurnRequest {
    /// The caller's, or else `normal` for an answer and `background` for a prefill.
    pub fn priority(&self) -> Priority {
        let usual = if self.prefill { Priority::Background } else { Priority::Normal };
        self.opts.priority.unwrap_or(usual)
    }
}

/// What has come of the model's work.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Each turn's next events.
    pub events: Vec<(TurnId, EngineEvent)>,
    /// Files of the saved context that turns wait for. Each must be supplied, in this order and
    /// after those that were wanted earlier at the same priority.
    pub wanted: Vec<String>,
    /// The priority of those turns.
    pub wanted_at: Priority,
    /// Nothing can be done until a turn starts or is aborted, or a file is supplied.
    pub idle: bool,
}

/// How to bring the saved context's folder up to date.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SavePlan {
    /// The files to export and write, in order. The index is the first, so that a save which is cut
    /// short is of use as far as it got.
    pub write: Vec<String>,
    /// The files that the folder holds afterwards. Any other is to be removed.
    pub keep: Vec<String>,
}

/// The name of the saved context's index.
pub const CONTEXT_INDEX: &str = "index.bin";
