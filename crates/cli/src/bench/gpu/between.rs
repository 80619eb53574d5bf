//! The small element-wise kernel that runs before each of a model's GEMMs.
//!
//! A model never runs one GEMM right after another, and back to back our kernels would overlap each
//! other in a way that no user sees.

use super::round::Round;
use crate::statistics::median;
use anyhow::Result;
use falchion::{Function, Matrix, Stream, Submission};
use falchion_kernels::increment;

const BLOCKS: u32 = 32;

pub(super) struct Between {
    function: Function<u64>,
    values: Matrix<f32>,
    /// What one launch takes alone.
    pub(super) seconds: f64,
}

impl Between {
    pub(super) fn new(stream: &Stream) -> Result<Self> {
        const LAUNCHES: usize = 500;
        const ROUNDS: usize = 21;
        let device = stream.device();
        let values = device.zeros((BLOCKS as usize, increment.launch.threads as usize))?;
        let untimed = Self { function: device.load(&increment)?, values, seconds: 0.0 };
        let alone = Round::capture(stream, LAUNCHES, 0.0, |_| untimed.launch(stream))?;
        Ok(Self { seconds: median(alone.time(ROUNDS)?), ..untimed })
    }

    pub(super) fn launch(&self, stream: &Stream) -> Result<()> {
        let values = self.values.view().region();
        Ok(Submission::new(stream.device()).write(values).launch(stream, |encoder| {
            // SAFETY: it has an element for each thread, and nothing else uses them.
            unsafe { self.function.encode(encoder, [BLOCKS, 1, 1], &values.address()) }
        })?)
    }
}
