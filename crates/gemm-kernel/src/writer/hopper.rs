//! The writer for wgmma's accumulators: by TMA where the launch allows it, and staged otherwise.

use super::{
    EpilogueOf, PATCH_COLUMNS, PATCH_ROWS, Path, Staging, StagingSlots, moved,
    parcel::{Parcel, ParcelBytes, TmaOutput},
    write_patches,
};
use crate::Params;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Param, SharedPtr, Target, field, tma,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_epilogue::{Position, Values};

/// Writes strips of 16 rows for one warp. Outputs of type `T` can go by TMA.
pub(crate) struct HopperWriter<'a, T: TmaOutput, E: EpilogueOf<T::Sum>> {
    params: Param<'a, Params<E>>,
    staging: SharedPtr<Staging<T::Sum>>,
    /// A constant, so that other kernels are spared those paths.
    may_be_by_columns: bool,
    next_parcel: u32,
    output: PhantomData<T>,
}

impl<'a, T: TmaOutput, E: EpilogueOf<T::Sum>> HopperWriter<'a, T, E> {
    const PARCEL_COLUMNS: u32 = Parcel::columns(size_of::<T>() as u32);

    /// # Safety
    /// `staging` is this warp's alone and aligned to 1024 bytes, and `params` describe live memory.
    /// The whole warp makes each call, writes only strips of its own, and calls `finish` last.
    #[inline(always)]
    pub(crate) unsafe fn new(
        params: Param<'a, Params<E>>,
        staging: SharedPtr<Staging<T::Sum>>,
        may_be_by_columns: bool,
    ) -> Self {
        let writer =
            Self { params, staging, may_be_by_columns, next_parcel: 0, output: PhantomData };
        if writer.uses_tma() && warp::elect() {
            tma::prefetch_map(field!(params, Params<E>, d_map));
        }
        writer
    }

    #[inline(always)]
    fn uses_tma(&self) -> bool {
        self.params.output.path == Path::Tma || self.uses_tma_by_columns()
    }

    #[inline(always)]
    fn uses_tma_by_columns(&self) -> bool {
        self.may_be_by_columns && self.params.output.path == Path::TmaByColumns
    }

    /// Has the inputs of the strip at `origin` come into L2 while its sums are made. Otherwise
    /// every block would wait for memory at the same moment, with the tensor cores idle.
    #[inline(always)]
    pub(crate) fn prefetch_inputs(&self, origin: Position, columns: u32) {
        /// The `f32`s of a cache line.
        const LINE: u32 = 32;
        let output = &self.params.get().output;
        if output.has_uniform_inputs {
            return;
        }
        let sums = E::Sums::LEN as u32;
        let origin = Position::new(origin.batch, origin.row, origin.column / sums);
        for pass in 0..(PATCH_ROWS * columns / sums / LINE).div_ceil(WARP_SIZE) {
            let index = pass * WARP_SIZE + warp::lane_id();
            let at = moved(origin, index % PATCH_ROWS, index / PATCH_ROWS * LINE);
            if at.row < output.rows && at.column < output.columns {
                output.inputs.as_ref().iter().for_each(|input| input.prefetch(at));
            }
        }
    }

    /// Writes the strip at `origin`, of which this lane holds `sums`.
    #[inline(always)]
    pub(crate) fn write(&mut self, origin: Position, sums: &[T::Sum]) {
        let output = &self.params.get().output;
        if const { E::Sums::LEN == 1 && E::Outputs::LEN == 1 } && self.uses_tma() {
            if origin.row < output.rows {
                self.write_by_tma(origin, sums);
            }
            return;
        }
        let slots = StagingSlots { staging: self.staging, is_swizzled: true };
        let per_patch = registers_for(PATCH_COLUMNS);
        let stage = |patch: usize| {
            for (pair, &sums) in
                sums[patch * per_patch..][..per_patch].as_chunks::<2>().0.iter().enumerate()
            {
                let (row, column) = accumulator_position(warp::lane_id(), 2 * pair as u32);
                // SAFETY: each lane has its own slots, and the last patch was read before a barrier.
                unsafe { slots.at(row, column).cast().write(sums) };
            }
        };
        let origin_of = |patch| moved(origin, 0, patch * PATCH_COLUMNS);
        let count = (sums.len() / per_patch) as u32;
        // SAFETY: the promise of `new`.
        unsafe {
            write_patches(
                output,
                slots,
                Target::Sm90a,
                self.may_be_by_columns,
                count,
                origin_of,
                stage,
            )
        };
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    #[inline(always)]
    pub(crate) fn finish(self) {
        tma::wait_for_store_reads::<0>();
    }

    #[inline(always)]
    fn write_by_tma(&mut self, origin: Position, sums: &[T::Sum]) {
        let (output, by_columns) = (&self.params.get().output, self.uses_tma_by_columns());
        // SAFETY: the strip starts inside the output, where each input has its one value.
        let inputs = unsafe { output.uniform_inputs(origin) };
        for (index, sums) in sums.chunks_exact(registers_for(Self::PARCEL_COLUMNS)).enumerate() {
            let origin = moved(origin, 0, index as u32 * Self::PARCEL_COLUMNS);
            let finish = |epilogue: &E, register: usize| {
                let (row, column) = accumulator_position(warp::lane_id(), register as u32);
                let sums = E::Sums::from_fn(|_| sums[register]);
                let outputs = output.apply(epilogue, sums, inputs, moved(origin, row, column));
                T::hold(outputs.get(0), epilogue.is_exact())
            };
            let values = output
                .epilogue
                .specialise(|epilogue| from_fn(|register| finish(epilogue, register % sums.len())));
            let parcel = self.staging.cast::<[ParcelBytes; 2]>().at(self.next_parcel);
            self.next_parcel ^= 1;
            tma::wait_for_store_reads::<1>();
            warp::sync();
            // SAFETY: the store that last read this parcel is over.
            unsafe { T::pack(Parcel { bytes: parcel, by_columns }, &values) };
            tma::fence_shared_writes();
            warp::sync();
            if warp::elect() {
                let map = field!(self.params, Params<E>, d_map);
                let Position { batch, row, column, .. } = origin;
                let at = if by_columns { [row, column, batch] } else { [column, row, batch] };
                // SAFETY: the parcel is written and fenced, and this lane waits before it is reused.
                unsafe { tma::store(parcel, map, at) };
            }
        }
    }
}

/// How many sums a lane holds of 16 rows and this many `columns`.
const fn registers_for(columns: u32) -> usize {
    (PATCH_ROWS * columns / WARP_SIZE) as usize
}
