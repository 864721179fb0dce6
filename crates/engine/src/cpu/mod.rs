//! The back end on the CPU: a pass goes through one layer at each step.

mod attention;
mod ops;
mod rope;
mod tensors;
mod weights;

use std::sync::Arc;
use std::task::Poll;

use candle_core::{Device, Tensor};
use inbrowser_kernels::{KvCache, OutOfMemory, Pool, try_with_capacity};

use self::rope::Positions;
pub use self::tensors::Tensors;
pub use self::weights::Weights;
use crate::{Backend, Logits, Properties, Result, Segment};

/// The memory that a new page must leave free. A pass's own allocations cannot be refused, only trap.
const HEADROOM_BYTES: usize = 8 << 20;

/// Runs a model on the CPU's threads, and holds its keys and values.
pub struct Cpu {
    weights: Arc<Weights>,
    /// One for each layer.
    caches: Vec<KvCache>,
    pool: Arc<Pool>,
}

/// A batch between two layers.
pub struct Pass {
    positions: Positions,
    hidden: Tensor,
    next_layer: usize,
}

impl Cpu {
    pub(crate) fn new(weights: Arc<Weights>, pool: Arc<Pool>) -> Self {
        let caches = weights.layers.iter().map(|_| KvCache::new(weights.heads)).collect();
        Self { weights, caches, pool }
    }

    fn logits(&self, Pass { positions, hidden, .. }: &Pass) -> Result<Vec<Logits>> {
        let (width, mut end, mut rows) = (hidden.dim(1)?, 0, Vec::<f32>::new());
        let hidden = hidden.flatten_all()?.to_vec1()?;
        for segment in &positions.batch {
            end += segment.tokens.len();
            rows.extend(&hidden[(end - segment.logits) * width..end * width]);
        }
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.weights.logits(&Tensor::from_vec(rows, ((), width), &Device::Cpu)?, &self.pool)
    }
}

impl Backend for Cpu {
    type Pass = Pass;

    fn properties(&self) -> Properties {
        Properties {
            extra_token_cost: self.weights.extra_token_cost(),
            bytes_per_position: self.caches.len() * KvCache::bytes_per_position(self.weights.heads),
            snapshot_interval: 1,
        }
    }

    fn begin(&mut self, batch: Vec<Segment>) -> Result<Pass> {
        let tokens: Vec<u32> = batch.iter().flat_map(|segment| &segment.tokens).copied().collect();
        let hidden = self.weights.embed(&tokens)?;
        Ok(Pass { positions: self.weights.rope.at(batch), hidden, next_layer: 0 })
    }

    fn advance(&mut self, pass: &mut Pass) -> Result<Poll<Vec<Logits>>> {
        let (layer, cache) =
            (&self.weights.layers[pass.next_layer], &mut self.caches[pass.next_layer]);
        pass.hidden = layer.forward(&pass.hidden, &pass.positions, cache, &self.pool)?;
        pass.next_layer += 1;
        if pass.next_layer < self.caches.len() {
            return Ok(Poll::Pending);
        }
        self.logits(pass).map(Poll::Ready)
    }

    fn reserve(&mut self, count: usize) -> std::result::Result<(), OutOfMemory> {
        let _headroom = std::hint::black_box(try_with_capacity::<u8>(HEADROOM_BYTES)?);
        self.caches.iter_mut().try_for_each(|cache| cache.reserve(count))
    }

    fn copy_page(&mut self, from: usize, to: usize) {
        self.caches.iter_mut().for_each(|cache| cache.copy_page(from, to));
    }

    fn export_page(&self, page: usize, positions: usize, bytes: &mut Vec<u8>) {
        self.caches.iter().for_each(|cache| cache.export(page, positions, bytes));
    }

    fn import_page(&mut self, page: usize, bytes: &[u8]) {
        let layers = bytes.chunks_exact(bytes.len() / self.caches.len());
        self.caches.iter_mut().zip(layers).for_each(|(cache, bytes)| cache.import(page, bytes));
    }
}
