//! The warps that load Q, K and V.

use super::{Block, Source, TmaParams};
use crate::schedule::Tile;
use falchion_arch::{
    Param, SharedPtr, field, grid,
    mbarrier::{Mbarrier, Phase},
    tma, warp,
};
use falchion_tile::{WideTile, publish_barriers};

impl<T, S: Copy, const WIDTH: usize, const ROWS: usize, const KEYS: usize>
    Block<'_, T, S, WIDTH, ROWS, KEYS>
{
    /// # Safety
    /// Every producer `warp` calls it once.
    #[inline(always)]
    pub(super) unsafe fn produce(&self, warp: u32) {
        Self::ROLES.become_producer();
        // SAFETY: each ring has one producer.
        unsafe {
            match warp {
                0 => self.load_queries(field!(self.params, TmaParams<S>, q)),
                1 => self.load_keys::<false>(field!(self.params, TmaParams<S>, k)),
                2 => self.load_keys::<true>(field!(self.params, TmaParams<S>, v)),
                _ => publish_barriers(),
            }
        }
    }

    /// Calls `load` with each of the block's tiles that has any step.
    #[inline(always)]
    fn each_tile(&self, source: Param<'_, Source>, mut load: impl FnMut(&Tile)) {
        tma::prefetch_map(field!(source, Source, map));
        grid::wait_for_previous();
        for id in self.params.params.schedule.tile_ids() {
            // SAFETY: the previous kernel has ended.
            let tile = unsafe { self.tile(id) };
            if !tile.steps().is_empty() {
                load(&tile);
            }
        }
    }

    #[inline(always)]
    unsafe fn load_queries(&self, source: Param<'_, Source>) {
        // SAFETY: this is the ring's producer.
        let mut stages = unsafe { self.q.producer(None) };
        self.each_tile(source, |tile| {
            let ([matrix, head, row], map) = (tile.row(0).at, field!(source, Source, map));
            // SAFETY: the stage is free. Rows of other sequences only give results that are dropped.
            stages.fill(WideTile::<T, ROWS, WIDTH>::BYTES, |stage, full| unsafe {
                WideTile::load(stage, 0, map, [row, source.plane(matrix, head)], full)
            });
        });
        stages.finish(false);
    }

    /// Loads K, or V if they `ARE_VALUES`, from each tile's last step to its first.
    #[inline(always)]
    unsafe fn load_keys<const ARE_VALUES: bool>(&self, source: Param<'_, Source>) {
        // SAFETY: this is the ring's producer.
        let mut stages = unsafe { if ARE_VALUES { self.v } else { self.k }.producer(None) };
        let (bytes, mut phase) = (WideTile::<T, KEYS, WIDTH>::BYTES, Phase::FIRST);
        let has_rows_past_end = self.params.params.keys.ends.is_given();
        self.each_tile(source, |tile| {
            for first in tile.steps().rev().map(|step| step * KEYS as u32) {
                // SAFETY: the stage is free.
                let copy =
                    |stage, barrier| unsafe { self.copy(source, (tile, first), stage, barrier) };
                let inside = tile.keys.len - first;
                if !(ARE_VALUES && has_rows_past_end && inside < KEYS as u32) {
                    stages.fill(bytes, copy);
                    continue;
                }
                // What lies past the end may be a NaN, which a weight of zero would not hide.
                // SAFETY: the warp has the stage to itself until it arrives, and `landed` always.
                stages.fill_by_lanes(|stage, full| unsafe {
                    if warp::elect() {
                        copy(stage, self.landed);
                        self.landed.arrive_expecting(bytes);
                    }
                    self.landed.wait(phase);
                    WideTile::clear_from(stage, inside);
                    tma::fence_shared_writes();
                    warp::sync();
                    full.arrive_for_warp();
                });
                phase = phase.flipped();
            }
        });
        stages.finish(false);
    }

    /// Starts loading the keys of `tile` from the `first` on.
    ///
    /// # Safety
    /// As for [`tma::load`].
    #[inline(always)]
    unsafe fn copy(
        &self,
        source: Param<'_, Source>,
        (tile, first): (&Tile, u32),
        stage: SharedPtr<WideTile<T, KEYS, WIDTH>>,
        barrier: SharedPtr<Mbarrier>,
    ) {
        let mut done = 0;
        while done < KEYS as u32 {
            // SAFETY: a box lies within one page, and past a plane's rows TMA gives zeros.
            unsafe {
                let at = match self.params.params.keys.locate(tile.keys, first + done) {
                    (true, [matrix, row]) => [row, source.plane(matrix, tile.key_head)],
                    (false, _) => [source.rows, 0],
                };
                WideTile::load(stage, done, field!(source, Source, map), at, barrier);
            }
            done += source.box_rows;
        }
    }
}

impl Source {
    #[inline(always)]
    fn plane(&self, matrix: u32, head: u32) -> u32 {
        matrix * self.plane_steps[0] + head * self.plane_steps[1]
    }
}
