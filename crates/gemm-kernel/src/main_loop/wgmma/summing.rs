//! The loops over k, which keep the tensor cores busy in three ways.

use super::{Stage, WARPS_PER_GROUP, math::WgmmaMath};
use crate::{
    pipeline::Consumer,
    sparse::{Format, STEP_SLICES, decode},
    writer::PATCH_ROWS,
};
use bytemuck::Pod;
use core::ops::Range;
use falchion_arch::{
    field, hint, warp,
    wgmma::{self, Accumulator, Columns, Descriptor, Left, Major, Operand, Width},
};
use falchion_numeric::{ElementType, TypeTraits};

/// The columns whose short sums there are registers for, beside the tile's own.
pub(super) const PART: usize = 128;

/// A consumer warp's way through the stages.
pub(super) struct Summer<
    T: WgmmaMath,
    const M: usize,
    const N: usize,
    const STAGES: usize,
    const CLUSTER: u32,
> {
    pipeline: Consumer<Stage<T, M, N>, STAGES, CLUSTER>,
    /// The first row in the tile of the warp, and of its warpgroup.
    warp_row: u32,
    group_row: u32,
}

/// Whether the tensor core's sums are too short to be kept, and so move to `f32` after each step.
pub(super) const fn promotes<T: WgmmaMath>() -> bool {
    matches!(T::Element::TYPE, ElementType::E4m3 | ElementType::E5m2) && !T::IS_FAST
}

impl<T: WgmmaMath, const M: usize, const N: usize, const STAGES: usize, const CLUSTER: u32>
    Summer<T, M, N, STAGES, CLUSTER>
where
    Columns<N>: Width,
{
    /// For the consumer `warp` of this index.
    #[inline(always)]
    pub(super) fn new(pipeline: Consumer<Stage<T, M, N>, STAGES, CLUSTER>, warp: u32) -> Self {
        Self {
            pipeline,
            warp_row: warp * PATCH_ROWS,
            group_row: warp / WARPS_PER_GROUP * wgmma::ROWS,
        }
    }

    /// Adds these `steps` of a tile, of which there is at least one, to `sums`. Step 0 replaces them.
    #[inline(always)]
    pub(super) fn sum<A, B, S: Pod>(
        &mut self,
        sums: &mut Accumulator<Columns<N>, S>,
        steps: Range<u32>,
        majors: [Major; 2],
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        if const { promotes::<T>() && N < PART } {
            self.sum_promoted::<A, B, S, N>(bytemuck::cast_slice_mut(sums.registers_mut()), steps);
        } else if const { promotes::<T>() } {
            self.sum_promoted::<A, B, S, PART>(
                bytemuck::cast_slice_mut(sums.registers_mut()),
                steps,
            );
        } else if const { T::IS_SPARSE } {
            self.sum_sparse::<A, B, S>(sums, steps, majors[1]);
        } else {
            self.sum_dense::<A, B, S>(sums, steps, majors);
        }
    }

    /// Leaves each step's group in flight across the loop.
    #[inline(always)]
    fn sum_dense<A, B, S: Pod>(
        &mut self,
        sums: &mut Accumulator<Columns<N>, S>,
        steps: Range<u32>,
        [major_a, major_b]: [Major; 2],
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        let mut flight = sums.begin();
        for step in steps.clone() {
            let stage = self.pipeline.wait_full();
            let (a, b) = (self.a(stage, major_a), self.b(stage, 0, major_b));
            // SAFETY: the stage is full, and is held until a wait has covered this group.
            unsafe { flight.multiply::<A, B>(&a.slices(), b, step > 0) };
            flight.wait::<1>();
            if step > steps.start {
                // SAFETY: the wait covered the group that read the previous stage.
                unsafe { self.pipeline.release() };
            }
        }
        flight.finish();
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { self.pipeline.release() };
    }

    /// Waits for each step's group, as it must with A in registers. The other warpgroup fills the gap.
    #[inline(always)]
    fn sum_sparse<A, B, S: Pod>(
        &mut self,
        sums: &mut Accumulator<Columns<N>, S>,
        steps: Range<u32>,
        major: Major,
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        let mut stage = self.pipeline.wait_full();
        // SAFETY: a stage is full when it is read, and is held until its group is over.
        unsafe {
            let mut a = self.whole_step(stage);
            for step in steps.clone() {
                let (mut flight, b) = (sums.begin(), self.b(stage, 0, major));
                flight.multiply::<A, B>(&a[..STEP_SLICES as usize], b, step > 0);
                if step + 1 < steps.end {
                    stage = self.pipeline.wait_full();
                }
                flight.finish();
                a = self.whole_step(stage);
                self.release_loaded();
            }
        }
    }

    /// Sums each step afresh, a part at a time, and adds that to `sums`. While one warpgroup adds,
    /// the other has the tensor cores.
    #[inline(always)]
    fn sum_promoted<A, B, S: Pod, const WIDTH: usize>(
        &mut self,
        sums: &mut [f32],
        steps: Range<u32>,
    ) where
        Columns<WIDTH>: Width,
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        if steps.start == 0 {
            sums.iter_mut().for_each(|sum| *sum = 0.0);
        }
        let mut short = Accumulator::<Columns<WIDTH>, S>::zero();
        let mut stage = self.pipeline.wait_full();
        // SAFETY: the stage is full.
        let mut a = unsafe { self.whole_step(stage) };
        let count = if T::IS_SPARSE { STEP_SLICES } else { Descriptor::SLICES } as usize;
        for step in steps.clone() {
            for (part, sums) in (0..).zip(sums.chunks_exact_mut(WIDTH / 2)) {
                let b = self.b(stage, part * WIDTH as u32, Major::K);
                let (mut flight, is_last) = (short.begin(), part + 1 == (N / WIDTH) as u32);
                // SAFETY: the stage is held until the last part's wait, which also frees `a`.
                unsafe {
                    flight.multiply::<A, B>(&a[..count], b, false);
                    // The other warpgroup's part is all the time that there is between this one's
                    // groups, so whatever can be is done while a group runs.
                    if part == 0 && step > steps.start {
                        self.release_loaded();
                    }
                    if is_last && step + 1 < steps.end {
                        stage = self.pipeline.wait_full();
                    }
                    flight.finish();
                    if is_last {
                        a = self.whole_step(stage);
                    }
                }
                let short: &[f32] = bytemuck::cast_slice(short.registers());
                sums.iter_mut().zip(short).for_each(|(sum, short)| *sum += short);
                // Otherwise the additions sink past the next part, whose short sums then spill.
                hint::pin(sums);
            }
        }
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { self.release_loaded() };
    }

    /// The warpgroup's rows of A in this `stage`.
    #[inline(always)]
    fn a(&self, stage: u32, major: Major) -> Descriptor {
        let rows = field!(self.pipeline.stage(0), Stage<T, M, N>, a).at(self.group_row);
        Descriptor::new(rows, major).further(stage, size_of::<Stage<T, M, N>>() as u32)
    }

    /// B in this `stage`, from this `column` on.
    #[inline(always)]
    fn b(&self, stage: u32, column: u32, major: Major) -> Descriptor {
        let first = Descriptor::new(field!(self.pipeline.stage(0), Stage<T, M, N>, b), major);
        let bytes = size_of::<Stage<T, M, N>>() as u32;
        first.further(stage, bytes).further(column / 8, 8 * Descriptor::ROW_BYTES)
    }

    /// The A of each instruction of a step. Sparse ones are half as many.
    ///
    /// # Safety
    /// The stage is full.
    #[inline(always)]
    unsafe fn whole_step(&self, stage: u32) -> [Left; 4] {
        if !T::IS_SPARSE {
            return self.a(stage, Major::K).slices();
        }
        let band = field!(self.pipeline.stage(stage), Stage<T, M, N>, a).at(self.warp_row).cast();
        // SAFETY: the caller's promise.
        let load = |slice| unsafe { Format::of::<T::Element>().load(band, slice) };
        let [first, second] = [0, 1].map(|slice| Left::Sparse(decode(load(slice))));
        [first, second, first, second]
    }

    /// Releases a stage that every lane may have loaded fragments from.
    ///
    /// # Safety
    /// As for [`Consumer::release`].
    #[inline(always)]
    unsafe fn release_loaded(&mut self) {
        warp::sync();
        // SAFETY: the caller's promise.
        unsafe { self.pipeline.release() };
    }
}
