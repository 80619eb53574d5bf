//! Which cluster computes which tiles, and which of their steps along k.

use crate::{divisor::Divisor, sealed::Sealed};
use core::ops::Range;
use falchion_epilogue::Position;

/// A problem cut into tiles, each for one cluster.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tiling {
    /// The tiles across one matrix.
    columns: u32,
    /// The tiles of one matrix, and of one whole band.
    per_matrix: Divisor,
    per_band: Divisor,
    whole_bands: u32,
    /// The rows of tiles in a whole band, and in any band after those.
    heights: [Divisor; 2],
    /// The main loop's steps along k.
    pub(crate) steps: u32,
    pub(crate) deal: Deal,
}

/// The work of one launch: some tiles whole, and then some cut along k.
///
/// The steps of the cut tiles are laid end to end, and each worker takes an equal share. So a share
/// has a piece of one tile, and perhaps the head of the next. Each piece leaves its sums in a slot:
///
/// ```text
/// tiles    |     0     |     1     |     2     |
/// shares   |   0    |   1    |   2    |   3    |
/// slots    |   0    |1 |  4  |  2  |5 |   3    |
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Deal {
    /// The tiles before this one are summed whole. It is at most 2³¹.
    pub(crate) whole: u32,
    /// The first tile that is cut, and the one after the last.
    pub(crate) cut: [u32; 2],
    /// The steps from the start of one cut tile to that of the next. There may be a gap.
    pub(crate) pitch: Divisor,
    /// The steps of a share, which are fewer than a tile's.
    pub(crate) share: Divisor,
    pub(crate) shares: u32,
    /// If there are heads, the workers, each of which takes its own share's; otherwise `u32::MAX`.
    pub(crate) heads_from: u32,
    /// The pieces of each tile if all have the same length, and otherwise 1.
    pub(crate) equal_pieces: u32,
}

/// The number of one [`Task`] of a launch. It is all that need be held in registers meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Work(pub(crate) u32);

/// One tile, and the steps along k to sum for it.
pub(crate) struct Task {
    /// Where the tile of this number [lies](Tiling::corner) takes longer to find.
    pub(crate) tile: u32,
    /// A main loop sums these, or as many others that it takes [in turns](Tiling::in_turns).
    pub(crate) steps: Range<u32>,
    /// Where the sums go, unless they are those of all its steps.
    pub(crate) slot: Option<u32>,
}

/// A way to deal out tiles to clusters. Work has no steps only when k is zero for every tile.
pub trait Scheduler: Sealed {
    /// The share of one `worker` out of `workers`.
    #[doc(hidden)]
    fn work(tiling: Tiling, worker: u32, workers: u32) -> impl Iterator<Item = Work> + Clone;
}

/// Each cluster stays resident, and takes every n-th tile or piece of one, as the launch's
/// [`Schedule`](crate::Schedule) says. None ever waits for another.
///
/// Tiles are numbered in bands of a few rows, so that those in progress at one time form a near
/// square and share their operands in L2. Bands run in alternate directions, so that a band starts
/// on the columns of B that the last one ended on. A single wave has bands of one row.
///
/// ```text
///  0  2  4  6
///  1  3  5  7
/// 14 12 10  8
/// 15 13 11  9
/// ```
#[derive(Debug)]
pub struct Persistent;

impl Sealed for Persistent {}

impl Scheduler for Persistent {
    #[inline(always)]
    fn work(tiling: Tiling, worker: u32, workers: u32) -> impl Iterator<Item = Work> + Clone {
        let mut next = worker;
        core::iter::from_fn(move || {
            let work = Work(next);
            next += workers;
            tiling.deal.task(work, tiling.steps).0.then_some(work)
        })
    }
}

impl Tiling {
    /// For matrices with these rows and columns of tiles, in bands of this `height`.
    #[cfg(not(target_arch = "nvptx64"))]
    pub(crate) fn new([rows, columns]: [u32; 2], height: u32, steps: u32, deal: Deal) -> Self {
        let height = height.clamp(1, rows);
        Self {
            columns,
            per_matrix: Divisor::new(rows * columns),
            per_band: Divisor::new(height * columns),
            whole_bands: rows / height,
            heights: [height, (rows % height).max(1)].map(Divisor::new),
            steps,
            deal,
        }
    }

    #[inline(always)]
    pub(crate) fn task(&self, work: Work) -> Task {
        self.deal.task(work, self.steps).1
    }

    /// For a main loop that lets equal pieces take turns along k: the step that a task with these
    /// `steps` then starts at, and the distance to each next one.
    ///
    /// The pieces run side by side, so together they read long runs of each row, which memory serves
    /// faster than a line from here and a line from there.
    #[inline(always)]
    pub(crate) fn in_turns(&self, steps: &Range<u32>) -> (u32, u32) {
        let Deal { share, equal_pieces, .. } = self.deal;
        (if equal_pieces > 1 { share.divide(steps.start).0 } else { steps.start }, equal_pieces)
    }

    /// The first position of the tile with this `index`, if tiles have these `rows` and `columns`.
    #[inline(always)]
    pub(crate) fn corner(&self, index: u32, [rows, columns]: [u32; 2]) -> Position {
        let (batch, index) = self.per_matrix.divide(index);
        let (band, index) = self.per_band.divide(index);
        let [whole, last] = self.heights.map(|height| height.divide(index));
        let (along, down) = if band < self.whole_bands { whole } else { last };
        let column = if band.is_multiple_of(2) { along } else { self.columns - 1 - along };
        let row = band * self.heights[0].get() + down;
        Position::new(batch, row * rows, column * columns)
    }
}

impl Deal {
    /// Whether the launch has this `work`, and what that is if tiles have this many `steps`.
    ///
    /// It is no `Option`, since LLVM would fill a `None` with the last task's values, and so keep
    /// those in registers throughout a tile.
    #[inline(always)]
    fn task(&self, Work(index): Work, steps: u32) -> (bool, Task) {
        let Some(piece) = index.checked_sub(self.whole) else {
            return (true, Task { tile: index, steps: 0..steps, slot: None });
        };
        let (length, is_head) = (self.share.get(), piece >= self.heads_from);
        let share = if is_head { piece - self.heads_from } else { piece };
        if share >= self.shares {
            return (false, Task { tile: 0, steps: 0..0, slot: None });
        }
        let (tile, step) = self.pitch.divide((share + u32::from(is_head)) * length);
        let (steps, slot) = match is_head {
            true => (0..step, self.slot_of_head(tile)),
            false => (step..steps.min(step + length), share),
        };
        let has_head = (1..length).contains(&step) && self.cut[0] + tile < self.cut[1];
        (!is_head || has_head, Task { tile: self.cut[0] + tile, steps, slot: Some(slot) })
    }

    /// The slots of a `tile` of this many `steps`, counting from the first that is cut: that of its
    /// first piece, and those of the rest in order.
    #[inline(always)]
    pub(crate) fn slots(&self, tile: u32, steps: u32) -> (u32, Range<u32>) {
        let start = tile * self.pitch.get();
        let ((first, within), (last, _)) =
            (self.share.divide(start), self.share.divide(start + steps.saturating_sub(1)));
        (if within == 0 { first } else { self.slot_of_head(tile) }, first + 1..last + 1)
    }

    /// The first cut tile has no head.
    #[inline(always)]
    fn slot_of_head(&self, tile: u32) -> u32 {
        self.shares + tile - 1
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use crate::{Schedule, host::Sharing};
    use core::num::NonZeroU32;
    use std::{collections::BTreeSet, vec, vec::Vec};

    const ROOM: u32 = 20;

    /// Every step of every tile is summed once, and a tile's slots are those that are added up.
    fn check(schedule: Schedule, [rows, columns, band]: [u32; 3], steps: u32, resident: u32) {
        let context = std::format!("{schedule:?} of {rows}x{columns}x{steps} among {resident}");
        let sharing = Sharing::new(schedule, 2 * rows * columns, steps, resident, ROOM);
        let mut summed = vec![Vec::new(); 2 * (rows * columns) as usize];
        let mut in_turns = summed.clone();
        for (deal, workers) in sharing.launches() {
            let tiling = Tiling::new([rows, columns], band, steps, deal);
            let place = |work: &Task| {
                let Position { batch, row, column, .. } = tiling.corner(work.tile, [1, 1]);
                ((batch * rows + row) * columns + column) as usize
            };
            let shares = (0..workers).flat_map(|worker| Persistent::work(tiling, worker, workers));
            let mut dealt: Vec<_> = shares.map(|work| tiling.task(work)).collect();
            dealt.sort_by_key(|work| work.steps.start);
            dealt.iter().for_each(|work| summed[place(work)].extend(work.steps.clone()));
            for work in &dealt {
                let (first, stride) = tiling.in_turns(&work.steps);
                let turns = (first..).step_by(stride as usize).take(work.steps.len());
                in_turns[place(work)].extend(turns);
            }
            assert!(dealt.iter().all(|work| !work.steps.is_empty()), "{context}");

            let mut used = BTreeSet::new();
            for tile in deal.cut[0]..deal.cut[1] {
                let (first, rest) = deal.slots(tile - deal.cut[0], steps);
                let own = dealt.iter().filter(|work| work.tile == tile);
                let slots = || [first].into_iter().chain(rest.clone());
                assert!(own.map(|work| work.slot).eq(slots().map(Some)), "{context}");
                assert!(slots().all(|it| it < sharing.slots() && used.insert(it)), "{context}");
            }
            assert_eq!(used.len(), dealt.iter().filter_map(|work| work.slot).count(), "{context}");
            assert!(workers <= resident && sharing.slots() <= ROOM, "{context}");
        }
        in_turns.iter_mut().for_each(|steps| steps.sort());
        assert_eq!(in_turns, summed, "{context}");
        assert!(summed.iter().all(|it| it.iter().copied().eq(0..steps)), "{context}");
    }

    #[test]
    fn every_step_is_dealt_once_and_every_slot_is_added_once() {
        let splits = [1, 2, 3, 7, 1000].map(|it| Schedule::SplitK(NonZeroU32::new(it).unwrap()));
        for schedule in [Schedule::Whole, Schedule::StreamK].into_iter().chain(splits) {
            for grid in [[1, 1, 8], [7, 5, 3], [9, 2, 4], [3, 11, 1]] {
                for (steps, resident) in (1..30).flat_map(|a| (1..24).map(move |b| (a, b))) {
                    check(schedule, grid, steps, resident);
                }
            }
        }
    }

    #[test]
    fn a_band_starts_where_the_last_one_ended() {
        let (deal, _) = Sharing::new(Schedule::Whole, 16, 1, 1, ROOM).launches().next().unwrap();
        let corners = (6..11).map(|tile| Tiling::new([4, 4], 2, 1, deal).corner(tile, [1, 1]));
        let turn: Vec<_> = corners.map(|corner| (corner.row, corner.column)).collect();
        assert_eq!(turn, [(0, 3), (1, 3), (2, 3), (3, 3), (2, 2)]);
    }
}
