//! A or B on a device: dense, packed or compressed.

use super::{
    Case, Failure, Side,
    guarded::{Guarded, Mirrored, Padding},
};
use crate::{Operand, format::with_element};
use falchion_array::Shape;
use falchion_gemm_device::{Multiplicand, SparseElement, SparseMatrix};
use falchion_numeric::{ElementType, SubByte, bf16, bin1, e4m3, e5m2, half_t, s4, u4};
use falchion_runtime::{Device, DeviceError};
use fastrand::Rng;
use std::fmt::Debug;

#[derive(Debug)]
pub(super) struct StagedOperand {
    side: Side,
    dense: Mirrored,
    compressed: Option<Box<dyn Compressed>>,
}

/// A sparse matrix of any type, whose rows run along k.
trait Compressed: Debug {
    fn multiplicand(&self, side: Side) -> Multiplicand<'_>;
}

impl<T: SparseElement> Compressed for SparseMatrix<T> {
    fn multiplicand(&self, side: Side) -> Multiplicand<'_> {
        if side == Side::A { self.into() } else { self.t().into() }
    }
}

impl StagedOperand {
    pub(super) fn new(
        device: &Device,
        case: &Case,
        side: Side,
        element: ElementType,
        random: &mut Rng,
    ) -> Result<Self, Failure> {
        let ([m, n, k], batch) = (case.extents, case.batch);
        let shape = Shape::from(if side == Side::A { (batch, m, k) } else { (batch, k, n) });
        let (fill, placement) = (case.fills[side as usize], case.placements[side as usize]);
        let mut host = if element.bits() < 8 {
            Guarded::packed(element, shape, placement, side, random)
        } else {
            Guarded::new(element, shape, placement, Padding::Poison)
        };
        let mut source = fill.source(host.format(), random.fork());
        if case.sparse != Some(side) {
            host.fill(source);
            return Ok(Self { side, dense: host.upload(device)?, compressed: None });
        }

        let (lines, groups) = (if side == Side::A { m } else { n }, k.div_ceil(4));
        let patterns = (0..host.shape().batch * lines * groups).map(|_| fill.pattern(random));
        let patterns: Vec<_> = patterns.collect();
        host.fill(|at @ [batch, row, column]| {
            let (line, k) = if side == Side::A { (row, column) } else { (column, row) };
            let pattern = patterns[(batch * lines + line) * groups + k / 4];
            if pattern >> (k % 4) & 1 == 1 { source(at) } else { 0 }
        });
        let dense = host.upload(device)?;
        let compressed: Box<dyn Compressed> = with_element!(element, T => {
            let view = dense.view::<T>()?;
            Box::new(SparseMatrix::compress(if side == Side::A { view } else { view.t() })?)
        }; F16: half_t, Bf16: bf16, S8: i8, U8: u8, E4m3: e4m3, E5m2: e5m2);
        Ok(Self { side, dense, compressed: Some(compressed) })
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        self.dense.host.operand()
    }

    pub(super) fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        if let Some(compressed) = &self.compressed {
            return Ok(compressed.multiplicand(self.side));
        }
        match self.dense.host.format().element {
            ElementType::S4 => self.packed::<s4>(),
            ElementType::U4 => self.packed::<u4>(),
            ElementType::B1 => self.packed::<bin1>(),
            element => with_element!(element, T => Ok(self.dense.view::<T>()?.into())),
        }
    }

    fn packed<T: SubByte>(&self) -> Result<Multiplicand<'_>, DeviceError> {
        let shape = self.dense.host.shape();
        let k = if self.side == Side::A { shape.columns } else { shape.rows };
        let lines = if self.dense.host.word == ElementType::U8 {
            self.dense.view::<u8>()?.packed::<T>(k)?
        } else {
            self.dense.view::<u32>()?.packed::<T>(k)?
        };
        Ok(if self.side == Side::A { lines } else { lines.t() }.into())
    }
}
