//! A model's tensors while they arrive, in any order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use inbrowser_kernels::{Matrix, TILE_ROWS};
use inbrowser_weights::{Architecture, Encoding, Part, Slot};

use super::ops::{Linear, RmsNorm};
use crate::{Error, Result};

#[derive(Default)]
pub struct Tensors {
    matrices: BTreeMap<Slot, Matrix>,
    vectors: BTreeMap<Slot, Vec<f32>>,
}

impl Tensors {
    /// Appends `stored` to the rows of `slot`.
    pub fn push(
        &mut self,
        architecture: &Architecture,
        slot: Slot,
        encoding: Encoding,
        stored: &[u8],
    ) -> Result<()> {
        let misfit = || Error::bad_model(format!("the packed rows of {slot} do not fit it"));
        let [rows, columns] = architecture.shape(slot).ok_or_else(misfit)?;
        match (encoding.format(), slot.part.is_matrix()) {
            (None, false) if stored.len() == columns * size_of::<f32>() => {
                self.vectors.insert(
                    slot,
                    stored.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
                );
            }
            (Some(format), true) => {
                let matrix = match self.matrices.entry(slot) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        entry.insert(Matrix::with_capacity(format, rows, columns)?)
                    }
                };
                let tile_bytes = TILE_ROWS * format.row_bytes(columns);
                let tiles_left = (rows.next_multiple_of(TILE_ROWS) - matrix.rows()) / TILE_ROWS;
                let fits = stored.len().is_multiple_of(tile_bytes)
                    && stored.len() / tile_bytes <= tiles_left;
                if !fits || matrix.format() != format {
                    return Err(misfit());
                }
                matrix.push_rows(stored);
            }
            _ => return Err(misfit()),
        }
        Ok(())
    }

    pub fn check_complete(&self, architecture: &Architecture) -> Result<()> {
        for (slot, [rows, _]) in architecture.tensors() {
            if !self.vectors.contains_key(&slot)
                && self.matrices.get(&slot).is_none_or(|matrix| matrix.rows() < rows)
            {
                return Err(Error::bad_model(format!("{slot} is missing or cut short")));
            }
        }
        Ok(())
    }

    pub fn of_layer(&mut self, architecture: &Architecture, layer: u16) -> LayerTensors<'_> {
        LayerTensors { all: self, layer, epsilon: architecture.norm_epsilon }
    }
}

/// Hands out one layer's tensors. A part that the model does not have comes out empty.
pub struct LayerTensors<'a> {
    all: &'a mut Tensors,
    layer: u16,
    epsilon: f32,
}

impl LayerTensors<'_> {
    pub fn vector(&mut self, part: Part) -> Vec<f32> {
        self.all.vectors.remove(&Slot { part, layer: self.layer }).unwrap_or_default()
    }

    pub fn norm(&mut self, part: Part) -> RmsNorm {
        RmsNorm { gains: self.vector(part), epsilon: self.epsilon }
    }

    pub fn linear(&mut self, parts: &[Part]) -> Linear {
        Linear(
            parts
                .iter()
                .filter_map(|&part| self.all.matrices.remove(&Slot { part, layer: self.layer }))
                .collect(),
        )
    }
}
