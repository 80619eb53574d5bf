//! The loop over k for the types that wgmma lacks.

use super::{
    Math,
    warp::{AlongMn, Usual, Variant, WarpMath, WarpSums},
};
use crate::{options::OpClass, preparation::Preparation, stage::BoxStage, tile::Tile};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{Param, field, hint, warp, wgmma::Major};
use falchion_tile::{Banking, Consumer, TileCursor};

/// Each of 4 or 8 warps sums its part of a tile by math `W`, from the stages of a [`BoxTma`](crate::BoxTma).
/// Unlike [`Multistage`](crate::Multistage)'s, they copy nothing and never wait for each other.
///
/// With several `SLICES`, so many warps take turns along k for each part, and the writer is
/// [`SlicedReduce`](crate::SlicedReduce).
#[derive(Debug)]
pub struct ByWarps<W, const SLICES: u32 = 1>(PhantomData<W>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByWarpsParams<P> {
    math: P,
    majors: [Major; 2],
}

// SAFETY: each stage is released once, after the warp's last load from it.
unsafe impl<W, const M: usize, const N: usize, const K: usize, const SLICES: u32>
    Math<BoxStage<W::Element, M, N, K>> for ByWarps<W, SLICES>
where
    W: WarpMath<OtherA = AlongMn, OtherB = AlongMn, Padding = ()>,
{
    type Accumulator = WarpSums<W>;
    type Params = ByWarpsParams<W::Params>;

    const OP_CLASS: OpClass = W::OP_CLASS;
    const K_SLICES: u32 = {
        assert!(
            SLICES.is_power_of_two() && SLICES * W::DEPTH <= K as u32,
            "a step has a slice for each warp"
        );
        SLICES
    };

    fn prepare(launch: &Preparation) -> Self::Params {
        ByWarpsParams { math: W::prepare(launch), majors: launch.majors }
    }

    #[inline(always)]
    unsafe fn sum(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<BoxStage<W::Element, M, N, K>>,
        WarpSums(sums): &mut WarpSums<W>,
        last_issued: impl Fn(),
    ) {
        let math = &params.get().math;
        // SAFETY: the variants are those of the operands that fill the stages.
        *sums = unsafe {
            match params.majors {
                [Major::K, Major::K] => {
                    sum::<W, Usual, Usual, M, N, K>(math, tile, [warp, SLICES], stages)
                }
                [Major::K, Major::Mn] => {
                    sum::<W, Usual, AlongMn, M, N, K>(math, tile, [warp, SLICES], stages)
                }
                [Major::Mn, Major::K] => {
                    sum::<W, AlongMn, Usual, M, N, K>(math, tile, [warp, SLICES], stages)
                }
                [Major::Mn, Major::Mn] => {
                    sum::<W, AlongMn, AlongMn, M, N, K>(math, tile, [warp, SLICES], stages)
                }
            }
        };
        last_issued();
    }
}

/// # Safety
/// As for [`Math::sum`], and the stages hold these variants.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn sum<
    W: WarpMath,
    A: Variant,
    B: Variant,
    const M: usize,
    const N: usize,
    const K: usize,
>(
    math: &W::Params,
    tile: &Tile,
    [warp, slices]: [u32; 2],
    stages: &mut Consumer<BoxStage<W::Element, M, N, K>>,
) -> W::Sums {
    // Otherwise every variant's addresses in the stages would be held throughout.
    let (warp, across) = (hint::computed_here(warp.into()) as u32, N as u32 / W::COLUMNS);
    let per_slice = M as u32 / W::ROWS * across;
    let (warp, own_k) = (warp % per_slice, warp / per_slice % slices * W::DEPTH);
    let [row, column] = [warp / across * W::ROWS, warp % across * W::COLUMNS];
    let (origin, bytes) = (tile.origin.moved(row, column), size_of::<W::Element>() as u32);
    let (mut sums, mut loaded) = (W::Sums::zeroed(), W::start::<A, B>(math));
    // A consumer has fewer registers than a warp of `Multistage`.
    let loads_ahead = W::LOADS_AHEAD && W::SUM_REGISTERS <= 64;
    for step in tile.interleaved(0..tile.steps) {
        let stage = stages.wait_full();
        let stage = stages.stage(stage);
        let (a, b) = (
            field!(stage, BoxStage<W::Element, M, N, K>, a),
            field!(stage, BoxStage<W::Element, M, N, K>, b),
        );
        let a = TileCursor::new(a.cast(), Banking::Boxes, A::MAJOR, [M as u32, K as u32], bytes)
            .moved(row, own_k);
        let b = TileCursor::new(b.cast(), Banking::Boxes, B::MAJOR, [N as u32, K as u32], bytes)
            .moved(column, own_k);
        // SAFETY: the stage is full, and the lanes have met since they last read it.
        unsafe {
            for slice in 0..K as u32 / (W::DEPTH * slices) {
                let next = W::load::<A, B>(a, b, slice * W::DEPTH * slices, &loaded);
                W::multiply::<A, B>(if loads_ahead { &loaded } else { &next }, &mut sums);
                loaded = next;
            }
            warp::sync();
            stages.release();
            W::end_step(math, origin, step, &mut sums);
        }
    }
    if loads_ahead {
        W::multiply::<A, B>(&loaded, &mut sums);
    }
    // SAFETY: the whole warp is here, and the operands are live.
    unsafe { W::finish(math, origin, tile, &mut sums) };
    sums
}
