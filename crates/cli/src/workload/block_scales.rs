//! The scales of block-scaled operands, laid out as cuBLASLt needs them too.

use super::Problem;
use anyhow::Result;
use falchion::{AnyMatrixRef, BlockScaledRef, Device, Layout, Matrix, Strides};
use fastrand::Rng;
use itertools::{Itertools, iproduct};

const BLOCK: usize = 128;

/// What A's scales gain along k, B's lose. So the product is that of the codes, by a factor for each row and column.
pub(crate) struct BlockScales {
    /// Those factors.
    pub(super) factors: [Vec<f32>; 2],
    scales: [(Matrix<f32>, Layout); 2],
}

impl BlockScales {
    pub(crate) fn new(device: &Device, &Problem { m, n, k, .. }: &Problem) -> Result<Self> {
        let (random, steps) = (&mut Rng::with_seed(1), k.div_ceil(BLOCK));
        let [rows, squares] =
            [m, n.div_ceil(BLOCK)].map(|it| (0..it).map(|_| 0.5 + random.f32()).collect_vec());
        let along_k =
            (0..steps.next_multiple_of(4)).map(|_| 2f32.powi(random.i32(-3..4))).collect_vec();
        let of_a = iproduct!(&along_k, &rows).map(|(power, row)| row * power).collect_vec();
        let of_b =
            iproduct!(&squares, &along_k).map(|(square, power)| square / power).collect_vec();
        let scales = |values: &[f32], shape: (usize, usize), column| -> Result<_> {
            let layout = Layout::strided(shape, Strides { batch: 0, row: 1, column });
            Ok((device.upload(values, (1, values.len()))?, layout))
        };
        let scales =
            [scales(&of_a, (m, steps), m)?, scales(&of_b, (steps, squares.len()), along_k.len())?];
        Ok(Self { factors: [rows, (0..n).map(|it| squares[it / BLOCK]).collect()], scales })
    }

    /// The `codes` of A or of B, which has this `index`, with their scales.
    pub(crate) fn attach<'a>(
        &'a self,
        index: usize,
        codes: AnyMatrixRef<'a>,
    ) -> Result<BlockScaledRef<'a>> {
        let (scales, layout) = &self.scales[index];
        Ok(BlockScaledRef::new(codes.downcast()?, scales.view_as(0, *layout)?))
    }

    pub(super) fn addresses(&self) -> [u64; 2] {
        self.scales.each_ref().map(|it| it.0.view().address())
    }
}
