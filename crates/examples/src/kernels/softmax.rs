//! A whole kernel: the softmax of each row, in place, with a warp to a row.

use core::f32::consts::LOG2_E;
use falchion::fuse::math::fast::exp2;
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, entry, thread, warp};
use falchion_array::Array;

/// What a lane keeps in registers, which limits the length of a row.
const EACH: usize = 8;
pub(crate) const MOST_COLUMNS: u32 = EACH as u32 * warp::WARP_SIZE;

/// A dense matrix with at most [`MOST_COLUMNS`], and a row for each block.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Rows {
    pub(crate) first: GlobalPtr<f32>,
    pub(crate) columns: u32,
}

pub(crate) struct Softmax;

impl Kernel for Softmax {
    type Params = Rows;
    type Shared = ();
    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = warp::WARP_SIZE;

    unsafe fn run(rows: Param<'_, Rows>, _: SharedPtr<()>) {
        let row = rows.first.add(u64::from(thread::block_idx_x()) * u64::from(rows.columns));
        let places = Array::<_, EACH>::from_fn(|index| {
            let column = index as u32 * warp::WARP_SIZE + warp::lane_id();
            (column < rows.columns).then_some(row.add(column.into()))
        });
        // SAFETY: each place is inside the matrix.
        let scores = places.map(|it| it.map_or(f32::NEG_INFINITY, |it| unsafe { it.read() }));
        let largest = reduce(scores, f32::max);
        let weights = ((scores - largest) * LOG2_E).map(exp2);
        let shares = weights / reduce(weights, |one, other| one + other);
        for (place, &share) in places.iter().zip(shares.iter()) {
            if let Some(place) = place {
                // SAFETY: the place is inside the matrix, and is this lane's alone.
                unsafe { place.write(share) };
            }
        }
    }
}

/// Combines the `values` of all lanes, and gives each the result.
fn reduce(values: Array<f32, EACH>, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let own = values.iter().copied().reduce(&combine).unwrap_or_default();
    (0..warp::WARP_SIZE.ilog2()).fold(own, |value, round| {
        combine(value, f32::from_bits(warp::exchange(value.to_bits(), 1 << round)))
    })
}

entry! { pub(crate) softmax: Softmax; }
