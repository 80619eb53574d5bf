//! From a schedule to the shares of each launch.

use crate::{Schedule, divisor::Divisor, scheduler::Deal};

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
pub struct Load {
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

impl Load {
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
            _ if steps < 2 => Cut::None,
            Schedule::Whole => Cut::None,
            Schedule::SplitK(parts) => Self::split(parts.get().min(room), steps, room),
            Schedule::StreamK => Self::stream(tiles % resident, steps, resident, room),
        };
        Self { tiles, steps, resident, cut }
    }

    /// As [`new`](Self::new), but every tile goes through slots, in pieces of at most `longest` steps.
    /// If there is no `room` for the pieces of one tile, it takes more.
    pub fn always_cut(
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

    /// How many tiles are cut.
    pub fn cut_tiles(&self) -> u32 {
        match self.cut {
            Cut::None => 0,
            Cut::Split { .. } => self.tiles,
            Cut::Stream { tiles, .. } => tiles,
        }
    }

    /// The most steps of a share of those.
    fn share(&self) -> u32 {
        match self.cut {
            Cut::None => 0,
            Cut::Split { parts, .. } => self.steps.div_ceil(parts),
            Cut::Stream { share, .. } => share,
        }
    }

    /// How many slots of partial sums a launch needs.
    pub fn slots(&self) -> u32 {
        match self.cut {
            Cut::None => 0,
            Cut::Split { parts, per_launch } => parts * per_launch.min(self.tiles),
            Cut::Stream { tiles, share } => (tiles * self.steps).div_ceil(share) + tiles - 1,
        }
    }

    /// Over all the launches.
    pub fn load(&self) -> Load {
        self.launches().fold(Load::default(), |total, (deal, clusters)| {
            let load = self.load_of(&deal, clusters);
            Load {
                launches: total.launches + load.launches,
                clusters: total.clusters.max(clusters),
                pieces: total.pieces + load.pieces,
                whole_steps: total.whole_steps + load.whole_steps,
                cut_steps: total.cut_steps + load.cut_steps,
            }
        })
    }

    /// In one of the [`launches`](Self::launches).
    pub(crate) fn load_of(&self, deal: &Deal, clusters: u32) -> Load {
        let [tiles, shares] = [deal.whole, deal.shares].map(|it| u64::from(it.div_ceil(clusters)));
        Load {
            launches: 1,
            clusters,
            pieces: tiles + shares + u64::from(matches!(self.cut, Cut::Stream { .. })),
            whole_steps: tiles * u64::from(self.steps),
            cut_steps: shares * u64::from(self.share()),
        }
    }

    /// The work of each launch, and the clusters that it is for.
    pub(crate) fn launches(self) -> impl Iterator<Item = (Deal, u32)> {
        let per_launch = if let Cut::Split { per_launch, .. } = self.cut { per_launch } else { !0 };
        (0..self.tiles).step_by(per_launch as usize).map(move |first| self.launch(first))
    }

    fn launch(&self, first: u32) -> (Deal, u32) {
        let (Self { tiles, steps, resident, .. }, share) = (*self, self.share().max(1));
        let deal = |whole, cut, pitch, shares, heads_from| {
            let [pitch, share] = [pitch, share].map(Divisor::new);
            Deal { whole, cut, pitch, share, shares, heads_from, equal_pieces: 1 }
        };
        // More clusters than it takes to finish in the fewest waves would only compete for L2.
        let fewest = |pieces: u32| match steps {
            ..=STEPS_BOUND_BY_STORES => pieces.min(resident),
            _ => pieces.div_ceil(pieces.div_ceil(resident)),
        };
        match self.cut {
            Cut::None => (deal(tiles, [tiles; 2], 1, 0, u32::MAX), fewest(tiles)),
            Cut::Split { parts, per_launch } => {
                let end = tiles.min(first + per_launch);
                let shares = (end - first) * parts;
                let deal = deal(0, [first, end], parts * share, shares, u32::MAX);
                let equal_pieces = if parts * share == steps { parts } else { 1 };
                (Deal { equal_pieces, ..deal }, fewest(shares))
            }
            Cut::Stream { tiles: cut, .. } => {
                let (whole, shares) = (tiles - cut, (cut * steps).div_ceil(share));
                let workers = if whole > 0 { resident } else { shares };
                (deal(whole, [whole, tiles], steps, shares, workers), workers)
            }
        }
    }
}
