//! The writer for wgmma's accumulators: by TMA where the launch allows it, and staged otherwise.

use super::{
    EpilogueOf, PATCH_COLUMNS, PATCH_ROWS, Path, Staging, StagingSlots, moved, write_patches,
};
use crate::Params;
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    Param, SharedPtr, Target, field, matrix, tma,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_array::Swizzle;
use falchion_epilogue::{Position, Values};
use falchion_numeric::{Element, Float16, bf16, half_t};

/// What one TMA store takes: 16 swizzled rows of 128 bytes. It is half of the staging, so that TMA
/// reads one while the next is written.
type Parcel = [[u8; 128]; PATCH_ROWS as usize];

#[inline(always)]
fn place_in<T>(parcel: SharedPtr<Parcel>, row: u32, byte: u32) -> SharedPtr<T> {
    parcel.byte_add(Swizzle::Bytes128.apply(128 * row + byte)).cast()
}

/// A type that the writer can store by TMA.
pub trait TmaOutput: Element {
    /// Stores a parcel, of which `value` gives each of this lane's accumulator registers.
    ///
    /// # Safety
    /// The whole warp calls it, and the parcel is free.
    unsafe fn pack(parcel: SharedPtr<Parcel>, value: impl Fn(usize) -> f32);
}

macro_rules! narrow_output {
    ($($type:ty)*) => {$(
        impl TmaOutput for $type {
            #[inline(always)]
            unsafe fn pack(parcel: SharedPtr<Parcel>, value: impl Fn(usize) -> f32) {
                let lane = warp::lane_id();
                // Each group of four pairs is 16 rows by 16 columns.
                for group in 0..4 {
                    let lows = from_fn(|pair| 8 * group + 2 * pair);
                    let pairs = lows.map(|low| Self::round_pair(value(low), value(low + 1)));
                    let unit = 2 * group as u32 + lane / PATCH_ROWS;
                    // SAFETY: the caller's promise.
                    unsafe { matrix::store_x4(place_in(parcel, lane % PATCH_ROWS, 16 * unit), pairs) };
                }
            }
        }
    )*};
}

narrow_output!(half_t bf16);

impl TmaOutput for f32 {
    #[inline(always)]
    unsafe fn pack(parcel: SharedPtr<Parcel>, value: impl Fn(usize) -> f32) {
        for low in (0..16).step_by(2) {
            let (row, column) = accumulator_position(warp::lane_id(), low as u32);
            // SAFETY: the caller's promise.
            unsafe { place_in(parcel, row, 4 * column).write([value(low), value(low + 1)]) };
        }
    }
}

/// Writes strips of 16 rows for one warp. Outputs of type `T` can go by TMA.
pub(crate) struct HopperWriter<'a, T, E: EpilogueOf<f32>> {
    params: Param<'a, Params<E>>,
    staging: SharedPtr<Staging<f32>>,
    next_parcel: u32,
    output: PhantomData<T>,
}

impl<'a, T: TmaOutput, E: EpilogueOf<f32>> HopperWriter<'a, T, E> {
    const PARCEL_COLUMNS: u32 = 128 / size_of::<T>() as u32;

    /// # Safety
    /// `staging` is this warp's alone and aligned to 1024 bytes, and `params` describe live memory.
    /// The whole warp makes each call, writes only strips of its own, and calls `finish` last.
    #[inline(always)]
    pub(crate) unsafe fn new(
        params: Param<'a, Params<E>>,
        staging: SharedPtr<Staging<f32>>,
    ) -> Self {
        if params.output.path == Path::Tma && warp::elect() {
            tma::prefetch_map(field!(params, Params<E>, d_map));
        }
        Self { params, staging, next_parcel: 0, output: PhantomData }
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
    pub(crate) fn write(&mut self, origin: Position, sums: &[f32]) {
        let output = &self.params.get().output;
        if const { E::Sums::LEN == 1 && E::Outputs::LEN == 1 } && output.path == Path::Tma {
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
        unsafe { write_patches(output, slots, Target::Sm90a, count, origin_of, stage) };
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    #[inline(always)]
    pub(crate) fn finish(self) {
        tma::wait_for_store_reads::<0>();
    }

    #[inline(always)]
    fn write_by_tma(&mut self, origin: Position, sums: &[f32]) {
        let output = &self.params.get().output;
        // SAFETY: the strip starts inside the output, where each input has its one value.
        let inputs = unsafe { output.uniform_inputs(origin) };
        for (index, sums) in sums.chunks_exact(registers_for(Self::PARCEL_COLUMNS)).enumerate() {
            let origin = moved(origin, 0, index as u32 * Self::PARCEL_COLUMNS);
            let finish = |register: usize| {
                let (row, column) = accumulator_position(warp::lane_id(), register as u32);
                output
                    .apply(E::Sums::from_fn(|_| sums[register]), inputs, moved(origin, row, column))
                    .get(0)
            };
            let parcel = self.staging.cast::<[Parcel; 2]>().at(self.next_parcel);
            self.next_parcel ^= 1;
            tma::wait_for_store_reads::<1>();
            warp::sync();
            // SAFETY: the store that last read this parcel is over.
            unsafe { T::pack(parcel, finish) };
            tma::fence_shared_writes();
            warp::sync();
            if warp::elect() {
                let map = field!(self.params, Params<E>, d_map);
                // SAFETY: the parcel is written and fenced, and this lane waits before it is reused.
                unsafe { tma::store(parcel, map, [origin.column, origin.row, origin.batch]) };
            }
        }
    }
}

/// How many sums a lane holds of 16 rows and this many `columns`.
const fn registers_for(columns: u32) -> usize {
    (PATCH_ROWS * columns / WARP_SIZE) as usize
}
