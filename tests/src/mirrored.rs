//! Matrices of small integers with a copy on the host, for epilogues that the oracle does not know.

use crate::harness::Outcome;
use falchion::{Device, Element, Float, Gemm, Layout, Matrix, MatrixMut, MatrixRef, Shape, bf16};
use falchion_epilogue::Position;
use falchion_reference::small_integers;

pub(crate) const BATCH: usize = 2;
pub(crate) const M: usize = 152;
const K: usize = 72;
pub(crate) const SPLITS: [u32; 2] = [1, 2];

/// A random matrix on the host and on the device.
pub(crate) struct Mirrored<T>(pub(crate) Vec<T>, pub(crate) Matrix<T>, pub(crate) Layout);

impl<T: Float + Element> Mirrored<T> {
    pub(crate) fn new(device: &Device, layout: Layout, seed: u64) -> Outcome<Self> {
        let host = small_integers(layout.span().ok_or("too large")?, seed);
        let matrix = device.upload(&host, (1, host.len()))?;
        Ok(Self(host, matrix, layout))
    }

    pub(crate) fn view(&self) -> Outcome<MatrixRef<'_, T>> {
        Ok(self.1.view_as(0, self.2)?)
    }

    pub(crate) fn view_mut(&mut self) -> Outcome<MatrixMut<'_, T>> {
        Ok(self.1.view_mut_as(0, self.2)?)
    }

    /// An axis of one is repeated.
    pub(crate) fn get(&self, at: Position) -> f32 {
        let Shape { batch, rows, columns } = self.2.shape();
        let (row, column) = (at.row as usize % rows, at.column as usize % columns);
        self.0[self.2.offset(at.batch as usize % batch, row, column)].as_f32()
    }

    /// Each element on the device must be the nearest to what is `expected`.
    pub(crate) fn check(self, expected: impl Fn(Position) -> f32) -> Outcome {
        self.check_within(|at| (expected(at), 0.0))
    }

    /// The same, where each value comes with the most that it may be missed by.
    pub(crate) fn check_within(mut self, expected: impl Fn(Position) -> (f32, f32)) -> Outcome {
        self.0 = self.1.download()?;
        let [batch, rows, columns] = {
            let shape = self.2.shape();
            [shape.batch, shape.rows, shape.columns].map(|extent| extent as u32)
        };
        for index in 0..batch * rows * columns {
            let at = Position::new(index / columns / rows, index / columns % rows, index % columns);
            let (found, (value, error)) = (self.get(at), expected(at));
            let [least, most] = [value - error, value + error].map(|it| T::round_from(it).as_f32());
            assert!((least..=most).contains(&found), "{found} for {value} at {at:?} of {}", self.2);
        }
        Ok(())
    }
}

pub(crate) struct Operands(pub(crate) Mirrored<bf16>, pub(crate) Mirrored<bf16>);

impl Operands {
    pub(crate) fn new(device: &Device, n: usize) -> Outcome<Self> {
        let a = Mirrored::new(device, Layout::row_major((BATCH, M, K)), 1)?;
        Ok(Self(a, Mirrored::new(device, Layout::column_major((BATCH, K, n)), 2)?))
    }

    pub(crate) fn gemm(&self) -> Outcome<Gemm<'_>> {
        Ok(Gemm::new(self.0.view()?, self.1.view()?).split_k(1))
    }

    pub(crate) fn sums<const N: usize>(&self, at: Position) -> [f32; N] {
        std::array::from_fn(|which| {
            let column = N as u32 * at.column + which as u32;
            let get =
                |of: &Mirrored<bf16>, row, column| of.get(Position::new(at.batch, row, column));
            (0..K as u32).map(|k| get(&self.0, at.row, k) * get(&self.1, k, column)).sum()
        })
    }
}
