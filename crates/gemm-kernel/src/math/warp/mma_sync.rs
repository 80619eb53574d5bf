//! Tensor cores through `mma.sync`.

use super::{
    WarpMath,
    instruction::{Instruction, Operation},
    variant::{HasVariants, Variant},
};
use crate::{
    accumulator::{PATCH_ROWS, Staging},
    load::Transfer,
    operand_type::packing,
    options::{BitOp, OpClass},
    preparation::Preparation,
    value::Sum,
};
use bytemuck::{Pod, Zeroable};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Target, matrix, warp, wgmma::Major};
use falchion_numeric::{ElementType, Float, TypeTraits, tf32};
use falchion_tile::{Banking, TileCursor};

/// A warp sums `DOWN` by `ACROSS` tiles of instruction `I`, all of which are 8 columns wide.
#[derive(Debug)]
pub struct MmaSync<I, const DOWN: usize, const ACROSS: usize = 8>(PhantomData<I>);

// SAFETY: its fragments cover the warp's rows of A and its columns of B, and no more.
unsafe impl<I: Instruction<A: HasVariants, Sum: Sum>, const DOWN: usize, const ACROSS: usize>
    WarpMath for MmaSync<I, DOWN, ACROSS>
{
    type Element = I::A;
    type Sum = I::Sum;
    type Sums = [[I::Sums; ACROSS]; DOWN];
    type Fragments<A: Variant, B: Variant> = ([I::FragmentA; DOWN], [I::FragmentB; ACROSS]);
    type Padding = ();
    type OtherA = <I::A as HasVariants>::Dense;
    type OtherB = <I::A as HasVariants>::Dense;
    type RowOfA<const K: usize> = [I::A; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = ();

    const OP_CLASS: OpClass = OpClass::Mma;
    // Hopper's larger f64 shapes are known to be faster only there, so later GPUs are not given them.
    const TARGET: Target =
        if matches!(I::TARGET, Target::Sm90) { Target::Sm90a } else { I::TARGET };
    const BIT_OPS: &[BitOp] = if I::A::TYPE.bits() == 1 { I::Operation::BIT_OPS } else { &[] };
    const BANKING: Banking = Banking::Swizzled;
    const ROWS: u32 = {
        assert!(matches!(DOWN as u32 * I::M, 16 | 32 | 64), "a warp sums 16, 32 or 64 rows");
        assert!(size_of::<I::A>() != 2 || I::K >= 16, "16-bit operands need the m16n8k16 shape");
        DOWN as u32 * I::M
    };
    const COLUMNS: u32 = {
        assert!(matches!(ACROSS, 4 | 8), "a warp sums 32 or 64 columns");
        ACROSS as u32 * I::N
    };
    const DEPTH: u32 = I::K / Self::PACKING;
    // Those registers go to the copies on Turing, to the short sums of Ada's 8-bit floats, and to
    // rounding tf32.
    const LOADS_AHEAD: bool = !matches!(I::TARGET, Target::Sm75 | Target::Sm89)
        && !matches!(I::A::TYPE, ElementType::Tf32)
        && (size_of::<I::A>() < 8 || I::K == 4);
    const HOLDS_WARP_INDEX: bool = size_of::<I::A>() < 8;
    const COPY_SLICES: u32 = if size_of::<I::A>() == 8 { 2 } else { u32::MAX };

    fn prepare(_: &Preparation) {}

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        _: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe {
            (
                Self::fragments(a.moved(0, k), I::M, I::a_position),
                Self::fragments_of_b(b.moved(0, k)),
            )
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>((a, b): &Self::Fragments<A, B>, sums: &mut Self::Sums) {
        // Back and forth, so that each instruction shares an operand with the one before it.
        for row in 0..DOWN {
            for step in 0..ACROSS {
                let column = if row % 2 == 0 { step } else { ACROSS - 1 - step };
                I::multiply_as::<A, B>(&a[row], &b[column], &mut sums[row][column]);
            }
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: Staging<I::Sum>) {
        let down = (PATCH_ROWS / I::M) as usize;
        for (tile, sums) in (0..).zip(sums[patch * down..][..down].as_flattened()) {
            let (top, left) = (tile / ACROSS as u32 * I::M, tile % ACROSS as u32 * I::N);
            for (pair, &sums) in (0..).zip(sums.as_ref().as_chunks::<2>().0) {
                let (row, column) = I::sum_position(warp::lane_id(), 2 * pair);
                // SAFETY: the staging is free, and each lane has its own slots.
                unsafe { staging.at(top + row, left + column).cast().write(sums) };
            }
        }
    }
}

impl<I: Instruction, const DOWN: usize, const ACROSS: usize> MmaSync<I, DOWN, ACROSS> {
    const PACKING: u32 = packing(I::A::TYPE);

    /// # Safety
    /// As for [`WarpMath::load`].
    #[inline(always)]
    pub(super) unsafe fn fragments_of_b<const COUNT: usize>(
        slice: TileCursor,
    ) -> [I::FragmentB; COUNT] {
        let position = |lane, element| {
            let (k, column) = I::b_position(lane, element);
            (column, k)
        };
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe { Self::fragments(slice, I::N, position) }
    }

    /// The fragments of `COUNT` instructions that are `extent` apart along m or n. `position` gives
    /// the index along m or n, and the k, of each of a lane's elements.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn fragments<F: Pod + AsMut<[I::Register]>, const COUNT: usize>(
        tile: TileCursor,
        extent: u32,
        position: impl Fn(u32, u32) -> (u32, u32),
    ) -> [F; COUNT] {
        let mut fragments = <[F; COUNT]>::zeroed();
        let (lane, registers) =
            (warp::lane_id(), (size_of::<F>() / size_of::<I::Register>()) as u32);
        let per_register = (size_of::<I::Register>() / size_of::<I::A>()) as u32;
        // Where lane 0's part of a register lies, counting registers through all the fragments.
        let place = |register: u32| {
            let (index, k) = position(0, register % registers * per_register * Self::PACKING);
            (register / registers * extent + index, k / Self::PACKING)
        };
        let mut set = |register: u32, value| {
            fragments[(register / registers) as usize].as_mut()[(register % registers) as usize] =
                value;
        };
        if per_register >= 2 {
            // Each register is a matrix of 8 lines of 16 bytes, and one `ldmatrix` brings four.
            let ((index, k), line) = (place(lane / 8), lane % 8);
            for first in (0..COUNT as u32 * registers).step_by(4) {
                let (more_index, more_k) = place(first);
                // SAFETY: the whole warp is here, and the slice has landed.
                let four: [u32; 4] = unsafe {
                    match tile.major {
                        Major::K => matrix::load(
                            tile.moved(index + line, k).moved(more_index, more_k).pointer(),
                        ),
                        Major::Mn => matrix::load_transposed(
                            tile.moved(index, k + line).moved(more_index, more_k).pointer(),
                        ),
                    }
                };
                let _: [(); 4] = from_fn(|i| set(first + i as u32, bytemuck::cast(four[i])));
            }
            return fragments;
        }
        let (index, k) = position(lane, 0);
        for register in 0..COUNT as u32 * registers {
            let (more_index, more_k) = place(register);
            // SAFETY: the whole warp is here, and the slice has landed.
            let value = unsafe { tile.moved(index, k).moved(more_index, more_k).pointer().read() };
            // The instruction would only cut off the low bits.
            let is_tf32 = I::A::TYPE == ElementType::Tf32;
            set(
                register,
                if is_tf32 {
                    bytemuck::cast(tf32::round_from(bytemuck::cast(value)))
                } else {
                    value
                },
            );
        }
        fragments
    }
}
