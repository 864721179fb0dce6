//! Our kernels as candle operations.

use std::cell::RefCell;

use candle_core::{CpuStorage, CustomOp1, Error, Layout, Result, Shape, Tensor};
use inbrowser_kernels::{self as kernels, Matrix, Pool};

/// Runs `kernel` on the rows of `x` and their width. It returns as many rows, of any width.
pub fn apply(
    name: &'static str,
    x: &Tensor,
    mut kernel: impl FnMut(&[f32], usize) -> Vec<f32>,
) -> Result<Tensor> {
    x.apply_op1_no_bwd(&Kernel { name, run: RefCell::new(&mut kernel) })
}

type RowsToRows<'a> = &'a mut dyn FnMut(&[f32], usize) -> Vec<f32>;

struct Kernel<'a> {
    name: &'static str,
    run: RefCell<RowsToRows<'a>>,
}

impl CustomOp1 for Kernel<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (start, end) =
            layout.contiguous_offsets().ok_or(Error::RequiresContiguous { op: self.name })?;
        let (tokens, width) = layout.shape().dims2()?;
        let rows = self.run.borrow_mut()(&storage.as_slice()?[start..end], width);
        let shape = (tokens, rows.len() / tokens).into();
        Ok((CpuStorage::F32(rows), shape))
    }
}

/// Matrices that read the same input. Their outputs stand side by side.
pub struct Linear(pub Vec<Matrix>);

impl Linear {
    pub fn forward(&self, x: &Tensor, pool: &Pool) -> Result<Tensor> {
        apply("matmul", x, |x, _| kernels::matmul(pool, &self.0, x))
    }

    /// A row of the first matrix, as an embedding.
    pub fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        self.0[0].row(row)
    }
}

pub struct RmsNorm {
    pub gains: Vec<f32>,
    pub epsilon: f32,
}

impl RmsNorm {
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        apply("rms-norm", x, |x, _| {
            let mut rows = x.to_vec();
            self.normalize(&mut rows);
            rows
        })
    }

    /// Normalises each run of `values` that is as long as the gains.
    pub fn normalize(&self, values: &mut [f32]) {
        for row in values.chunks_exact_mut(self.gains.len()) {
            kernels::rms_norm(row, &self.gains, self.epsilon);
        }
    }
}

/// `silu(gate) * up`, where each row is the gates and then the ups.
pub fn swiglu(gate_up: &Tensor) -> Result<Tensor> {
    apply("swiglu", gate_up, |x, width| {
        let mut rows = vec![0.0; x.len() / 2];
        for (row, output) in x.chunks_exact(width).zip(rows.chunks_exact_mut(width / 2)) {
            let (gate, up) = row.split_at(width / 2);
            kernels::swiglu(gate, up, output);
        }
        rows
    })
}
