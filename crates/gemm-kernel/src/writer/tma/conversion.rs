//! Between an epilogue's values in registers, and elements of any type in a staging buffer.

use crate::value::{Value, as_byte, as_fp8, as_int};
use bytemuck::cast;
use core::array::from_fn;
use falchion_arch::Target;
use falchion_epilogue::{Epilogue, IntOrFloat, Sums};
use falchion_numeric::{
    ElementType::{self, Bf16, E4m3, E5m2, F16, S8, S32, U8},
    Float16, bf16, half_t,
};
use falchion_tile::{RegisterTile, StagingTile};

const LEN: usize = RegisterTile::LEN;

/// The row and column of a `lane`'s output of this `index`. With two sums to each, a register tile
/// of outputs comes from two of sums.
#[inline(always)]
pub(super) fn output_position<E: Epilogue>(lane: u32, index: usize) -> (u32, u32) {
    let (row, column) = RegisterTile::position(lane, index * E::Sums::COLUMNS);
    (row, column / E::Sums::COLUMNS as u32)
}

/// The `element`s at `place`, which have 16 or 32 bits, for an epilogue that `is_exact` or not. They
/// may be loaded already, as `pairs`.
///
/// # Safety
/// They have landed, and are not yet written over.
#[inline(always)]
pub(super) unsafe fn load_input<V: Value>(
    place: StagingTile,
    pairs: Option<[u32; LEN / 2]>,
    element: ElementType,
    is_exact: bool,
) -> [V; LEN] {
    // SAFETY: the place is this warp's, and each load has the element's size.
    let values: [IntOrFloat; LEN] = unsafe {
        match element {
            F16 | Bf16 => {
                let pairs = pairs.unwrap_or_else(|| place.load_pairs());
                cast(if element == F16 {
                    pairs.map(half_t::widen_pair)
                } else {
                    pairs.map(bf16::widen_pair)
                })
            }
            _ => place.load().0,
        }
    };
    let is_rounded = V::HAS_INTEGERS && element == S32 && !is_exact;
    cast(if is_rounded { values.map(|it| (it.int() as f32).into()) } else { values })
}

/// Rounds `values` to `element`s, and stores them at `place`.
///
/// # Safety
/// The whole warp calls it, and the place is its alone.
#[inline(always)]
pub(super) unsafe fn store_output<E: Epilogue, V: Value>(
    place: StagingTile,
    values: [V; LEN],
    element: ElementType,
    is_exact: bool,
) {
    let values: [IntOrFloat; LEN] = cast(values);
    let rounded = |round: fn(f32, f32) -> u32| -> [u32; LEN / 2] {
        from_fn(|pair| round(values[2 * pair].float(), values[2 * pair + 1].float()))
    };
    // SAFETY: the place is this warp's, and each store has the element's size.
    unsafe {
        if let F16 | Bf16 = element {
            let pairs = if element == F16 {
                rounded(half_t::round_pair)
            } else {
                rounded(bf16::round_pair)
            };
            return match E::Sums::COLUMNS {
                1 => place.store_pairs(pairs),
                _ => store::<E, u16>(place, cast(pairs)),
            };
        }
        let is_rounded = V::HAS_INTEGERS && !is_exact && matches!(element, S32 | S8 | U8);
        let values = if is_rounded { values.map(|it| as_int(it).into()) } else { values };
        if const { V::HAS_INTEGERS } && matches!(element, S8 | U8) {
            store::<E, _>(place, values.map(|it| as_byte(it, element)));
        } else if const { E::STORES_FP8 } && matches!(element, E4m3 | E5m2) {
            store::<E, _>(place, values.map(|it| as_fp8(it, element, Target::Sm90a)));
        } else {
            store::<E, _>(place, values);
        }
    }
}

/// # Safety
/// As for [`StagingTile`].
#[inline(always)]
unsafe fn store<E: Epilogue, T: bytemuck::Pod>(place: StagingTile, values: [T; LEN]) {
    // SAFETY: either way, the lanes' positions cover the place once.
    unsafe {
        match E::Sums::COLUMNS {
            1 => place.store(RegisterTile(values)),
            _ => place.scatter(values, output_position::<E>),
        }
    }
}
