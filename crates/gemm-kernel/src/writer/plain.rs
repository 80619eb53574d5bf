//! The short way for a plain output of a kernel's usual type that TMA cannot store.

use super::{EpilogueOf, Output, PATCH_ROWS, Patch, Sum, Value, lane, own_zero, uniform_inputs};
use core::array::from_fn;
use falchion_arch::{Param, Target, warp, warp::WARP_SIZE};
use falchion_epilogue::{Position, Values};
use falchion_numeric::ElementType;

/// The elements that a lane takes in each pass.
const AT_ONCE: usize = 8;

/// Writes a staged `patch` as `element`s, with neighbouring lanes going along its lines: its rows,
/// or its columns if it goes `by_columns`.
///
/// # Safety
/// The whole warp calls it, the patch starts inside the output, and that is plain and has that type.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    patch: Patch<S>,
    element: ElementType,
    by_columns: bool,
) {
    fn lines_first<T>([of_rows, of_columns]: [T; 2], by_columns: bool) -> [T; 2] {
        if by_columns { [of_columns, of_rows] } else { [of_rows, of_columns] }
    }
    let (origin, tensor) = (patch.origin, output.outputs.as_ref()[0]);
    let [lines, length] = lines_first([PATCH_ROWS, patch.columns], by_columns);
    let left = [output.rows - origin.row, output.columns - origin.column];
    let [lines_left, length_left] = lines_first(left, by_columns);
    let strides = [tensor.strides[1], tensor.strides[2]].map(|it| it + u64::from(own_zero()));
    let [line_stride, stride] = lines_first(strides, by_columns);

    let (lane, across) = (lane(), length.min(WARP_SIZE));
    let (per_line, lines_apart) = (length / across, WARP_SIZE / across);
    let per_pass = AT_ONCE as u32 / per_line * lines_apart;
    let offsets: [_; AT_ONCE] =
        from_fn(|index| (index as u32 / per_line * lines_apart, index as u32 % per_line * across));
    let (mut line, place) = (lane / across, lane % across);
    let [down, along] = lines_first([line, place], by_columns);
    let mut first =
        tensor.pointer(Position::new(origin.batch, origin.row + down, origin.column + along));
    // SAFETY: the caller's promise.
    let apply = output.epilogue.plain(unsafe { uniform_inputs(output, origin) });
    for _ in 0..warp::uniform(lines.min(lines_left).div_ceil(per_pass)) {
        let values = offsets.map(|(down, along)| {
            let [row, column] = lines_first([line + down, place + along], by_columns);
            // SAFETY: the whole patch is staged.
            let sum = unsafe { patch.staging.at(row, column).read() };
            [apply(E::Sums::from_fn(|_| sum)).get(0)]
        });
        let at = offsets.map(|(down, along)| {
            let is_inside = line + down < lines_left && place + along < length_left;
            is_inside
                .then_some(first.add(u64::from(down) * line_stride + u64::from(along) * stride))
        });
        // SAFETY: each element inside is one lane's. The host favours integers only if they are exact.
        unsafe { S::Value::store(element, at, values, element.is_integer(), Target::Sm90a) };
        (line, first) = (line + per_pass, first.add(u64::from(per_pass) * line_stride));
    }
}
