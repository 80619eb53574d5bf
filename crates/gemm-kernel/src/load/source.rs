//! One dense operand, as TMA loads it into [`OperandTile`]s.

use crate::{
    batch::BatchStrides, cluster_shape::Sharers, description::Loading, preparation::Preparation,
    tile::Tile, view::View,
};
use bytemuck::Zeroable;
use falchion_arch::{
    Param, SharedPtr, field,
    mbarrier::Mbarrier,
    tma::{self, Eviction, TensorMap, TensorMapSpec},
    wgmma::{Descriptor, Major},
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

const SLAB: u32 = Descriptor::SLAB_ROWS;

/// The first `OPERAND` in global memory, or the second. The blocks of a cluster that need the same
/// part of it each load a share of its lines for all.
///
/// TMA is slow to make zeros, so a share may be trimmed of the rows that lie past the edge. What the
/// stage held before then makes sums that are never stored.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Source<const OPERAND: usize> {
    /// For a whole share, and for the rows that the last one has if k is the contiguous axis. One
    /// that a launch does not use is not encoded.
    whole: TensorMap,
    edge: TensorMap,
    planes: BatchStrides,
    /// Its m or n.
    extent: u32,
    major: Major,
    has_maps: [bool; 2],
    accepts_any_sums: bool,
    is_streamed: bool,
}

/// What one block loads of an operand in each step of a tile.
#[derive(Clone, Copy)]
pub struct Share {
    /// The tile's first index of m or n, and the plane of the tensor map.
    first: u32,
    plane: u32,
    /// The first line that it loads, of the stage or of each slab.
    offset: u32,
    /// Its indices of m or n, and whether those are fewer than a whole share's.
    rows: u32,
    is_edge: bool,
    major: Major,
    sharers: Sharers,
    /// The bytes that the shares of the whole cluster bring.
    pub(super) bytes: u32,
}

impl<const OPERAND: usize> Source<OPERAND> {
    /// What it needs of an operand of this type, of which a tile has this `extent` of m or n.
    pub const fn loading(element: ElementType, extent: usize) -> Loading {
        let may_be_mn = element.bits() == 16 && (extent as u32).is_multiple_of(SLAB);
        if may_be_mn { Loading::Tma } else { Loading::TmaAlongK }
    }

    /// For one launch.
    pub fn prepare(launch: &Preparation) -> Self {
        let (whole, edge, planes) = (Zeroable::zeroed(), Zeroable::zeroed(), BatchStrides::even(0));
        let accepts_any_sums = launch.accepts_any_sums;
        let Some(view) = launch.operands.as_ref().map(|operands| operands[OPERAND]) else {
            let (extent, major, has_maps) = (0, Major::K, [false; 2]);
            return Self {
                whole,
                edge,
                planes,
                extent,
                major,
                has_maps,
                accepts_any_sums,
                is_streamed: false,
            };
        };
        let (major, extent) = (launch.major(OPERAND), view.layout.shape().rows as u32);
        let all = if major == Major::K { launch.kernel.tile[OPERAND] } else { SLAB };
        let lines = all / launch.kernel.cluster.plane()[1 - OPERAND];
        let has_edge = major == Major::K && !extent.is_multiple_of(lines);
        let has_whole = extent >= lines || !has_edge || !accepts_any_sums;
        Self {
            whole: if has_whole { encode(launch, &view, major, lines) } else { whole },
            edge: if has_edge { encode(launch, &view, major, extent % lines) } else { edge },
            planes: view.plane_indices(),
            extent,
            major,
            has_maps: [has_whole, has_edge],
            accepts_any_sums,
            is_streamed: is_streamed(launch, OPERAND),
        }
    }

    /// Starts fetching each map that a first step may use, since finding out which would take longer.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn prefetch_maps(source: Param<'_, Self>) {
        if source.has_maps[0] {
            tma::prefetch_map(field!(source, Self, whole));
        }
        if source.has_maps[1] {
            tma::prefetch_map(field!(source, Self, edge));
        }
    }

    /// This block's share of a `tile` of `T`. Only if the launch accepts any sums may all be trimmed.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn share<T>(&self, tile: &Tile, is_trimmed: bool) -> Share {
        let (at, extent) = (tile.origin, tile.shape[OPERAND]);
        let (first, sharers) = ([at.row, at.column][OPERAND], tile.cluster.sharers(OPERAND));
        let major = if size_of::<T>() == 2 { self.major } else { Major::K };
        let is_trimmed = is_trimmed || !self.has_maps[0];
        let inside =
            if is_trimmed { self.extent.saturating_sub(first).min(extent) } else { extent };
        let (all, lines) = match major {
            Major::K => (inside, extent >> sharers.log),
            Major::Mn => (inside.next_multiple_of(SLAB), SLAB >> sharers.log),
        };
        let offset = sharers.index * lines;
        let rows = if major == Major::K { all.saturating_sub(offset).min(lines) } else { all };
        Share {
            first,
            plane: self.planes.offset(at.batch) as u32,
            offset,
            rows,
            is_edge: major == Major::K && rows < lines,
            major,
            sharers,
            bytes: all * Descriptor::ROW_BYTES,
        }
    }

    /// Loads this block's share of `tile`, trimmed as far as the launch allows.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[inline(always)]
    pub unsafe fn load_tile<T, const EXTENT: usize, Stage>(
        source: Param<'_, Self>,
        tile: &Tile,
        stages: &mut Producer<Stage>,
        part: impl Fn(SharedPtr<Stage>) -> SharedPtr<OperandTile<T, EXTENT>> + Copy,
    ) {
        if source.accepts_any_sums {
            stages.accept_leftovers();
        }
        // If the epilogue minds what it is shown, the first round of the stages does load the zeros.
        let (mut done, mut is_trimmed) = (0, source.accepts_any_sums);
        while done < tile.steps {
            let end = if is_trimmed { tile.steps } else { tile.steps.min(stages.depth()) };
            let (share, steps) = (source.share::<T>(tile, is_trimmed), tile.interleaved(done..end));
            // SAFETY: every block of the cluster trims the same steps.
            unsafe { Self::load(source, share, steps, stages, part) };
            (done, is_trimmed) = (end, true);
        }
    }

    /// Whether a launch may [trim](Self::share) every step.
    #[inline(always)]
    pub fn accepts_any_sums(&self) -> bool {
        self.accepts_any_sums
    }

    /// Starts loading a `share` of one `step` to its `part` of a stage, whose barrier is `full`. It is for a warp that
    /// loads several operands, each with k contiguous.
    ///
    /// # Safety
    /// One lane calls it, within [`Producer::fill`]. The rest is as for [`load`](Self::load).
    #[inline(always)]
    pub unsafe fn start<T, const EXTENT: usize>(
        source: Param<'_, Self>,
        (share, step): (Share, u32),
        part: SharedPtr<OperandTile<T, EXTENT>>,
        full: SharedPtr<Mbarrier>,
    ) {
        let (map, eviction) = (Self::map(source, share), Eviction::first_if(source.is_streamed));
        let at = [step * OperandTile::<T, EXTENT>::DEPTH, share.first + share.offset, share.plane];
        let to = OperandTile::part(part, share.offset);
        // SAFETY: the map's box is these lines of the share, which no other has.
        unsafe {
            match share.sharers.log {
                _ if share.rows == 0 => (),
                0 => tma::load_with(to, map, at, full, eviction),
                _ => tma::multicast_with(to, map, at, full, eviction, share.sharers.ranks),
            }
        }
    }

    #[inline(always)]
    fn map(source: Param<'_, Self>, share: Share) -> Param<'_, TensorMap> {
        if share.is_edge { field!(source, Self, edge) } else { field!(source, Self, whole) }
    }

    /// Loads a `share` of each of these `steps` to its `part` of a stage, in every block that needs it.
    ///
    /// # Safety
    /// The whole warp calls it, as does one in every block of the cluster, for its share of the same
    /// steps. The operand is live, and nothing else fills that part.
    #[inline(always)]
    pub unsafe fn load<T, const EXTENT: usize, Stage>(
        source: Param<'_, Self>,
        share: Share,
        steps: impl Iterator<Item = u32>,
        stages: &mut Producer<Stage>,
        part: impl Fn(SharedPtr<Stage>) -> SharedPtr<OperandTile<T, EXTENT>>,
    ) {
        let Share { first, plane, offset, rows, sharers, .. } = share;
        let (map, eviction) = (Self::map(source, share), Eviction::first_if(source.is_streamed));
        // Each kind of share has a loop of its own, since a small tile's steps have no time for branches.
        macro_rules! each_step {
            ($copy:path $(, $ranks:expr)?) => {{
                let along_k = steps.map(|step| step * OperandTile::<T, EXTENT>::DEPTH);
                let to = |stage, row| OperandTile::part(part(stage), offset + row);
                if share.major == Major::K && rows > 0 {
                    for k in along_k {
                        // SAFETY: the map's box is these lines of the share, which no other has.
                        stages.fill(share.bytes, |stage, full| unsafe {
                            $copy(to(stage, 0), map, [k, first + offset, plane], full, eviction $(, $ranks)?);
                        });
                    }
                } else {
                    // A swizzled line holds only 64 elements, so this major takes a copy for each slab.
                    let slabs = if size_of::<T>() == 2 { EXTENT as u32 / SLAB } else { 0 };
                    for k in along_k {
                        stages.fill(share.bytes, |stage, full| {
                            for row in (0..slabs).map(|slab| slab * SLAB).take_while(|&it| it < rows) {
                                let at = [first + row, k + offset, plane];
                                // SAFETY: as above, of each slab.
                                unsafe { $copy(to(stage, row), map, at, full, eviction $(, $ranks)?) };
                            }
                        });
                    }
                }
            }};
        }
        match sharers.log {
            0 => each_step!(tma::load_with),
            _ => each_step!(tma::multicast_with, sharers.ranks),
        }
    }
}

/// Whether this `operand` is by far the larger, and only a few clusters read each part of it. It should then
/// leave L2 to the other, and to the output.
pub(super) fn is_streamed(launch: &Preparation, operand: usize) -> bool {
    const MOST_READERS: u32 = 4;
    let rows = |index: usize| launch.operands.map_or(0, |all| all[index].layout.shape().rows);
    let [batch, tiles @ ..] = launch.tile_counts;
    batch == 1 && tiles[1 - operand] <= MOST_READERS && rows(operand) >= 4 * rows(1 - operand)
}

/// The map for this many `lines` of `view`, which run along its `major` axis.
fn encode(launch: &Preparation, view: &View, major: Major, lines: u32) -> TensorMap {
    let stored = if major == Major::K { view.stored() } else { view.transposed() };
    let rounds_to_tf32 = launch.kernel.operand == ElementType::Tf32;
    launch.encode(&TensorMapSpec { rounds_to_tf32, ..stored.tensor_map(Swizzle::Bytes128, lines) })
}
