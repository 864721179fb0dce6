use inbrowser_contract::ModelMessage;
use inbrowser_contract::engine::GenerateOpts;
use inbrowser_weights::SamplingDefaults;

use crate::Result;
use crate::chat::Chat;
use crate::network::Network;

/// A model in memory, with the KV cache of its last turn.
pub struct Model {
    pub(crate) network: Network,
    pub(crate) chat: Chat,
    pub(crate) end_tokens: Vec<u32>,
    pub(crate) sampling: SamplingDefaults,
}

impl Model {
    /// The tokens of `messages` in the chat template, ready for an answer.
    pub fn prompt(&self, messages: &[ModelMessage]) -> Result<Vec<u32>> {
        self.chat.encode(messages, &GenerateOpts::default())
    }

    /// Runs `tokens` in batches of `batch`, and returns the logits of the last `wanted` positions,
    /// one after the other. It leaves nothing in the cache.
    pub fn evaluate(&mut self, tokens: &[u32], batch: usize, wanted: usize) -> Result<Vec<f32>> {
        self.network.keep_prefix(&[]);
        let (mut logits, mut left) = (Vec::new(), tokens.len());
        for batch in tokens.chunks(batch) {
            let mut pass = self.network.begin(batch)?;
            while !self.network.advance(&mut pass)? {}
            left -= batch.len();
            if wanted > left {
                let rows = self.network.logits(&pass, batch.len().min(wanted - left))?;
                rows.iter().for_each(|row| logits.extend_from_slice(row));
            }
        }
        self.network.keep_prefix(&[]);
        Ok(logits)
    }

    /// The text of `tokenizer.json`, from which a grammar learns each token's bytes.
    pub fn tokenizer_json(&self) -> &str {
        &self.chat.tokenizer.json
    }

    /// The most tokens in a prompt and its answer.
    pub fn context_window(&self) -> usize {
        self.chat.window
    }

    /// The tokens that end an answer.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }
}
