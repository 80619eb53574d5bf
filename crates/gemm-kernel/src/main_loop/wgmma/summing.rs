//! The loops over k, which keep the tensor cores busy in three ways.

use super::{Stage, WARPS_PER_GROUP, math::WgmmaMath};
use crate::{
    pipeline::Consumer,
    sparse::{Format, STEP_SLICES},
    writer::PATCH_ROWS,
};
use bytemuck::Pod;
use core::array::from_fn;
use falchion_arch::{
    SharedPtr, field, matrix, warp,
    wgmma::{self, Accumulator, Columns, Descriptor, Left, Major, Operand, Width},
};
use falchion_array::Swizzle;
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

    /// Replaces `sums` by the product of the next `steps` stages, of which there is at least one.
    #[inline(always)]
    pub(super) fn sum<A, B, S: Pod>(
        &mut self,
        sums: &mut Accumulator<Columns<N>, S>,
        steps: u32,
        majors: [Major; 2],
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        if const { promotes::<T>() } {
            self.sum_promoted::<A, B, S>(bytemuck::cast_slice_mut(sums.registers_mut()), steps);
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
        steps: u32,
        [major_a, major_b]: [Major; 2],
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        let mut flight = sums.begin();
        for step in 0..steps {
            let stage = self.pipeline.wait_full();
            let a = Descriptor::new(field!(stage, Stage<T, M, N>, a).at(self.group_row), major_a);
            let b = Descriptor::new(field!(stage, Stage<T, M, N>, b), major_b);
            // SAFETY: the stage is full, and is held until a wait has covered this group.
            unsafe { flight.multiply::<A, B>(&a.slices(), b, step > 0) };
            flight.wait::<1>();
            if step > 0 {
                // SAFETY: the wait covered the group that read the previous stage.
                unsafe { self.pipeline.release() };
            }
        }
        flight.finish();
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { self.pipeline.release() };
    }

    /// Each slice is a group, so that one's fragment is loaded while the other is in flight.
    #[inline(always)]
    fn sum_sparse<A, B, S: Pod>(
        &mut self,
        sums: &mut Accumulator<Columns<N>, S>,
        steps: u32,
        major: Major,
    ) where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        let mut flight = sums.begin();
        for step in 0..steps {
            let stage = self.pipeline.wait_full();
            let b = Descriptor::new(field!(stage, Stage<T, M, N>, b), major);
            for slice in 0..STEP_SLICES {
                // SAFETY: the stage is full, and is held until a wait has covered both groups. The
                // wait for this slice's last group came before its fragment is loaded again.
                unsafe {
                    let a = [self.sparse_fragment(stage, slice)];
                    flight.multiply::<A, B>(&a, b.slice(2 * slice), step > 0 || slice > 0);
                    flight.wait::<1>();
                    if step > 0 && slice == 0 {
                        self.release_loaded();
                    }
                }
            }
        }
        flight.finish();
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { self.release_loaded() };
    }

    /// Sums each step afresh, a part at a time, and adds that to `sums`. While one warpgroup adds,
    /// the other has the tensor cores.
    #[inline(always)]
    fn sum_promoted<A, B, S: Pod>(&mut self, sums: &mut [f32], steps: u32)
    where
        A: Operand<Sum = S>,
        B: Operand<Sum = S, Family = A::Family>,
    {
        sums.iter_mut().for_each(|sum| *sum = 0.0);
        let mut short = Accumulator::<Columns<PART>, S>::zero();
        for _ in 0..steps {
            let stage = self.pipeline.wait_full();
            let shared =
                Descriptor::new(field!(stage, Stage<T, M, N>, a).at(self.group_row), Major::K);
            // SAFETY: the stage is full.
            let a: &[Left] = unsafe {
                if T::IS_SPARSE {
                    &[self.sparse_fragment(stage, 0), self.sparse_fragment(stage, 1)]
                } else if N > PART {
                    // Shared memory is the limit, and from registers A serves every part.
                    &from_fn::<_, 4, _>(|slice| self.dense_fragment(stage, slice as u32))
                } else {
                    &shared.slices()
                }
            };
            for (part, sums) in (0..).zip(sums.chunks_exact_mut(PART / 2)) {
                let b = field!(stage, Stage<T, M, N>, b).at(part * PART as u32);
                let mut flight = short.begin();
                // SAFETY: the stage is held until the last part's wait.
                unsafe { flight.multiply::<A, B>(a, Descriptor::new(b, Major::K), false) };
                flight.finish();
                if part + 1 == (N / PART) as u32 {
                    // SAFETY: every group is over.
                    unsafe { self.release_loaded() };
                }
                let short: &[f32] = bytemuck::cast_slice(short.registers());
                sums.iter_mut().zip(short).for_each(|(sum, short)| *sum += short);
            }
        }
    }

    /// # Safety
    /// The stage is full.
    #[inline(always)]
    unsafe fn sparse_fragment(&self, stage: SharedPtr<Stage<T, M, N>>, slice: u32) -> Left {
        let band = field!(stage, Stage<T, M, N>, a).at(self.warp_row).cast();
        // SAFETY: the caller's promise.
        Left::Sparse(unsafe { Format::of::<T::Element>().load(band, slice) })
    }

    /// # Safety
    /// The whole warp calls it, and the stage is full.
    #[inline(always)]
    unsafe fn dense_fragment(&self, stage: SharedPtr<Stage<T, M, N>>, slice: u32) -> Left {
        let (rows, lane) = (field!(stage, Stage<T, M, N>, a).at(self.warp_row), warp::lane_id());
        let byte = lane % PATCH_ROWS * Descriptor::ROW_BYTES + 16 * (2 * slice + lane / PATCH_ROWS);
        // SAFETY: the caller's promise.
        Left::Registers(unsafe {
            matrix::load(rows.byte_add(Swizzle::Bytes128.apply(byte)).cast())
        })
    }

    /// Releases a stage that every lane has loaded from.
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
