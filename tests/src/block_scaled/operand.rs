//! Random block-scaled matrices of small integers, whose scales are powers of two. Their sums are exact.

use crate::{harness::Outcome, mirrored::Mirrored};
use falchion::{BlockScaledRef, Device, Layout, Matrix, ScaleBlock, Shape, e4m3};
use falchion_epilogue::Position;
use fastrand::Rng;

/// Its rows run along k.
pub(super) struct Scaled {
    codes: Mirrored<e4m3>,
    scales: (Vec<f32>, Matrix<f32>, Layout),
    block: ScaleBlock,
}

impl Scaled {
    /// Its scales are row-major if the `seed` is even, and its codes unless that is a multiple of 5.
    pub(super) fn new(
        device: &Device,
        shape: impl Into<Shape>,
        block: ScaleBlock,
        seed: u64,
    ) -> Outcome<Self> {
        let (shape, random) = (shape.into(), &mut Rng::with_seed(seed));
        let order = |by_rows| if by_rows { Layout::row_major } else { Layout::column_major };
        let layout = order(seed.is_multiple_of(2))(block.scales(shape));
        let host = Vec::from_iter(
            (0..layout.span().ok_or("too large")?).map(|_| 2f32.powi(random.i32(-1..2))),
        );
        let scales = device.upload(&host, (1, host.len()))?;
        let codes = Mirrored::new(device, order(!seed.is_multiple_of(5))(shape), seed)?;
        Ok(Self { codes, scales: (host, scales, layout), block })
    }

    pub(super) fn view(&self) -> Outcome<BlockScaledRef<'_>> {
        Ok(BlockScaledRef::new(self.codes.view()?, self.scales.1.view_as(0, self.scales.2)?))
    }

    fn row(&self, matrix: u32, row: u32) -> Vec<f32> {
        let ((scales, _, layout), shape) = (&self.scales, self.codes.2.shape());
        let line = row as usize / if self.block == ScaleBlock::Square { 128 } else { 1 };
        let scale = |k: usize| scales[layout.offset(matrix as usize % shape.batch, line, k / 128)];
        (0..shape.columns)
            .map(|k| self.codes.get(Position::new(matrix, row, k as u32)) * scale(k))
            .collect()
    }

    /// Gives each sum of its product with the transpose of `other`.
    pub(super) fn by(&self, other: &Self) -> impl Fn(Position) -> f32 + use<> {
        let [a, b] = [self, other].map(|it| {
            let Shape { batch, rows, .. } = it.codes.2.shape();
            Vec::from_iter(
                (0..batch as u32)
                    .map(|matrix| Vec::from_iter((0..rows as u32).map(|row| it.row(matrix, row)))),
            )
        });
        move |at| {
            let [a, b] = [(&a, at.row), (&b, at.column)]
                .map(|(all, row)| &all[at.batch as usize % all.len()][row as usize]);
            a.iter().zip(b).map(|(a, b)| a * b).sum()
        }
    }
}
