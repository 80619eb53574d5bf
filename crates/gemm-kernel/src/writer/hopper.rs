//! The writer for wgmma's accumulators: by TMA where the launch allows it, and staged otherwise.

use super::{
    EpilogueOf, Output, PATCH_COLUMNS, PATCH_ROWS, Path, Staging, StagingSlots, Sum, moved,
    parcel::{Courier, PATCH_VALUES},
    vector_inputs::{self, has_vector_inputs},
    write_patches,
};
use crate::Params;
use core::array::from_fn;
use falchion_arch::{
    Param, SharedPtr, Target, field, tma,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_epilogue::{Position, Values};
use falchion_numeric::ElementType;

/// Writes strips of 16 rows for one warp.
pub(crate) struct HopperWriter<'a, S: Sum, E: EpilogueOf<S>> {
    output: &'a Output<E>,
    staging: SharedPtr<Staging<S>>,
    courier: Courier<'a>,
    uses_tma: bool,
    // These two are constants, so that a kernel has only the code that it needs.
    plain_type: ElementType,
    may_be_by_columns: bool,
}

impl<'a, S: Sum, E: EpilogueOf<S>> HopperWriter<'a, S, E> {
    /// # Safety
    /// `staging` is this warp's alone and aligned to 1024 bytes, and `params` describe live memory.
    /// The whole warp makes each call, writes only strips of its own, and calls `finish` last.
    #[inline(always)]
    pub(crate) unsafe fn new(
        params: Param<'a, Params<E>>,
        staging: SharedPtr<Staging<S>>,
        plain_type: ElementType,
        may_be_by_columns: bool,
    ) -> Self {
        let (output, map) = (&params.get().output, field!(params, Params<E>, d_map));
        let by_columns = may_be_by_columns.then_some(output.path == Path::TmaByColumns);
        let uses_tma = output.path == Path::Tma || by_columns == Some(true);
        if uses_tma && warp::elect() {
            tma::prefetch_map(map);
        }
        // SAFETY: the caller's promise.
        let courier = unsafe { Courier::new(map, staging, by_columns) };
        Self { output, staging, courier, uses_tma, plain_type, may_be_by_columns }
    }

    /// Has the inputs of the strip at `origin` come into L2 while its sums are made. Otherwise
    /// every block would wait for memory at the same moment, with the tensor cores idle.
    #[inline(always)]
    pub(crate) fn prefetch_inputs(&self, origin: Position, columns: u32) {
        /// The `f32`s of a cache line.
        const LINE: u32 = 32;
        let output = self.output;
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
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(crate) fn write(&mut self, origin: Position, sums: &[S]) {
        let (output, patches) = (self.output, sums.as_chunks().0);
        if const { E::Sums::LEN != 1 || E::Outputs::LEN != 1 } || !self.uses_tma {
            self.write_staged(origin, patches);
        } else if origin.row >= output.rows {
            // A cluster's last blocks may have no rows.
        } else if const { has_vector_inputs::<E>() } && !output.is_plain {
            self.write_with_vectors(origin, patches);
        } else if let Some(plain) = output.epilogue.as_plain() {
            self.write_plain(&plain, origin, patches);
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self) {
        self.courier.finish();
    }

    /// The shortest way, written out for each patch.
    #[inline(always)]
    fn write_plain(&mut self, epilogue: &E, origin: Position, patches: &[[S; PATCH_VALUES]]) {
        // SAFETY: the strip starts inside the output, where each input has its one value.
        let inputs = unsafe { self.output.uniform_inputs(origin) };
        for (patch, sums) in (0..).zip(patches) {
            let origin = moved(origin, 0, patch * PATCH_COLUMNS);
            let values = self.apply(epilogue, origin, sums, |_| [inputs; 4]);
            self.courier.send(origin, self.plain_type, values, epilogue.is_exact());
        }
    }

    /// For any type of output and mode of epilogue, and inputs that are vectors.
    #[inline(always)]
    fn write_with_vectors(&mut self, origin: Position, patches: &[[S; PATCH_VALUES]]) {
        let output = self.output;
        // SAFETY: the strip starts inside the output, and the host has checked the inputs.
        let mut pairs = unsafe { vector_inputs::load::<S, E>(output, origin, None) };
        let inside = (output.columns - origin.column).div_ceil(PATCH_COLUMNS);
        // This loop stays rolled, so that its long body is there once.
        for patch in 0..warp::uniform(inside.min(patches.len() as u32)) {
            let mut sums = patches[0];
            // Registers cannot be indexed at run time, so a branch picks the patch.
            seq_macro::seq!(PATCH in 1..4 {
                if patch == PATCH && PATCH < patches.len() {
                    sums = patches[PATCH % patches.len()];
                }
            });
            let origin = moved(origin, 0, patch * PATCH_COLUMNS);
            let values = output.epilogue.specialise(|epilogue| {
                let apply = |is_transposed| {
                    let spread =
                        |group| vector_inputs::spread::<S, E>(&pairs, group, is_transposed);
                    self.apply(epilogue, origin, &sums, spread)
                };
                if output.is_transposed { apply(true) } else { apply(false) }
            });
            let next = moved(origin, 0, PATCH_COLUMNS);
            // SAFETY: as above. These loads are on their way while this patch is sent.
            pairs = unsafe { vector_inputs::load::<S, E>(output, next, Some(pairs)) };
            let element = output.outputs.as_ref()[0].element;
            self.courier.send(origin, element, values, output.epilogue.is_exact());
        }
    }

    /// This lane's outputs in the patch at `origin`. `inputs` gives those for each four registers.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn apply(
        &self,
        epilogue: &E,
        origin: Position,
        sums: &[S; PATCH_VALUES],
        inputs: impl Fn(u32) -> [E::Inputs; 4],
    ) -> [S::Value; PATCH_VALUES] {
        let lane = warp::lane_id();
        bytemuck::cast::<[[S::Value; 4]; PATCH_VALUES / 4], _>(from_fn(|group| {
            let inputs = inputs(group as u32);
            from_fn(|index| {
                let register = 4 * group + index;
                let (row, column) = accumulator_position(lane, register as u32);
                let sums = E::Sums::from_fn(|_| sums[register]);
                self.output.apply(epilogue, sums, inputs[index], moved(origin, row, column)).get(0)
            })
        }))
    }

    #[inline(always)]
    fn write_staged(&self, origin: Position, patches: &[[S; PATCH_VALUES]]) {
        let slots = StagingSlots { staging: self.staging, is_swizzled: true };
        let stage = |patch: usize| {
            for (pair, &sums) in patches[patch].as_chunks::<2>().0.iter().enumerate() {
                let (row, column) = accumulator_position(warp::lane_id(), 2 * pair as u32);
                // SAFETY: each lane has its own slots, and the last patch was read before a barrier.
                unsafe { slots.at(row, column).cast().write(sums) };
            }
        };
        let origin_of = |patch| moved(origin, 0, patch * PATCH_COLUMNS);
        let (output, count, by_columns) =
            (self.output, patches.len() as u32, self.may_be_by_columns);
        // SAFETY: the promise of `new`.
        unsafe { write_patches(output, slots, Target::Sm90a, by_columns, count, origin_of, stage) };
    }
}
