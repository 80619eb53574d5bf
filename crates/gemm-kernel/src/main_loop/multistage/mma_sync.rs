//! Tensor cores through `mma.sync`.

use super::{
    WarpMath,
    tile::{Arrangement, Orientation, Tile},
};
use crate::{
    OpClass,
    sealed::Sealed,
    writer::{PATCH_COLUMNS, PATCH_ROWS, StagingSlots, Sum},
};
use bytemuck::{Pod, Zeroable};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{Target, matrix, mma::Atom, warp, wgmma::Major};
use falchion_numeric::{Element, ElementType, Float, TypeTraits, tf32};

/// The instructions across a warp's part: all of them are 8 columns wide.
const ACROSS: usize = PATCH_COLUMNS as usize / 8;

/// A warp sums `DOWN` by 8 tiles of instruction `I`.
#[derive(Debug)]
pub struct MmaSync<I, const DOWN: usize>(PhantomData<I>);

impl<I, const DOWN: usize> Sealed for MmaSync<I, DOWN> {}

impl<I: Atom<A: Element, Sum: Sum>, const DOWN: usize> WarpMath for MmaSync<I, DOWN> {
    type Element = I::A;
    type Sum = I::Sum;
    type Sums = [[I::Sums; ACROSS]; DOWN];
    type Fragments<A: Orientation, B: Orientation> = ([I::FragmentA; DOWN], [I::FragmentB; ACROSS]);
    type Padding = ();

    const OP_CLASS: OpClass = OpClass::Mma;
    // Hopper's larger f64 shapes are known to be faster only there, so later GPUs are not given them.
    const TARGET: Target =
        if matches!(I::TARGET, Target::Sm90) { Target::Sm90a } else { I::TARGET };
    const ARRANGEMENT: Arrangement = Arrangement::Swizzled;
    const ROWS: u32 = {
        assert!(matches!(DOWN as u32 * I::M, 16 | 32 | 64), "a warp sums 16, 32 or 64 rows");
        assert!(size_of::<I::A>() > 2 || I::K == 16, "16-bit operands need the m16n8k16 shape");
        DOWN as u32 * I::M
    };
    const DEPTH: u32 = I::K;
    const COPY_SLICES: u32 = if size_of::<I::A>() == 8 { 2 } else { u32::MAX };

    #[inline(always)]
    unsafe fn load<A: Orientation, B: Orientation>(
        a: Tile,
        b: Tile,
        k: u32,
    ) -> Self::Fragments<A, B> {
        let b_position = |lane, element| {
            let (k, column) = I::b_position(lane, element);
            (column, k)
        };
        // SAFETY: the caller's promise.
        unsafe {
            (
                Self::fragments(a.moved(0, k), I::M, I::a_position),
                Self::fragments(b.moved(0, k), I::N, b_position),
            )
        }
    }

    #[inline(always)]
    fn multiply<A: Orientation, B: Orientation>(
        (a, b): &Self::Fragments<A, B>,
        sums: &mut Self::Sums,
    ) {
        // Back and forth, so that each instruction shares an operand with the one before it.
        for row in 0..DOWN {
            for step in 0..ACROSS {
                let column = if row % 2 == 0 { step } else { ACROSS - 1 - step };
                I::multiply(&a[row], &b[column], &mut sums[row][column]);
            }
        }
    }

    #[inline(always)]
    unsafe fn stage(sums: &Self::Sums, patch: usize, staging: StagingSlots<I::Sum>) {
        let down = (PATCH_ROWS / I::M) as usize;
        for (tile, sums) in (0..).zip(sums[patch * down..][..down].as_flattened()) {
            let (top, left) = (tile / ACROSS as u32 * I::M, tile % ACROSS as u32 * I::N);
            for (pair, &sums) in (0..).zip(sums.as_ref().as_chunks::<2>().0) {
                let (row, column) = I::sum_position(warp::lane_id(), 2 * pair);
                // SAFETY: the caller's promise; and each lane has its own slots.
                unsafe { staging.at(top + row, left + column).cast().write(sums) };
            }
        }
    }
}

impl<I: Atom<A: Element>, const DOWN: usize> MmaSync<I, DOWN> {
    /// The fragments of `COUNT` instructions that are `extent` apart along m or n. `position` gives
    /// the index along m or n, and the k, of each of a lane's elements.
    #[inline(always)]
    unsafe fn fragments<F: Pod + AsMut<[I::Register]>, const COUNT: usize>(
        tile: Tile,
        extent: u32,
        position: impl Fn(u32, u32) -> (u32, u32),
    ) -> [F; COUNT] {
        let mut fragments = <[F; COUNT]>::zeroed();
        let (lane, registers) =
            (warp::lane_id(), (size_of::<F>() / size_of::<I::Register>()) as u32);
        let per_register = (size_of::<I::Register>() / size_of::<I::A>()) as u32;
        // Where lane 0's part of a register lies, counting registers through all the fragments.
        let place = |register: u32| {
            let (index, k) = position(0, register % registers * per_register);
            (register / registers * extent + index, k)
        };
        let mut set = |register: u32, value| {
            fragments[(register / registers) as usize].as_mut()[(register % registers) as usize] =
                value;
        };
        if per_register == 2 {
            // Each register is an 8x8 matrix, and one `ldmatrix` brings four.
            let ((index, k), line) = (place(lane / 8), lane % 8);
            for first in (0..COUNT as u32 * registers).step_by(4) {
                let (more_index, more_k) = place(first);
                // SAFETY: the promise of `load`.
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
            // SAFETY: the promise of `load`.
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
