use crate::quant::{BLOCK, Format};
use crate::tile::{Q4Block, Q8Block, TILE_ROWS};
use crate::{OutOfMemory, try_with_capacity};

/// `[tile][block of the row]`.
pub(crate) enum Tiles {
    Q8(Vec<Q8Block>),
    Q4(Vec<Q4Block>),
}

/// A packed weight matrix, filled from its first row on as the rows arrive.
pub struct Matrix {
    pub(crate) tiles: Tiles,
    columns: usize,
}

impl Matrix {
    /// An empty matrix with room for `rows` rows. `columns` is a multiple of [`BLOCK`].
    pub fn with_capacity(format: Format, rows: usize, columns: usize) -> Result<Self, OutOfMemory> {
        assert!(columns > 0 && columns.is_multiple_of(BLOCK), "rows are whole blocks");
        let blocks = rows.div_ceil(TILE_ROWS).saturating_mul(columns / BLOCK);
        let tiles = match format {
            Format::Q8 => Tiles::Q8(try_with_capacity(blocks)?),
            Format::Q4 => Tiles::Q4(try_with_capacity(blocks)?),
        };
        Ok(Self { tiles, columns })
    }

    /// Appends rows in their stored form, a multiple of [`TILE_ROWS`] of them.
    pub fn push_rows(&mut self, stored: &[u8]) {
        let tile_bytes = TILE_ROWS * self.format().row_bytes(self.columns);
        assert!(stored.len().is_multiple_of(tile_bytes), "rows come in whole tiles");
        match &mut self.tiles {
            Tiles::Q8(tiles) => Q8Block::extend(tiles, stored, self.columns / BLOCK),
            Tiles::Q4(tiles) => Q4Block::extend(tiles, stored, self.columns / BLOCK),
        }
    }

    /// How the weights are held.
    pub fn format(&self) -> Format {
        match self.tiles {
            Tiles::Q8(_) => Format::Q8,
            Tiles::Q4(_) => Format::Q4,
        }
    }

    /// About what one more token in a group costs, as a share of the first. It is little only where
    /// the first is bound by memory, and not by unpacking or multiplying.
    pub fn extra_token_cost(&self) -> f32 {
        if cfg!(target_feature = "relaxed-simd") && self.format() == Format::Q8 { 0.3 } else { 0.6 }
    }

    /// How many rows have been pushed.
    pub fn rows(&self) -> usize {
        let blocks = match &self.tiles {
            Tiles::Q8(tiles) => tiles.len(),
            Tiles::Q4(tiles) => tiles.len(),
        };
        blocks / (self.columns / BLOCK) * TILE_ROWS
    }

    /// The length of a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The weights of one row, as an embedding lookup needs them.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let blocks = self.columns / BLOCK;
        let first = row / TILE_ROWS * blocks;
        (first..first + blocks).flat_map(move |block| match &self.tiles {
            Tiles::Q8(tiles) => tiles[block].row(row % TILE_ROWS),
            Tiles::Q4(tiles) => tiles[block].widen().row(row % TILE_ROWS),
        })
    }
}
