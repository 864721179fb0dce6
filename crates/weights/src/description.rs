use serde::{Deserialize, Serialize};

use crate::Architecture;

/// All of a model but its tokenizer and its weights. It is the first record of a packed model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// The shape of the network.
    pub architecture: Architecture,
    /// The publisher's Jinja.
    pub chat_template: Option<String>,
    /// What the template writes for `bos_token`.
    pub bos_token: Option<String>,
    /// What the template writes for `eos_token`. It also ends an answer.
    pub eos_token: Option<String>,
    /// The other tokens that end an answer.
    pub end_tokens: Vec<u32>,
    /// How the publisher wants the model sampled.
    pub sampling: SamplingDefaults,
}

impl Description {
    /// A description that knows only the network.
    pub(crate) fn bare(architecture: Architecture) -> Self {
        Self {
            architecture,
            chat_template: None,
            bos_token: None,
            eos_token: None,
            end_tokens: Vec::new(),
            sampling: SamplingDefaults::default(),
        }
    }
}

/// The sampling options that a caller leaves out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "as in `GenerateOpts`")]
pub struct SamplingDefaults {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub repetition_penalty: Option<f64>,
}
