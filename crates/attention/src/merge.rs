//! The kernel that finishes rows whose keys were split, or whose place in O is not vectors.

use crate::{output::Output, softmax::Normaliser};
use core::array::from_fn;
use falchion_arch::{
    Kernel, Param, SharedPtr, Target, grid, thread,
    warp::{self, WARP_SIZE},
};
use falchion_numeric::{ElementType, Float, bf16, half_t, math::fma};
use falchion_tile::{Divisor, shuffle_xor};

pub(crate) const WARPS: u32 = 4;
/// Of a warp. Its lanes have four each, and so make this many teams that take turns at the splits.
pub(crate) const COLUMNS: u32 = 32;
const TEAMS: u32 = 4;
/// The splits that a lane loads at once.
const IN_FLIGHT: usize = 8;

/// Each warp adds up the splits of some columns of one row, in a fixed order.
#[derive(Debug)]
pub struct Merge<const STARTS_EARLY: bool>;

/// The parameters of [`Merge`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct MergeParams {
    pub(crate) output: Output,
    pub(crate) element: ElementType,
    pub(crate) warps: u32,
    /// The warps of a row, the rows of a head, and the heads of a matrix.
    pub(crate) extents: [Divisor; 3],
}

/// Four columns of a row.
#[derive(Clone, Copy)]
struct Partial(Normaliser, [f32; 4]);

impl Partial {
    const EMPTY: Self = Self(Normaliser::EMPTY, [0.0; 4]);

    #[inline(always)]
    fn merged(mut self, other: Self, slope: f32) -> Self {
        let [ours, theirs] = self.0.merge(other.0, slope);
        Self(self.0, from_fn(|it| fma(other.1[it], theirs, self.1[it] * ours)))
    }
}

impl<const STARTS_EARLY: bool> Kernel for Merge<STARTS_EARLY> {
    type Params = MergeParams;
    type Shared = ();

    const TARGET: Target = if STARTS_EARLY { Target::Sm90 } else { Target::Sm80 };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const STARTS_EARLY: bool = STARTS_EARLY;

    #[inline(always)]
    unsafe fn run(params: Param<'_, MergeParams>, _: SharedPtr<()>) {
        let MergeParams { output, element, warps, extents: [per_row, rows, heads] } = params.get();
        let (index, lane) = (thread::block_idx_x() * WARPS + warp::index(), warp::lane_id());
        let ((row, part), per_team) = (per_row.divide(index), WARP_SIZE / TEAMS);
        let (column, splits) = (part * COLUMNS + lane % per_team * 4, output.extents[2]);
        if STARTS_EARLY {
            grid::let_next_start();
            grid::wait_for_previous();
        }
        if index >= *warps {
            return;
        }

        let load = |split: u32| match split < splits && column < output.width {
            // SAFETY: every split of every row is written.
            true => unsafe {
                let index = u64::from(row * splits + split);
                let sums =
                    output.partial_sums.add(index * u64::from(output.width) + u64::from(column));
                Partial(output.normalisers.add(index).read(), sums.cast().read())
            },
            false => Partial::EMPTY,
        };
        let mut all = Partial::EMPTY;
        for first in (0..splits).step_by(IN_FLIGHT * TEAMS as usize) {
            let loaded: [_; IN_FLIGHT] =
                from_fn(|it| load(first + it as u32 * TEAMS + lane / per_team));
            all = loaded.iter().fold(all, |all, &next| all.merged(next, output.slope));
        }
        for level in 0..TEAMS.ilog2() {
            let mask = per_team << level;
            let theirs = Partial(shuffle_xor(all.0, mask), all.1.map(|it| shuffle_xor(it, mask)));
            all = all.merged(theirs, output.slope);
        }

        if lane < per_team && column < output.width {
            let (rest, row) = rows.divide(row);
            let (matrix, head) = heads.divide(rest);
            // SAFETY: each element of O, and each row's first column, has one lane.
            unsafe {
                for (column, &sum) in (u64::from(column)..).zip(&all.1) {
                    let to =
                        output.o.row::<u8>([matrix, head, row]).add(column * output.o.strides[3]);
                    let result = all.0.divider()(sum);
                    match element {
                        ElementType::F16 => to.cast().write(half_t::round_from(result)),
                        _ => to.cast().write(bf16::round_from(result)),
                    }
                }
                if column == 0 {
                    output.write_log_sum_exp([matrix, head, row], all.0);
                }
            }
        }
    }
}
