//! The tilings of a dynamic kernel that are worth weighing.
//!
//! A width is worth it only if it is the narrowest that covers D in some number of waves. A rough cost
//! thins those out further, since a plan has microseconds for all its kernels.

use crate::residency::Residency;
use falchion_gemm_kernel::{Description, Limits, Tiling};
use smallvec::SmallVec;

/// Clusters of eight leave a tenth of the multiprocessors idle, and gain nothing over those of four.
const PLANES: [[u32; 2]; 5] = [[1, 1], [2, 1], [1, 2], [2, 2], [4, 1]];
const PIECES: [u32; 3] = [2, 3, 4];
/// How many are kept that sum whole tiles, and how many that cut them.
const KEPT: [usize; 2] = [5, 2];
/// What the stages and the staging's buffers have between them.
const SHARED_BYTES: u32 = 224 << 10;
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

type Fits = SmallVec<[Fit; 16]>;

/// The likeliest for `kernel`, which has these `limits`. One at least sums whole tiles.
pub(crate) fn likeliest(
    (kernel, limits): (&Description, &Limits),
    extents: Extents,
    residency: &Residency,
) -> Fits {
    let search = Search { rows: kernel.tile[0], limits, extents, residency };
    let (mut whole, mut cut) = (Fits::new(), Fits::new());
    // An orientation with no fast path seldom wins, so it gets little of the plan's time.
    let (planes, kept) =
        if extents.runs_along_rows { (&PLANES[..3], [1, 0]) } else { (&PLANES[..], KEPT) };
    planes.iter().for_each(|&plane| search.add(plane, 1, &mut whole));
    if limits.reduces_in_cluster && !extents.runs_along_rows {
        let pieces = PIECES.into_iter().take_while(|&pieces| extents.steps >= 2 * pieces);
        pieces.for_each(|pieces| search.add([1, 1], pieces, &mut cut));
    }
    for (fits, kept) in [&mut whole, &mut cut].into_iter().zip(kept) {
        fits.sort_by(|one, other| one.rough_cost.total_cmp(&other.rough_cost));
        fits.truncate(kept);
    }
    whole.append(&mut cut);
    whole
}

#[derive(Clone, Copy)]
struct Search<'a> {
    rows: u32,
    limits: &'a Limits,
    extents: Extents,
    residency: &'a Residency,
}

impl Search<'_> {
    /// Adds to `fits` the widths for clusters of this `plane` and so many `pieces`.
    fn add(&self, plane @ [down, across]: [u32; 2], pieces: u32, fits: &mut Fits) {
        let (Self { rows, extents, .. }, [step, widest]) = (*self, self.limits.columns);
        let step = pieces * if extents.runs_along_rows { 32 } else { step };
        let widest = widest / step * step;
        let filling = self.residency.filling(down * across * pieces);
        if filling == 0 || widest == 0 || extents.rows <= rows * (down - 1) {
            return;
        }
        let tall = extents.batch.saturating_mul(extents.rows.div_ceil(rows * down));
        let fewest = extents.columns.div_ceil(widest * across);
        let waves = tall.saturating_mul(fewest).div_ceil(filling);
        if pieces > 1 && waves > 1 {
            return;
        }
        let mut last = 0;
        let filled = [waves, waves.saturating_add(1)].map(|it| it.saturating_mul(filling) / tall);
        for count in [fewest, filled[0] / 2, filled[0], filled[1]] {
            let width = extents.columns.div_ceil(count.max(fewest)).div_ceil(across);
            let width = width.next_multiple_of(step);
            if width == last || extents.columns <= width * (across - 1) {
                continue;
            }
            last = width;
            let tiles = tall.saturating_mul(extents.columns.div_ceil(width * across));
            let waves = tiles.div_ceil(filling);
            let stages = self.stages(width, pieces, waves);
            let rough_cost = waves as f32 * self.rough_cost(width, plane, pieces);
            fits.push(Fit { tiling: Tiling::new(width, plane).stages(stages), pieces, rough_cost });
        }
    }

    /// As many as fit beside a whole tile of outputs, if those are enough; or else beside two buffers.
    fn stages(&self, width: u32, pieces: u32, waves: u32) -> u32 {
        let Self { rows, extents: Extents { slab, output_bytes, .. }, .. } = *self;
        let stage_bytes = (rows + width.next_multiple_of(slab)) * 128;
        let beside = |bytes: u32| SHARED_BYTES.saturating_sub(bytes) / stage_bytes;
        let tile_bytes = rows * (width / pieces).next_multiple_of(SUBTILE_COLUMNS) * output_bytes;
        // A consumer that waits for its staging holds up the next tile.
        let enough = if waves > 1 { 4 } else { 5 };
        let whole = beside(tile_bytes);
        if whole >= enough { whole } else { beside(tile_bytes.min(2 * rows * 128)) }
    }

    /// Of one tile, in the time that a step takes over 64 rows of one column.
    fn rough_cost(&self, width: u32, [down, across]: [u32; 2], pieces: u32) -> f32 {
        let [rows, width, down, across, pieces] =
            [self.rows, width, down, across, pieces].map(|it| it as f32);
        let (summing, loading) = (rows / 64.0 * width, rows / across + width / down);
        // Requests that are not multicast are merged on the way instead.
        let loading = if down * across == 1.0 { 0.7 * loading } else { loading };
        let step = summing.max(rows + width) + 0.1 * loading;
        step * self.extents.steps as f32 / pieces + 2.0 * summing + 100.0 * pieces
    }
}
