use std::array;

use wasm_bindgen::prelude::*;

/// One cache line.
type Line = [u32; 16];

/// A buffer to read as fast as memory allows.
#[wasm_bindgen]
pub struct Probe(Vec<Line>);

#[wasm_bindgen]
impl Probe {
    /// Fills `bytes` of memory, since untouched pages would all be the same page of zeros.
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: usize) -> Self {
        Self((0..bytes / size_of::<Line>()).map(|line| [line as u32; 16]).collect())
    }

    /// Sums the buffer as `streams` parts side by side, which keeps more reads in flight.
    pub fn read(&self, streams: usize) -> u32 {
        let length = self.0.len() / streams;
        let mut sums: Line = [0; 16];
        for offset in 0..length {
            for stream in 0..streams {
                let line = &self.0[stream * length + offset];
                sums = array::from_fn(|lane| sums[lane].wrapping_add(line[lane]));
            }
        }
        sums.into_iter().fold(0, u32::wrapping_add)
    }
}
