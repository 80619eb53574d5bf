//! Copies an operand of 32 bits at the speed of memory, whichever way it lies.

use super::repack::{RepackParams, THREADS};
use core::array::from_fn;
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, grid, thread};
use falchion_numeric::{Float, tf32};

/// The elements of a line whose high halves lie together, before their low ones.
pub(crate) const SPLIT_DEPTH: u32 = 16;
/// What an element is multiplied by as it is split. High parts that round up then cannot overflow, nor can their product
/// where the true one does not.
pub(crate) const SPLIT_SCALE: f32 = 0.5;
/// A block copies so many lines, and so many elements of each.
pub(crate) const SIDE: u32 = 64;

/// As [`Repack`](super::Repack) for 32 bits. A warp takes 8 lines by 16 elements at a time, which are whole sectors
/// either way round.
#[derive(Debug)]
pub struct RepackTiles<const STARTS_EARLY: bool>;

/// The same for `f32`, each of which becomes two tf32 whose sum is within 2⁻²² of half of it.
#[derive(Debug)]
pub struct SplitLines;

impl<const STARTS_EARLY: bool> Kernel for RepackTiles<STARTS_EARLY> {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm75 };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        // SAFETY: each unit of the copy has one thread.
        unsafe {
            copy::<STARTS_EARLY>(&params, 1, |line, unit, values| {
                line.add(unit.into()).write(values)
            })
        }
    }
}

impl Kernel for SplitLines {
    type Params = RepackParams;
    type Shared = ();

    const TARGET: Target = Target::Sm90;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 4;
    const STARTS_EARLY: bool = true;

    #[inline(always)]
    unsafe fn run(params: Param<'_, RepackParams>, _: SharedPtr<()>) {
        const UNITS: u32 = SPLIT_DEPTH / 4;
        // SAFETY: each unit of the source has one thread, and two places of its own in the copy.
        unsafe {
            copy::<true>(&params, 2, |line, unit, values| {
                let (halves, high) =
                    (values.map(split), line.add((unit + unit / UNITS * UNITS).into()));
                high.write(halves.map(|it| it[0]));
                high.add(UNITS.into()).write(halves.map(|it| it[1]));
            });
        }
    }
}

/// The high half and the low one, whose product with another low one is left out.
#[inline(always)]
fn split(value: f32) -> [f32; 2] {
    let scaled = value * SPLIT_SCALE;
    let high = match tf32::round_from(scaled).as_f32() {
        // A zero would make a NaN of an infinity.
        0.0 if value != 0.0 => f32::from_bits(value.to_bits() & 1 << 31 | 1 << 13),
        high => high,
    };
    [high, tf32::round_from(scaled - high).as_f32()]
}

/// Has this thread `store` its units, given each one's line of the copy and its index in the source's. The copy has so many
/// `parts` for each.
///
/// # Safety
/// The source is live.
#[inline(always)]
unsafe fn copy<const STARTS_EARLY: bool>(
    params: &RepackParams,
    parts: u32,
    store: impl Fn(GlobalPtr<[f32; 4]>, u32, [f32; 4]),
) {
    let (lines, units) = (params.lines_per_matrix.get(), params.units_per_line.get() / parts);
    let [down, across] = [lines.div_ceil(SIDE), units.div_ceil(SIDE / 4)].map(|it| it.max(1));
    let (block, me) = (thread::block_idx_x(), thread::thread_idx_x());
    let (matrix, line) = (block / across / down, block / across % down * SIDE + me / 4);
    let own: [u32; 4] = from_fn(|turn| block % across * (SIDE / 4) + 4 * turn as u32 + me % 4);
    let [line_stride, stride] = params.strides;
    let source = params
        .source
        .cast::<f32>()
        .add(params.batch_strides.offset(matrix) + u64::from(line) * line_stride);
    if STARTS_EARLY {
        grid::let_next_start();
        grid::wait_for_previous();
    }
    if line >= lines {
        return;
    }
    // SAFETY: the element is inside the source.
    let read = |at: u32| unsafe { source.add(u64::from(at) * stride).read() };
    let element = |at| if at < params.line_length { read(at) } else { 0.0 };
    let loaded = own.map(|unit| from_fn(|index| element(4 * unit + index as u32)));
    let target = params.target.cast().add(((matrix * lines + line) * units * parts).into());
    for (&unit, &values) in own.iter().zip(&loaded) {
        if unit < units {
            store(target, unit, values);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_are_finite_and_add_up_to_the_scaled_value() {
        for value in [1.0, -core::f32::consts::PI, f32::MAX, 1e-30, -0.0] {
            let [high, low] = split(value).map(f64::from);
            let scaled = f64::from(value) * f64::from(SPLIT_SCALE);
            assert!((high + low - scaled).abs() <= scaled.abs() / 4e6, "{value}");
        }
    }

    #[test]
    fn the_high_half_keeps_an_infinity_a_nan_and_the_sign_of_the_least_value() {
        assert_eq!(split(f32::NEG_INFINITY)[0], f32::NEG_INFINITY);
        assert!(split(f32::NAN)[0].is_nan());
        assert!(split(-1e-45)[0] < 0.0);
    }
}
