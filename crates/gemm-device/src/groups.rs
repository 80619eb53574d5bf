//! Grouped GEMM: its checks, and the tiling of ragged rows.

use crate::{
    argument::Argument,
    error::{Error, Operand, Result},
    request::Request,
};
use falchion_arch::Entry;
use falchion_array::Shape;
use falchion_epilogue::Epilogue;
use falchion_gemm_kernel::{
    Description, OpClass, Tiling,
    host::{Groups, MAX_TILES, Problem},
    ragged::{BOX_ROWS, ListParams, Ragged},
};
use falchion_numeric::ElementType;

/// The fewest rows that a kernel's tile has.
const LEAST_TILE_ROWS: usize = 16;

/// Checks any groups of `request` against its operands and its first output `d`.
pub(crate) fn admit(request: &Request, d: Argument) -> Result<Option<Groups>> {
    let Some((axis, ends)) = request.groups else { return Ok(None) };
    let (found, operand) = (ends.view.layout.shape(), Operand::Ends);
    if ends.view.element != ElementType::S32 {
        let (found, needed) = (ends.view.element, &[ElementType::S32]);
        return Err(Error::WrongType { operand, found, needed });
    }
    if ends.device() != d.device() {
        return Err(Error::WrongDevice { operand });
    }
    if found.batch != 1 || found.rows.min(found.columns) != 1 {
        return Err(Error::WrongEnds { found });
    }
    let ends = if found.rows == 1 { ends.view } else { ends.view.transposed() };
    let groups = ends.layout.shape().columns;
    let (a, b, d) = (request.a.shape(), request.b.shape(), d.view.layout.shape());
    let [of_b, of_d] = match axis {
        Ragged::Rows => [if b.batch == 1 { 1 } else { groups }, 1],
        Ragged::K => [1, groups],
    };
    for (operand, found, needed) in
        [(Operand::A, a, 1), (Operand::B, b, of_b), (Operand::D, d, of_d)]
    {
        if found.batch != needed {
            return Err(Error::WrongGroups { operand, found, axis, groups, needed });
        }
    }
    let listed = a.rows / BOX_ROWS as usize + groups;
    if axis == Ragged::Rows
        && listed.saturating_mul(b.columns.div_ceil(LEAST_TILE_ROWS)) as u64 >= MAX_TILES
    {
        return Err(Error::TooManyTiles { found: Shape { batch: groups, ..d }, limit: MAX_TILES });
    }
    Ok(Some(Groups { axis, ends, index: request.gather_index.map(|it| it.view) }))
}

/// For a problem whose groups are [evened](Problem::evened). A group that is larger than the mean should seldom need
/// a second tile, but narrower ones leave room for more stages.
pub(crate) fn tiling<E: Epilogue>(evened: &Problem<E>) -> Tiling {
    let mean = evened.shape.rows.min(1 << 16) as u32;
    Tiling::new(2 * mean + BOX_ROWS / 2, [if mean >= 128 { 2 } else { 1 }, 1])
}

/// What makes the list for `kernel`, if that has groups.
pub(crate) fn lister(kernel: &Description) -> Option<&'static Entry<ListParams>> {
    Some(match (kernel.ragged?, kernel.op_class) {
        (Ragged::Rows, OpClass::Wgmma) => &falchion_kernels::list_tiles_sm90,
        (Ragged::Rows, _) => &falchion_kernels::list_tiles,
        (Ragged::K, OpClass::Wgmma) => &falchion_kernels::list_groups_sm90,
        (Ragged::K, _) => &falchion_kernels::list_groups,
    })
}
