//! A or B on a device: dense, packed or compressed.

use super::{
    Case, Failure, Side,
    guarded::{Guarded, Mirrored, Padding},
};
use crate::HostMatrix;
use falchion_array::Shape;
use falchion_gemm_device::{Multiplicand, SparseMatrix};
use falchion_numeric::ElementType;
use falchion_runtime::{AnyElement, Device, DeviceError};
use fastrand::Rng;

#[derive(Debug)]
pub(super) struct StagedOperand {
    side: Side,
    dense: Mirrored,
    is_conjugated: bool,
    /// Its rows run along k.
    compressed: Option<SparseMatrix<AnyElement>>,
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
            return Ok(Self {
                side,
                dense: host.upload(device)?,
                is_conjugated: case.conjugates[side as usize],
                compressed: None,
            });
        }

        let (lines, groups) = (if side == Side::A { m } else { n }, k.div_ceil(4));
        let patterns = (0..host.shape().batch * lines * groups).map(|_| fill.pattern(random));
        let patterns: Vec<_> = patterns.collect();
        host.fill(|at @ [batch, row, column], part| {
            let (line, k) = if side == Side::A { (row, column) } else { (column, row) };
            let pattern = patterns[(batch * lines + line) * groups + k / 4];
            if pattern >> (k % 4) & 1 == 1 { source(at, part) } else { 0 }
        });
        let dense = host.upload(device)?;
        let view = dense.view()?;
        let compressed = SparseMatrix::compress_any(if side == Side::A { view } else { view.t() })?;
        Ok(Self { side, dense, is_conjugated: false, compressed: Some(compressed) })
    }

    pub(super) fn operand(&self) -> HostMatrix<'_> {
        HostMatrix { is_conjugated: self.is_conjugated, ..self.dense.host.operand() }
    }

    pub(super) fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        let (is_a, host) = (self.side == Side::A, &self.dense.host);
        if let Some(lines) = &self.compressed {
            return Ok(if is_a { lines.view() } else { lines.t() }.into());
        }
        let (element, shape) = (host.format().element, host.shape());
        if element.bits() >= 8 {
            let view = self.dense.view()?;
            return Ok(if self.is_conjugated { view.conj().into() } else { view.into() });
        }
        let k = if is_a { shape.columns } else { shape.rows };
        let lines = self.dense.view()?.packed_as(element, k)?;
        Ok(if is_a { lines } else { lines.t() }.into())
    }
}
