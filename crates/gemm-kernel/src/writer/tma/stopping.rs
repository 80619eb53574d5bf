//! Stores that stop at a line which only the kernel knows, as those of [ragged rows](crate::ragged) must.
//!
//! TMA leaves out only what lies past a map's extents. So each plane has the lines of just one box, and the planes
//! lie one line apart. A box that starts part of the way down a plane then stops where that does.

use crate::view::View;
use falchion_arch::tma::TensorMapSpec;

/// Of a box.
const MOST_LINES: u64 = 256;

/// Whether such a map can be made for `output`. The `input` is loaded in whole boxes, which must be no other tile's outputs.
pub(super) fn can_stop_at_any_line(output: Option<View>, input: Option<View>) -> bool {
    output.is_some_and(|it| {
        it.address > MOST_LINES * it.byte_strides()[1].max(16)
            && input.is_none_or(|input| input.address != it.address)
    })
}

/// The map whose plane `p` ends before line `p` of the one matrix of `spec`. It starts before that, where nothing is stored.
pub(super) fn stopping(spec: TensorMapSpec) -> TensorMapSpec {
    let ([length, lines, _], [stride, _], height) = (spec.extents, spec.strides, spec.tile[1]);
    TensorMapSpec {
        address: spec.address - u64::from(height) * stride,
        extents: [length, height, lines + 1],
        strides: [stride; 2],
        ..spec
    }
}

/// The coordinates in that map of a box of this `height`, which stops before line `end`.
#[inline(always)]
pub(super) fn stopped([along, line, _]: [u32; 3], height: u32, end: u32) -> [u32; 3] {
    let inside = end.saturating_sub(line).min(height);
    [along, height - inside, line + inside]
}
