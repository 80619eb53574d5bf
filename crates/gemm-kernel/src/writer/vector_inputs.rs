//! Inputs with one value for each row or column, brought to where wgmma leaves the sums.

use super::{EpilogueOf, Output, Sum, moved, tensor::Runs};
use core::array::from_fn;
use falchion_arch::{warp, wgmma::accumulator_position};
use falchion_epilogue::{Epilogue, Position, Values};

/// Whether `E` names inputs that may be vectors.
pub(crate) const fn has_vector_inputs<E: Epilogue>() -> bool {
    !E::ROW_INPUTS.is_empty() || !E::COLUMN_INPUTS.is_empty()
}

/// What an input may vary with, in the kernel's orientation, and still go this way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Varies {
    Nowhere,
    WithRow,
    WithColumn,
}

impl Varies {
    #[inline(always)]
    pub(crate) fn of<E: Epilogue>(input: usize, is_transposed: bool) -> Self {
        let is_in = |inputs: &[usize]| inputs.contains(&input);
        match (is_in(E::ROW_INPUTS), is_in(E::COLUMN_INPUTS)) {
            (false, false) => Self::Nowhere,
            (is_for_rows, _) if is_for_rows != is_transposed => Self::WithRow,
            _ => Self::WithColumn,
        }
    }
}

/// What a lane holds of each input for one patch: the values for its own two rows, or for the two
/// columns from twice its index on, or the one value twice.
pub(super) type Pairs<S, E> = <<E as Epilogue>::Inputs as Values>::Each<[<S as Sum>::Value; 2]>;

/// The pairs for the patch at `origin`. What is not a vector is kept from an `earlier` patch.
///
/// # Safety
/// The first patch starts inside the output, and each input varies only as it [may](Varies).
#[inline(always)]
pub(super) unsafe fn load<S: Sum, E: EpilogueOf<S>>(
    output: &Output<E>,
    origin: Position,
    earlier: Option<Pairs<S, E>>,
) -> Pairs<S, E> {
    let (lane, is_exact) = (warp::lane_id(), output.epilogue.is_exact());
    // The stride along its other axis is zero, so the same positions serve a vector of either kind.
    let (first, offsets) =
        (moved(origin, accumulator_position(lane, 0).0, 2 * lane), [(0, 0), (8, 1)]);
    E::Inputs::each(|index| {
        let (input, varies) =
            (&output.inputs.as_ref()[index], Varies::of::<E>(index, output.is_transposed));
        let is_inside = offsets.map(|(down, across)| match varies {
            Varies::WithRow => first.row + down < output.rows,
            _ => first.column + across < output.columns,
        });
        // SAFETY: the caller's promise.
        unsafe {
            match (varies, earlier) {
                (Varies::Nowhere, Some(earlier)) => earlier.as_ref()[index],
                (Varies::Nowhere, None) => [input.get(origin, is_exact); 2],
                _ => input.load(&Runs { first, offsets, is_inside }, is_exact).map(|[value]| value),
            }
        }
    })
}

/// The inputs for each of the four accumulator registers of this `group` of 8 columns in a patch.
/// The whole warp calls it.
#[inline(always)]
pub(super) fn spread<S: Sum, E: EpilogueOf<S>>(
    pairs: &Pairs<S, E>,
    group: u32,
    is_transposed: bool,
) -> [E::Inputs; 4] {
    let holder = 4 * group + warp::lane_id() % 4;
    let spread = E::Inputs::each(|index| {
        let [first, second] = pairs.as_ref()[index];
        match Varies::of::<E>(index, is_transposed) {
            Varies::Nowhere => [first; 4],
            Varies::WithRow => [first, first, second, second],
            Varies::WithColumn => {
                let fetch = |value| bytemuck::cast(warp::shuffle(bytemuck::cast(value), holder));
                let (first, second) = (fetch(first), fetch(second));
                [first, second, first, second]
            }
        }
    });
    from_fn(|register| E::Inputs::from_fn(|index| spread.as_ref()[index][register]))
}
