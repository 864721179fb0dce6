//! The engine's hot loops: packed weights, matmul, attention, and the threads that share them.
//!
//! **One position, one result.** Every sum over a block is an exact integer, and floats are added
//! in one fixed order, so an output never depends on the batch it was in or the thread that ran it.

mod activations;
mod attention;
mod elementwise;
mod isa;
mod kv_cache;
mod lanes;
mod matmul;
mod matrix;
mod pool;
mod quant;
mod tile;

pub use activations::GROUP;
pub use attention::attend;
pub use elementwise::{rms_norm, rotate, swiglu};
pub use kv_cache::{HEAD_ALIGN, Heads, KvCache, PAGE, Place};
pub use matmul::{matmul, self_check};
pub use matrix::Matrix;
pub use pool::Pool;
pub use quant::{BLOCK, Format};
pub use tile::TILE_ROWS;

/// An allocation was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("could not allocate {bytes} more bytes")]
pub struct OutOfMemory {
    /// The size of the request.
    pub bytes: u64,
}

/// An empty vector with room for `len` items, without the abort of `Vec::with_capacity`.
pub fn try_with_capacity<T>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut items = Vec::new();
    let bytes = len as u64 * size_of::<T>() as u64;
    items.try_reserve_exact(len).map_err(|_| OutOfMemory { bytes })?;
    Ok(items)
}
