use std::sync::Arc;
use std::task::Poll;

use inbrowser_kernels::{PAGE, Pool};
use xxhash_rust::xxh3::xxh3_64;

use crate::cpu::Weights;
use crate::{Backend, Chat, Cpu, Result, Segment};

/// A model in memory. Nothing in it changes, so any number of sequences share it.
pub struct Model {
    /// How it reads and writes a chat.
    pub chat: Arc<Chat>,
    pub(crate) weights: Arc<Weights>,
    /// Of the packed stream that it came from.
    pub(crate) checksum: u64,
    pub(crate) pool: Arc<Pool>,
}

impl Model {
    /// A back end that runs it on the CPU, with no pages yet.
    pub fn cpu(&self) -> Cpu {
        Cpu::new(Arc::clone(&self.weights), Arc::clone(&self.pool))
    }

    /// Runs `tokens` in batches of `batch`, and returns the logits of the last `wanted` positions,
    /// one after the other.
    pub fn evaluate(&self, tokens: &[u32], batch: usize, wanted: usize) -> Result<Vec<f32>> {
        let mut backend = self.cpu();
        let pages: Vec<usize> = (0..tokens.len().div_ceil(PAGE)).collect();
        backend.reserve(pages.len())?;
        let (mut all, mut start) = (Vec::new(), 0);
        for chunk in tokens.chunks(batch) {
            let later = tokens.len() - start - chunk.len();
            let logits = wanted.saturating_sub(later).min(chunk.len());
            let segment = Segment { tokens: chunk.to_vec(), start, pages: pages.clone(), logits };
            let mut pass = backend.begin(vec![segment])?;
            let rows = loop {
                if let Poll::Ready(rows) = backend.advance(&mut pass)? {
                    break rows;
                }
            };
            all.extend(rows.into_iter().flatten());
            start += chunk.len();
        }
        Ok(all)
    }

    /// Runs the kernels for four tokens and for one, since a browser optimises only what it has seen
    /// run. Returns a fingerprint of the weights, the build, and this machine's rounding.
    pub fn warm_up(&self) -> Result<u64> {
        let logits = self.evaluate(&[0; 5], 4, 1)?;
        let mut bytes = [env!("INBROWSER_BUILD").as_bytes(), &self.checksum.to_le_bytes()].concat();
        bytes.extend(logits.into_iter().flat_map(f32::to_le_bytes));
        Ok(xxh3_64(&bytes))
    }
}
