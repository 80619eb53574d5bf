//! Tensor cores with block-scaled 8-bit floats, through `mma.sync`.

use super::{
    WarpMath, WarpSums,
    mma_sync::MmaSync,
    variant::{Usual, Variant},
};
use crate::{
    accumulator::{PATCH_COLUMNS, PATCH_ROWS, RegisterTiles, Sealed, Staging},
    block_scaled::{BlockScales, Scaling},
    load::Transfer,
    options::OpClass,
    preparation::Preparation,
};
use core::{array::from_fn, mem};
use falchion_arch::{
    Target, hint,
    mma::{Atom, Mma},
};
use falchion_epilogue::Position;
use falchion_numeric::{e4m3, math::fma};
use falchion_tile::{Banking, RegisterTile, TileCursor, lane};

type Instruction = Mma<e4m3, e4m3, f32, 16, 8, 32>;
type Dense = MmaSync<Instruction, DOWN>;
/// The instructions down a warp's part and across it. There are no registers for more.
const DOWN: usize = 2;
const ACROSS: usize = PATCH_COLUMNS as usize / 8;

/// As [`MmaSync`], for a step of one block, whose sums are scaled as they are promoted.
#[derive(Debug)]
pub struct MmaBlockScaled;

// SAFETY: only `Dense` reads the stages.
unsafe impl WarpMath for MmaBlockScaled {
    type Element = e4m3;
    type Sum = f32;
    /// The tile's, and the step's.
    type Sums = [<Dense as WarpMath>::Sums; 2];
    type Fragments<A: Variant, B: Variant> = <Dense as WarpMath>::Fragments<A, B>;
    type Padding = ();
    type OtherA = Usual;
    type OtherB = Usual;
    type RowOfA<const K: usize> = [e4m3; K];
    type FeedOfA<X: Transfer> = X::Feed;
    type Params = [BlockScales; 2];

    const OP_CLASS: OpClass = OpClass::Mma;
    const TARGET: Target = Dense::TARGET;
    const SCALING: Option<Scaling> = Some(Scaling::Any);
    const BANKING: Banking = Dense::BANKING;
    const ROWS: u32 = Dense::ROWS;
    const DEPTH: u32 = Dense::DEPTH;
    const LOADS_AHEAD: bool = false;

    fn prepare(launch: &Preparation) -> Self::Params {
        BlockScales::of(launch)
    }

    #[inline(always)]
    unsafe fn load<A: Variant, B: Variant>(
        a: TileCursor,
        b: TileCursor,
        k: u32,
        last: &Self::Fragments<A, B>,
    ) -> Self::Fragments<A, B> {
        // SAFETY: the whole warp is here, and the slice has landed.
        unsafe { Dense::load::<A, B>(a, b, k, last) }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn multiply<A: Variant, B: Variant>(
        (a, b): &Self::Fragments<A, B>,
        [_, partial]: &mut Self::Sums,
    ) {
        for (a, partial) in a.iter().zip(partial) {
            b.iter().zip(partial).for_each(|(b, partial)| Instruction::multiply(a, b, partial));
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn end_step(
        [a, b]: &Self::Params,
        origin: Position,
        step: u32,
        [sums, partial]: &mut Self::Sums,
    ) {
        // Found afresh in each step, since there are no registers to keep twenty addresses in.
        let (row, column) = RegisterTile::position(hint::computed_here(lane().into()) as u32, 0);
        let at = origin.moved(row, column);
        // SAFETY: the operands are live, and a step is one of their blocks.
        let read = |of: &BlockScales, line| unsafe { of.at(of.line(at.batch, line), step).read() };
        let rows: [_; DOWN] =
            from_fn(|it| [0, 8].map(|down| read(a, at.row + it as u32 * PATCH_ROWS + down)));
        for across in 0..ACROSS {
            let columns = [0, 1].map(|it| read(b, at.column + across as u32 * 8 + it));
            for down in 0..DOWN {
                let (sums, partial) =
                    (&mut sums[down][across], mem::take(&mut partial[down][across]));
                *sums =
                    from_fn(|it| fma(rows[down][it / 2] * columns[it % 2], partial[it], sums[it]));
            }
        }
    }

    #[inline(always)]
    unsafe fn stage([sums, _]: &Self::Sums, patch: usize, staging: Staging<f32>) {
        // SAFETY: the whole warp is here, and the staging is free.
        unsafe { Dense::stage(sums, patch, staging) }
    }
}

impl Sealed for WarpSums<MmaBlockScaled> {}

impl RegisterTiles for WarpSums<MmaBlockScaled> {
    #[inline(always)]
    fn registers(&self) -> &[f32] {
        self.0[0].as_flattened().as_flattened()
    }

    #[inline(always)]
    fn registers_mut(&mut self) -> &mut [f32] {
        self.0[0].as_flattened_mut().as_flattened_mut()
    }
}
