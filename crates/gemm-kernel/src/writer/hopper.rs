//! The writer for wgmma's accumulators: by TMA where the launch allows it, and staged otherwise.

use super::{FloatEpilogue, PATCH_COLUMNS, PATCH_ROWS, Path, Staging, staged};
use crate::Params;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Param, SharedPtr, field, matrix, tma, warp, wgmma::accumulator_position};
use falchion_array::Swizzle;
use falchion_epilogue::{Position, Values};
use falchion_numeric::Float16;

/// A lane's part of a patch.
type Patch = [f32; (PATCH_ROWS * PATCH_COLUMNS / warp::WARP_SIZE) as usize];

/// A patch of 16-bit outputs fills half of the staging, so TMA reads one while the next is written.
const HALF_BYTES: u32 = size_of::<Staging>() as u32 / 2;

/// Writes strips of 16 rows for one warp.
pub(crate) struct HopperWriter<'a, T, E: FloatEpilogue> {
    params: Param<'a, Params<E>>,
    staging: SharedPtr<Staging>,
    /// The offset of the half of the staging to use next.
    half: u32,
    operand: PhantomData<T>,
}

impl<'a, T: Float16, E: FloatEpilogue> HopperWriter<'a, T, E> {
    /// # Safety
    /// `staging` is this warp's alone and aligned to 1024 bytes, and `params` describe live memory.
    /// The whole warp makes each call, writes only strips of its own, and calls `finish` last.
    #[inline(always)]
    pub(crate) unsafe fn new(params: Param<'a, Params<E>>, staging: SharedPtr<Staging>) -> Self {
        if params.output.path == Path::Tma && warp::elect() {
            tma::prefetch_map(field!(params, Params<E>, d_map));
        }
        Self { params, staging, half: 0, operand: PhantomData }
    }

    /// Writes the strip at `origin`, of which this lane holds `sums`.
    #[inline(always)]
    pub(crate) fn write(&mut self, origin: Position, sums: &[f32]) {
        let output = &self.params.get().output;
        if origin.row >= output.rows {
            return;
        }
        let patches: &[Patch] = sums.as_chunks().0;
        let origin_of =
            |patch: u32| Position { column: origin.column + patch * PATCH_COLUMNS, ..origin };
        if const { E::Sums::LEN == 1 && E::Outputs::LEN == 1 } && output.path == Path::Tma {
            for (index, patch) in patches.iter().enumerate() {
                self.store_by_tma(origin_of(index as u32), patch);
            }
            return;
        }
        let columns_left = output.columns * E::Sums::LEN as u32 - origin.column;
        // This loop stays rolled, so the general writer's code is there once. Registers cannot be
        // indexed at run time, so a branch picks the patch.
        for index in 0..columns_left.div_ceil(PATCH_COLUMNS).min(patches.len() as u32) {
            warp::sync();
            seq_macro::seq!(PATCH in 0..4 {
                if index == PATCH {
                    self.stage(&patches[PATCH % patches.len()]);
                }
            });
            warp::sync();
            // SAFETY: the patch is staged, and starts inside the output.
            unsafe { staged::write(output, self.staging, origin_of(index)) };
        }
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    #[inline(always)]
    pub(crate) fn finish(self) {
        tma::wait_for_store_reads::<0>();
    }

    #[inline(always)]
    fn stage(&self, patch: &Patch) {
        for (pair, sums) in patch.as_chunks::<2>().0.iter().enumerate() {
            let (row, column) = accumulator_position(warp::lane_id(), 2 * pair as u32);
            // SAFETY: each lane has its own slots, and the last patch was read before a barrier.
            unsafe { staged::slot(self.staging, row, column).write(*sums) };
        }
    }

    #[inline(always)]
    fn store_by_tma(&mut self, origin: Position, patch: &Patch) {
        let lane = warp::lane_id();
        let finish = |register: usize| {
            let (row, column) = accumulator_position(lane, register as u32);
            let at = Position { row: origin.row + row, column: origin.column + column, ..origin };
            let sums = E::Sums::from_fn(|_| patch[register]);
            self.params.output.apply(sums, E::Inputs::from_fn(|_| 0.0), at).get(0)
        };
        // Each group of four pairs is 16 rows by 16 columns.
        let groups: [[u32; 4]; 4] = from_fn(|group| {
            from_fn(|pair| 8 * group + 2 * pair)
                .map(|low| T::round_pair(finish(low), finish(low + 1)))
        });

        let buffer = self.staging.byte_add(self.half);
        self.half ^= HALF_BYTES;
        tma::wait_for_store_reads::<1>();
        warp::sync();
        for (group, &pairs) in groups.iter().enumerate() {
            let (row, unit) = (lane % PATCH_ROWS, 2 * group as u32 + lane / PATCH_ROWS);
            let offset = Swizzle::Bytes128.apply(128 * row + 16 * unit);
            // SAFETY: the store that last read this half is over.
            unsafe { matrix::store_x4(buffer.byte_add(offset).cast(), pairs) };
        }
        tma::fence_shared_writes();
        warp::sync();
        if warp::elect() {
            let map = field!(self.params, Params<E>, d_map);
            // SAFETY: the half is written and fenced, and this lane waits before it is reused.
            unsafe { tma::store(buffer, map, [origin.column, origin.row, origin.batch]) };
        }
    }
}
