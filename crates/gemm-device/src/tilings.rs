//! The tilings of a dynamic kernel that are worth weighing.
//!
//! A width is worth it only if it is the narrowest that covers D in some number of waves. A rough cost
//! thins those out further, since a plan has microseconds for all its kernels.

use crate::residency::Residency;
use falchion_gemm_kernel::{Description, Limits, Tiling};
use smallvec::SmallVec;

/// Each cluster, and how many of its widths are kept. The GPU merges the requests of nearby blocks, which does
/// as much as multicast, without its waits.
const PLANES: &[([u32; 2], usize)] = &[([1, 1], 3), ([2, 1], 1)];
/// It merges fewer for lines that start off a multiple of 128 bytes, so large clusters pay there.
const UNALIGNED_PLANES: &[([u32; 2], usize)] =
    &[([1, 1], 2), ([2, 2], 1), ([4, 1], 1), ([1, 4], 1), ([4, 2], 1)];
const PIECES: [u32; 3] = [2, 3, 4];
/// How many are kept that cut their tiles.
const CUTS: usize = 2;
/// What the stages and the staging's buffers have between them.
const SHARED_BYTES: u32 = 224 << 10;
/// More hide no more of the latency of a load.
const ENOUGH_STAGES: u32 = 5;
/// The columns of a buffer.
const SUBTILE_COLUMNS: u32 = 64;

/// A product in the orientation of a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Extents {
    pub(crate) batch: u32,
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) steps: u32,
    /// Whether D's elements are neighbours along the tile's rows. Its writer then needs whole subtiles,
    /// and has no fast path.
    pub(crate) runs_along_rows: bool,
    /// Whether the lines of both operands start at multiples of 128 bytes.
    pub(crate) is_aligned: bool,
    /// A stage has room for a multiple of so many columns.
    pub(crate) slab: u32,
    pub(crate) output_bytes: u32,
}

/// A tiling, and the pieces that its clusters cut a tile into.
#[derive(Clone, Copy)]
pub(crate) struct Fit {
    pub(crate) tiling: Tiling,
    pub(crate) pieces: u32,
    rough_cost: f32,
}

type Fits = SmallVec<[Fit; 12]>;

/// The likeliest for `kernel`, which has these `limits`. One at least sums whole tiles.
pub(crate) fn likeliest(
    (kernel, limits): (&Description, &Limits),
    extents: Extents,
    residency: &Residency,
) -> Fits {
    let search = Search {
        rows: kernel.tile[0],
        summed_rows: kernel.summed_rows(),
        first_stage_bytes: kernel.first_stage_bytes(),
        limits,
        extents,
        residency,
    };
    let planes = match extents {
        // An orientation with no fast path seldom wins, so it gets little of the plan's time.
        Extents { runs_along_rows: true, .. } => &[([1, 1], 1)],
        Extents { is_aligned: true, .. } => PLANES,
        _ => UNALIGNED_PLANES,
    };
    let mut fits = Fits::new();
    for &(plane, kept) in planes {
        let first = fits.len();
        search.add(plane, 1, &mut fits);
        keep_cheapest(&mut fits, first, kept);
        if let Some(&best) = fits.get(first).filter(|_| !extents.runs_along_rows) {
            fits.extend(search.other_stages(best));
        }
    }
    if limits.reduces_in_cluster && !extents.runs_along_rows {
        let first = fits.len();
        let pieces = PIECES.into_iter().take_while(|&pieces| extents.steps >= 2 * pieces);
        pieces.for_each(|pieces| search.add([1, 1], pieces, &mut fits));
        keep_cheapest(&mut fits, first, CUTS);
    }
    fits
}

/// Of the `fits` from the `first` on, keeps only so many.
fn keep_cheapest(fits: &mut Fits, first: usize, count: usize) {
    fits[first..].sort_unstable_by(|one, other| one.rough_cost.total_cmp(&other.rough_cost));
    fits.truncate(first + count);
}

#[derive(Clone, Copy)]
struct Search<'a> {
    rows: u32,
    summed_rows: u32,
    first_stage_bytes: u32,
    limits: &'a Limits,
    extents: Extents,
    residency: &'a Residency,
}

impl Search<'_> {
    /// Adds to `fits` the widths for clusters of this `plane` and so many `pieces`.
    fn add(&self, plane @ [down, across]: [u32; 2], pieces: u32, fits: &mut Fits) {
        let (Self { rows, extents, .. }, [step, widest]) = (*self, self.limits.columns);
        let step = match extents {
            Extents { runs_along_rows: true, .. } => step.max(32),
            // Lines that run across k start where a tile does, and are slow off a sector.
            Extents { slab: 2.., .. } => 16,
            _ => step,
        };
        let step = step * pieces;
        let widest = widest / step * step;
        let filling = self.residency.filling(down * across * pieces);
        if filling == 0 || widest == 0 || extents.rows <= rows * (down - 1) {
            return;
        }
        let tall = extents.batch.saturating_mul(extents.rows.div_ceil(rows * down));
        let fewest = extents.columns.div_ceil(widest * across);
        let waves = tall.saturating_mul(fewest).div_ceil(filling);
        // Large clusters leave multiprocessors idle, which only a short launch makes up for.
        if pieces > 1 && waves > 1 || down * across > 2 && waves > 2 {
            return;
        }
        let first = fits.len();
        let filled = [waves, waves.saturating_add(1)].map(|it| it.saturating_mul(filling) / tall);
        for count in [fewest, filled[0] / 2, filled[0], filled[1]] {
            let least = extents.columns.div_ceil(count.max(fewest)).div_ceil(across);
            // A stage is filled in whole slabs, so to use all of those may cost little.
            let in_slabs = least.next_multiple_of(extents.slab).min(widest);
            for width in [least, in_slabs].map(|it| it.next_multiple_of(step)) {
                let is_new = fits[first..].iter().all(|it| it.tiling.columns != width);
                if !is_new || extents.columns <= width * (across - 1) {
                    continue;
                }
                let tiles = tall.saturating_mul(extents.columns.div_ceil(width * across));
                let waves = tiles.div_ceil(filling);
                let tiling = Tiling::new(width, plane).stages(self.stages(width, pieces, waves));
                let rough_cost = waves as f32 * self.rough_cost(width, pieces);
                fits.push(Fit { tiling, pieces, rough_cost });
            }
        }
    }

    /// As many as fit beside a whole tile of outputs, if those are enough; or else beside two buffers.
    fn stages(&self, width: u32, pieces: u32, waves: u32) -> u32 {
        // A consumer that waits for its staging holds up the next tile.
        let enough = if waves > 1 { ENOUGH_STAGES - 1 } else { ENOUGH_STAGES };
        let [whole, beside_two, _] = self.stage_counts(width, pieces);
        if whole >= enough { whole } else { beside_two }
    }

    /// If the stages and the staging cannot both have enough, `fit` with more for the one that it gave less.
    fn other_stages(&self, fit: Fit) -> Option<Fit> {
        let [whole, _, most] = self.stage_counts(fit.tiling.columns, fit.pieces);
        let other = if fit.tiling.stages == whole { most } else { whole };
        let is_worth_it = (3..ENOUGH_STAGES).contains(&whole) && other != fit.tiling.stages;
        is_worth_it.then(|| Fit { tiling: fit.tiling.stages(other), ..fit })
    }

    /// How many fit beside a whole tile of outputs, beside two buffers, and beside one.
    fn stage_counts(&self, width: u32, pieces: u32) -> [u32; 3] {
        let Self { rows, extents: Extents { slab, output_bytes, .. }, .. } = *self;
        let stage_bytes = self.first_stage_bytes + width.next_multiple_of(slab) * 128;
        let tile_bytes = rows * (width / pieces).next_multiple_of(SUBTILE_COLUMNS) * output_bytes;
        [tile_bytes, 2 * rows * 128, rows * 128]
            .map(|bytes| SHARED_BYTES.saturating_sub(bytes.min(tile_bytes)) / stage_bytes)
    }

    /// Of one tile, in the time that a step takes over 64 rows of one column.
    fn rough_cost(&self, width: u32, pieces: u32) -> f32 {
        let loading = self.summed_rows + width.next_multiple_of(self.extents.slab);
        let [loading, summing, pieces] =
            [loading, self.summed_rows / 64 * width, pieces].map(|it| it as f32);
        let step = summing.max(loading) + 0.07 * loading;
        step * self.extents.steps as f32 / pieces + 2.0 * summing + 100.0 * pieces
    }
}
