//! The seam between choosing what to compute and computing it. No tensor type crosses it.

use std::task::Poll;

use crate::{OutOfMemory, Result};

/// A score for each token of the vocabulary.
pub type Logits = Vec<f32>;

/// Consecutive tokens of one sequence, as part of a batch.
#[derive(Debug, Clone)]
pub struct Segment {
    /// The tokens to read.
    pub tokens: Vec<u32>,
    /// The position of the first. The pages already hold every position before it.
    pub start: usize,
    /// The sequence's pages in order, as far as its last token.
    pub pages: Vec<usize>,
    /// How many of the last tokens need their logits.
    pub logits: usize,
}

/// What the scheduler must know of a back end and its model.
#[derive(Debug, Clone, Copy)]
pub struct Properties {
    /// What one more token in a small batch costs, as a share of the first.
    pub extra_token_cost: f32,
    /// The size of a position in an [exported](Backend::export_page) page.
    pub bytes_per_position: usize,
    /// A page can be continued from its last token, and from each multiple of this. It is 1 for
    /// attention. A recurrent layer cannot be truncated, and goes on only from a snapshot.
    pub snapshot_interval: usize,
}

/// Runs forward passes, over numbered pages that each hold the state of [`PAGE`](crate::PAGE)
/// positions in every layer.
///
/// A token's result must depend only on the tokens before it in its sequence: never on the batch, nor
/// on what a page holds at later positions.
pub trait Backend {
    /// A batch on its way through the model. Several may be open at once, and none writes a page that
    /// another uses. Dropping one stops it, and leaves the positions that it was writing undefined.
    type Pass;

    /// They do not change.
    fn properties(&self) -> Properties;

    /// Starts a pass.
    fn begin(&mut self, batch: Vec<Segment>) -> Result<Self::Pass>;

    /// Works on `pass` for a few milliseconds at most, or looks whether the device has finished it.
    /// In the end it gives the logits that the segments asked for, in their order.
    fn advance(&mut self, pass: &mut Self::Pass) -> Result<Poll<Vec<Logits>>>;

    /// Makes room for the pages that are numbered under `count`.
    fn reserve(&mut self, count: usize) -> std::result::Result<(), OutOfMemory>;

    /// Makes page `to` hold what page `from` does.
    fn copy_page(&mut self, from: usize, to: usize);

    /// Appends the first `positions` of `page` to `bytes`.
    fn export_page(&self, page: usize, positions: usize, bytes: &mut Vec<u8>);

    /// Fills the start of `page` from what [`export_page`](Self::export_page) wrote.
    fn import_page(&mut self, page: usize, bytes: &[u8]);
}
