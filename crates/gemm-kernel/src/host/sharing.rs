//! From a schedule to the shares of each launch.

use crate::{options::Schedule, tile_schedule::TileSchedule};
use falchion_tile::Divisor;

/// The kernel counts the steps of all of a launch's cut tiles in 31 bits.
const MOST_STEPS: u32 = (1 << 31) - 1;
/// Tiles this short wait for their stores, which every further multiprocessor makes faster.
const STEPS_BOUND_BY_STORES: u32 = 2;

/// How the tiles of one problem are shared out.
#[derive(Clone, Copy, Debug)]
pub struct Sharing {
    tiles: u32,
    steps: u32,
    resident: u32,
    cut: Cut,
}

/// What falls to the busiest cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// How many times the kernel is launched.
    pub launches: u32,
    /// How many clusters work at once.
    pub clusters: u32,
    /// Its tiles, and pieces of tiles.
    pub pieces: u64,
    /// Its steps in whole tiles.
    pub whole_steps: u64,
    /// Its steps in tiles that are cut.
    pub cut_steps: u64,
}

impl Workload {
    /// All its steps.
    pub fn steps(&self) -> u64 {
        self.whole_steps + self.cut_steps
    }
}

#[derive(Clone, Copy, Debug)]
enum Cut {
    None,
    /// Every tile, in launches of as many as there are slots for.
    Split {
        parts: u32,
        per_launch: u32,
    },
    /// Every tile, each by a cluster that has no other.
    InCluster {
        parts: u32,
    },
    /// The tiles of the last wave.
    Stream {
        tiles: u32,
        share: u32,
    },
}

impl Sharing {
    /// For `tiles` of this many `steps`, a device that holds this many `resident` clusters, and `room`
    /// for this many slots. What cannot be cut as `schedule` asks is cut less, or not at all.
    pub fn new(schedule: Schedule, tiles: u32, steps: u32, resident: u32, room: u32) -> Self {
        let cut = match schedule {
            Schedule::ClusterSplitK(parts) => Cut::InCluster { parts: parts.get() },
            _ if steps < 2 => Cut::None,
            Schedule::Whole => Cut::None,
            Schedule::SplitK(parts) => Self::split(parts.get().min(room), steps, room),
            Schedule::StreamK => Self::stream(tiles % resident, steps, resident, room),
        };
        Self { tiles, steps, resident, cut }
    }

    /// As [`new`](Self::new), but every tile goes through slots, in pieces of at most `longest` steps.
    /// If there is no `room` for the pieces of one tile, it takes more.
    pub(crate) fn always_cut(
        schedule: Schedule,
        longest: u32,
        [tiles, steps]: [u32; 2],
        resident: u32,
        room: u32,
    ) -> Self {
        let asked = if let Schedule::SplitK(parts) = schedule { parts.get().min(room) } else { 1 };
        let share = steps.div_ceil(asked.max(steps.div_ceil(longest))).max(1);
        let parts = steps.div_ceil(share).max(1);
        let per_launch = (room.min(MOST_STEPS / share) / parts).max(1);
        Self { tiles, steps, resident, cut: Cut::Split { parts, per_launch } }
    }

    /// The same tiles with nothing to sum, in no more slots. They are cut if it is `always_cut`.
    pub(super) fn without_steps(self, always_cut: bool) -> Self {
        let cut = match self.cut {
            Cut::Split { per_launch, .. } if always_cut => Cut::Split { parts: 1, per_launch },
            in_cluster @ Cut::InCluster { .. } => in_cluster,
            _ => Cut::None,
        };
        Self { steps: 0, cut, ..self }
    }

    fn split(most: u32, steps: u32, room: u32) -> Cut {
        let share = steps.div_ceil(most);
        match steps.div_ceil(share) {
            1 => Cut::None,
            parts => Cut::Split { parts, per_launch: room.min(MOST_STEPS / share) / parts },
        }
    }

    fn stream(tiles: u32, steps: u32, resident: u32, room: u32) -> Cut {
        let shares = resident.min((room + 1).saturating_sub(tiles));
        if tiles == 0 || shares <= tiles || steps > MOST_STEPS / (tiles + 1) {
            return Cut::None;
        }
        let share = (tiles * steps).div_ceil(shares);
        if share < steps { Cut::Stream { tiles, share } } else { Cut::None }
    }

    /// The schedule that it follows.
    pub fn schedule(&self) -> Schedule {
        match self.cut {
            Cut::None => Schedule::Whole,
            Cut::Split { parts, .. } => parts.try_into().map_or(Schedule::Whole, Schedule::SplitK),
            Cut::InCluster { parts } => {
                parts.try_into().map_or(Schedule::Whole, Schedule::ClusterSplitK)
            }
            Cut::Stream { .. } => Schedule::StreamK,
        }
    }

    /// The tiles of the whole batch.
    pub fn tiles(&self) -> u32 {
        self.tiles
    }

    /// The steps of each.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// How many tiles go through slots.
    pub fn cut_tiles(&self) -> u32 {
        match self.cut {
            Cut::None | Cut::InCluster { .. } => 0,
            Cut::Split { .. } => self.tiles,
            Cut::Stream { tiles, .. } => tiles,
        }
    }

    /// The most steps of a share of those.
    fn share(&self) -> u32 {
        match self.cut {
            Cut::None | Cut::InCluster { .. } => 0,
            Cut::Split { parts, .. } => self.steps.div_ceil(parts),
            Cut::Stream { share, .. } => share,
        }
    }

    /// How many slots of partial sums a launch needs.
    pub fn slots(&self) -> u32 {
        match self.cut {
            Cut::None | Cut::InCluster { .. } => 0,
            Cut::Split { parts, per_launch } => parts * per_launch.min(self.tiles),
            Cut::Stream { tiles, share } => (tiles * self.steps).div_ceil(share) + tiles - 1,
        }
    }

    /// Over all the launches.
    pub fn load(&self) -> Workload {
        self.launches().fold(Workload::default(), |total, (launch, clusters)| {
            let load = self.load_of(&launch, clusters);
            Workload {
                launches: total.launches + load.launches,
                clusters: total.clusters.max(clusters),
                pieces: total.pieces + load.pieces,
                whole_steps: total.whole_steps + load.whole_steps,
                cut_steps: total.cut_steps + load.cut_steps,
            }
        })
    }

    /// In one of the [`launches`](Self::launches).
    pub(crate) fn load_of(&self, launch: &TileSchedule, clusters: u32) -> Workload {
        let (clusters, steps) = match self.cut {
            Cut::InCluster { parts } => (clusters.min(self.resident), self.steps.div_ceil(parts)),
            _ => (clusters, self.steps),
        };
        let [tiles, shares] =
            [launch.whole, launch.shares].map(|it| u64::from(it.div_ceil(clusters)));
        Workload {
            launches: 1,
            clusters,
            pieces: tiles + shares + u64::from(matches!(self.cut, Cut::Stream { .. })),
            whole_steps: tiles * u64::from(steps),
            cut_steps: shares * u64::from(self.share()),
        }
    }

    /// The work of each launch, and the clusters that it is for.
    pub(crate) fn launches(self) -> impl Iterator<Item = (TileSchedule, u32)> {
        let per_launch = if let Cut::Split { per_launch, .. } = self.cut { per_launch } else { !0 };
        (0..self.tiles).step_by(per_launch as usize).map(move |first| self.launch(first))
    }

    fn launch(&self, first: u32) -> (TileSchedule, u32) {
        let (Self { tiles, steps, resident, .. }, share) = (*self, self.share().max(1));
        let schedule = |whole, cut, pitch, shares, heads_from| {
            let [pitch, share] = [pitch, share].map(Divisor::new);
            let (equal_pieces, abreast, apart) = (1, Divisor::ONE, 0);
            TileSchedule {
                steps,
                whole,
                cut,
                pitch,
                share,
                shares,
                heads_from,
                equal_pieces,
                abreast,
                apart,
            }
        };
        // More clusters than it takes to finish in the fewest waves would only compete for L2.
        let fewest = |pieces: u32| match steps {
            ..=STEPS_BOUND_BY_STORES => pieces.min(resident),
            _ => pieces.div_ceil(pieces.div_ceil(resident)),
        };
        match self.cut {
            Cut::None => (schedule(tiles, [tiles; 2], 1, 0, u32::MAX), fewest(tiles)),
            Cut::InCluster { .. } => (schedule(tiles, [tiles; 2], 1, 0, u32::MAX), tiles),
            Cut::Split { parts, per_launch } => {
                let end = tiles.min(first + per_launch);
                let shares = (end - first) * parts;
                let split = schedule(0, [first, end], parts * share, shares, u32::MAX);
                let equal_pieces = if parts * share == steps { parts } else { 1 };
                let (abreast, apart) = (Divisor::new(end - first), parts);
                (TileSchedule { equal_pieces, abreast, apart, ..split }, fewest(shares))
            }
            Cut::Stream { tiles: cut, .. } => {
                let (whole, shares) = (tiles - cut, (cut * steps).div_ceil(share));
                let workers = if whole > 0 { resident } else { shares };
                (schedule(whole, [whole, tiles], steps, shares, workers), workers)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use crate::{
        scheduler::{Persistent, PersistentParams, Raster, Scheduler, Worker},
        tile::Tile,
    };
    use core::num::NonZeroU32;
    use falchion_arch::Param;
    use std::{collections::BTreeSet, vec, vec::Vec};

    const ROOM: u32 = 20;

    /// Every step of every tile is summed once, and a tile's slots are those that are added up.
    fn check(schedule: Schedule, [rows, columns, band]: [u32; 3], steps: u32, resident: u32) {
        let context = std::format!("{schedule:?} of {rows}x{columns}x{steps} among {resident}");
        let sharing = Sharing::new(schedule, 2 * rows * columns, steps, resident, ROOM);
        let mut summed = vec![Vec::new(); 2 * (rows * columns) as usize];
        let mut interleaved = summed.clone();
        for (launch, count) in sharing.launches() {
            let params =
                PersistentParams { schedule: launch, raster: Raster::new([rows, columns], band) };
            let of_worker = |index| {
                let (params, worker) = (
                    Param::new(&params, 0),
                    Worker { index, count, tile: [1, 1], starts_early: false },
                );
                Persistent::tile_ids(params, worker)
                    .map(move |it| Persistent::tile(params, worker, it))
            };
            let mut tiles: Vec<Tile> = (0..count).flat_map(of_worker).collect();
            tiles.sort_by_key(|tile| tile.first_step);
            for &Tile { origin, first_step, steps, interleaved: (first, stride), .. } in &tiles {
                let place = ((origin.batch * rows + origin.row) * columns + origin.column) as usize;
                summed[place].extend(first_step..first_step + steps);
                interleaved[place].extend((0..steps).map(|turn| first + turn * stride));
                assert!(steps > 0, "{context}");
            }

            let mut used = BTreeSet::new();
            for number in launch.cut[0]..launch.cut[1] {
                let (first, rest) = launch.slots(number - launch.cut[0]);
                let own =
                    tiles.iter().filter(|it| it.origin == params.raster.origin(number, [1, 1]));
                let slots = || [first].into_iter().chain(rest.clone());
                assert!(own.map(|tile| tile.slot).eq(slots().map(Some)), "{context}");
                assert!(slots().all(|it| it < sharing.slots() && used.insert(it)), "{context}");
            }
            assert_eq!(used.len(), tiles.iter().filter_map(|tile| tile.slot).count(), "{context}");
            assert!(count <= resident && sharing.slots() <= ROOM, "{context}");
        }
        interleaved.iter_mut().for_each(|steps| steps.sort());
        assert_eq!(interleaved, summed, "{context}");
        assert!(summed.iter().all(|it| it.iter().copied().eq(0..steps)), "{context}");
    }

    #[test]
    fn every_step_is_summed_once_and_every_slot_is_added_once() {
        let splits = [1, 2, 3, 7, 1000].map(|it| Schedule::SplitK(NonZeroU32::new(it).unwrap()));
        for schedule in [Schedule::Whole, Schedule::StreamK].into_iter().chain(splits) {
            for grid in [[1, 1, 8], [7, 5, 3], [9, 2, 4], [3, 11, 1]] {
                for (steps, resident) in (1..30).flat_map(|a| (1..24).map(move |b| (a, b))) {
                    check(schedule, grid, steps, resident);
                }
            }
        }
    }
}
