//! The ring of stages, and the loop over k, in which copies and products alternate.

use crate::{
    load::{Feeder, GlobalOperand, Held, Transfer},
    math::warp::{Usual, Variant, VariantChoice, WarpMath},
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{SharedPtr, field, grid, hint, thread, warp::WARP_SIZE, wgmma::Major};
use falchion_epilogue::Position;
use falchion_numeric::{TypeTraits, rolled};
use falchion_tile::TileCursor;

#[repr(C, align(128))]
struct TileStorage<W: WarpMath, Row, const EXTENT: usize> {
    rows: [Row; EXTENT],
    padding: [W::Padding; EXTENT],
}

/// The operands of one step.
#[repr(C)]
struct Stage<W: WarpMath, const M: usize, const N: usize, const K: usize> {
    a: TileStorage<W, W::RowOfA<K>, M>,
    b: TileStorage<W, [W::Element; K], N>,
}

/// Calls a method that is generic over the variants of A and B, with those that the operands need.
macro_rules! with_variants {
    ($ring:ident.$method:ident $arguments:tt) => {{
        let [a, b] = $ring.operands;
        match (W::OtherA::choose(a, W::Element::TYPE), W::OtherB::choose(b, W::Element::TYPE)) {
            (VariantChoice::Usual, VariantChoice::Usual) => $ring.$method::<Usual, Usual> $arguments,
            (VariantChoice::Usual, VariantChoice::Other) => $ring.$method::<Usual, W::OtherB> $arguments,
            (VariantChoice::Other, VariantChoice::Usual) => $ring.$method::<W::OtherA, Usual> $arguments,
            (VariantChoice::Other, VariantChoice::Other) => $ring.$method::<W::OtherA, W::OtherB> $arguments,
        }
    }};
}

/// The stages of a block, and the operands that fill them.
pub(super) struct Ring<
    'a,
    W: WarpMath,
    const M: usize,
    const N: usize,
    const K: usize,
    const SLICES: u32,
    const STAGES: usize,
    X,
> {
    operands: &'a [GlobalOperand; 2],
    math: &'a W::Params,
    stages: SharedPtr<[Stage<W, M, N, K>; STAGES]>,
    transfer: PhantomData<X>,
}

impl<
    'a,
    W: WarpMath,
    const M: usize,
    const N: usize,
    const K: usize,
    const SLICES: u32,
    const STAGES: usize,
    X: Transfer,
> Ring<'a, W, M, N, K, SLICES, STAGES, X>
{
    /// The warps that hold a tile's sums of one slice of k.
    const WARPS: u32 = M as u32 / W::ROWS * (N as u32 / W::COLUMNS);
    pub(super) const THREADS: u32 = Self::WARPS * SLICES * WARP_SIZE;
    pub(super) const STAGE_BYTES: u32 = size_of::<Stage<W, M, N, K>>() as u32;

    #[inline(always)]
    pub(super) fn new(
        operands: &'a [GlobalOperand; 2],
        math: &'a W::Params,
        shared: SharedPtr<u8>,
    ) -> Self {
        Self { operands, math, stages: shared.cast(), transfer: PhantomData }
    }

    /// Starts filling all stages but the last with the first steps of `tile`.
    ///
    /// # Safety
    /// The whole block calls it, those stages are free, and the copies are asynchronous.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn fill(&self, tile: &Tile) {
        let held = &mut Zeroable::zeroed();
        // SAFETY: the stages are free, and asynchronous copies leave nothing in `held`.
        unsafe { with_variants!(self.fill_as(tile, held)) };
    }

    /// This lane's part of this `warp`'s sums of `tile`.
    ///
    /// # Safety
    /// The whole block calls it. The stages are free, but for those that were [filled](Self::fill)
    /// if it `is_filled`.
    #[inline(always)]
    pub(super) unsafe fn sum(&self, tile: &Tile, warp: u32, is_filled: bool) -> W::Sums {
        // SAFETY: every thread has the same operands, and so takes the same variants.
        unsafe { with_variants!(self.sum_as(tile, warp, is_filled)) }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn tiles<A: Variant, B: Variant>(&self, stage: u32) -> (TileCursor, TileCursor) {
        let (stage, bytes) = (self.stages.at(stage), size_of::<W::Element>() as u32);
        let (a, b) = (field!(stage, Stage<W, M, N, K>, a), field!(stage, Stage<W, M, N, K>, b));
        let a = TileCursor::new(a.cast(), W::BANKING, A::MAJOR, [M as u32, K as u32], bytes);
        let a = if W::IS_SPARSE || W::IS_QUANTISED {
            a.banded(size_of::<W::RowOfA<K>>() as u32)
        } else {
            a
        };
        (a, TileCursor::new(b.cast(), W::BANKING, B::MAJOR, [N as u32, K as u32], bytes))
    }

    /// For `tile`, from this many steps `further` on.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn feeds<A: Variant, B: Variant>(&self, tile: &Tile, further: u32) -> (W::FeedOfA<X>, X::Feed) {
        let Position { batch, row, column, .. } = tile.origin;
        let ((a, b), k) = (self.tiles::<A, B>(0), (tile.first_step + further) * K as u32);
        let groups = tile.part_of_k.map(|part| self.operands.map(|it| it.part_of_k(part)));
        let [of_a, of_b] = groups.as_ref().unwrap_or(self.operands);
        (
            Feeder::new(of_a, A::MAJOR, a, Self::THREADS, [batch, row, k]),
            Feeder::new(of_b, B::MAJOR, b, Self::THREADS, [batch, column, k]),
        )
    }

    /// [`fill`](Self::fill) in these variants, by any transfer. It gives the feeds.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn fill_as<A: Variant, B: Variant>(
        &self,
        tile: &Tile,
        [held_a, held_b]: &mut [Held; 2],
    ) -> (W::FeedOfA<X>, X::Feed) {
        let (mut feed_a, mut feed_b) = self.feeds::<A, B>(tile, 0);
        if X::STARTS_EARLY {
            grid::wait_for_previous();
            grid::let_next_start();
        }
        // Copies that come in two forms are too long to write out for each stage, or to make for no step.
        for stage in 0..if X::IS_ALIGNED { STAGES as u32 - 1 } else { rolled(STAGES as u32 - 1) } {
            let (a, b) = self.tiles::<A, B>(stage);
            if X::IS_ALIGNED || stage < tile.steps {
                // SAFETY: the stage is free, and is not read until these copies have landed.
                unsafe {
                    feed_a.start(a, held_a, 0, 1);
                    feed_b.start(b, held_b, 0, 1);
                }
            }
            X::commit();
        }
        (feed_a, feed_b)
    }

    /// [`sum`](Self::sum) in these variants.
    ///
    /// While one slice is multiplied a share of a later step is copied and, where registers allow,
    /// the next slice is loaded, across the barrier too.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn sum_as<A: Variant, B: Variant>(
        &self,
        tile: &Tile,
        warp: u32,
        is_filled: bool,
    ) -> W::Sums {
        let (tiles, slices) = (|stage| self.tiles::<A, B>(stage), K as u32 / (W::DEPTH * SLICES));
        let across = N as u32 / W::COLUMNS;
        // Otherwise every variant's addresses in the stages would be held throughout, too.
        let warp = if W::HOLDS_WARP_INDEX { hint::computed_here(warp.into()) as u32 } else { warp };
        let (warp, own_k) = (warp % Self::WARPS, warp / Self::WARPS % SLICES * W::DEPTH);
        let corner = (warp / across * W::ROWS, warp % across * W::COLUMNS);
        let (origin, mut held) = (tile.origin.moved(corner.0, corner.1), Zeroable::zeroed());
        let (mut sums, mut loaded) = (W::Sums::zeroed(), W::start::<A, B>(self.math));
        // SAFETY: a stage is filled only after the barrier that follows its last read, and is read
        // only after the barrier that follows its landing.
        unsafe {
            let (mut feed_a, mut feed_b) = match is_filled {
                true => self.feeds::<A, B>(tile, STAGES as u32 - 1),
                false => self.fill_as::<A, B>(tile, &mut held),
            };
            let [mut held_a, mut held_b] = held;
            let copy_slices = slices.min(match (A::MAJOR, B::MAJOR) {
                _ if !X::IS_ALIGNED => 1,
                (Major::Mn, Major::Mn) => W::COPY_SLICES_ALONG_MN,
                _ => W::COPY_SLICES,
            });
            let (mut reading, mut filling) = (0, STAGES as u32 - 1);
            for step in tile.first_step..tile.first_step + tile.steps {
                let ((a, b), (next_a, next_b)) = (tiles(reading), tiles(filling));
                feed_a.land(a, &held_a);
                feed_b.land(b, &held_b);
                X::wait_for_oldest::<STAGES>();
                thread::sync_threads();
                let (a, b) = (a.moved(corner.0, own_k), b.moved(corner.1, own_k));
                let left = self.operands[0].extents[1].wrapping_sub(step * K as u32);
                if !X::IS_ALIGNED && left <= K as u32 - W::DEPTH * SLICES {
                    // Small products are the unaligned copy's, and half of such a one may be this last step's zeros.
                    for slice in 0..rolled(left.div_ceil(W::DEPTH * SLICES)) {
                        let next = W::load::<A, B>(a, b, slice * W::DEPTH * SLICES, &loaded);
                        W::multiply::<A, B>(
                            if W::LOADS_AHEAD { &loaded } else { &next },
                            &mut sums,
                        );
                        loaded = next;
                    }
                    break;
                }
                for slice in 0..slices {
                    let next = W::load::<A, B>(a, b, slice * W::DEPTH * SLICES, &loaded);
                    if X::IS_ALIGNED || step + STAGES as u32 <= tile.steps().end {
                        feed_a.start(next_a, &mut held_a, slice, copy_slices);
                        feed_b.start(next_b, &mut held_b, slice, copy_slices);
                    }
                    W::multiply::<A, B>(if W::LOADS_AHEAD { &loaded } else { &next }, &mut sums);
                    loaded = next;
                }
                X::commit();
                W::end_step(self.math, origin, step, &mut sums);
                (filling, reading) = (reading, (reading + 1) % STAGES as u32);
            }
        }
        if W::LOADS_AHEAD {
            W::multiply::<A, B>(&loaded, &mut sums);
        }
        // SAFETY: the whole warp is here, and the operands are live.
        unsafe { W::finish(self.math, origin, tile, &mut sums) };
        sums
    }
}
