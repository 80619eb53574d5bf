//! One dense operand, as TMA loads it into [`OperandTile`]s.

use crate::{
    batch::BatchStrides, cluster_shape::Sharers, description::Loading, preparation::Preparation,
    tile::Tile, view::View,
};
use bytemuck::Zeroable;
use falchion_arch::{
    Param, SharedPtr, field,
    mbarrier::Mbarrier,
    tma::{self, TensorMap, TensorMapSpec},
    wgmma::{Descriptor, Major},
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::OperandTile;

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
    pub bytes: u32,
}

impl Share {
    /// Whether each step takes exactly one copy.
    #[inline(always)]
    pub fn is_one_copy(&self) -> bool {
        self.major == Major::K && self.rows > 0
    }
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
        let Some(view) = launch.operands.as_ref().map(|operands| operands[OPERAND]) else {
            return Self { whole, edge, planes, extent: 0, major: Major::K, has_maps: [false; 2] };
        };
        let (major, extent) = (launch.major(OPERAND), view.layout.shape().rows as u32);
        let all = if major == Major::K { launch.kernel.tile[OPERAND] } else { SLAB };
        let lines = all / launch.kernel.cluster.plane()[1 - OPERAND];
        let has_edge = major == Major::K && !extent.is_multiple_of(lines);
        let has_whole = extent >= lines || !has_edge || !launch.accepts_any_sums;
        Self {
            whole: if has_whole { encode(launch, &view, major, lines) } else { whole },
            edge: if has_edge { encode(launch, &view, major, extent % lines) } else { edge },
            planes: view.plane_indices(),
            extent,
            major,
            has_maps: [has_whole, has_edge],
        }
    }

    /// Starts fetching each map that a first step may use, since finding out which would take longer.
    #[inline(always)]
    pub fn prefetch_maps(source: Param<'_, Self>) {
        if source.has_maps[0] {
            tma::prefetch_map(field!(source, Self, whole));
        }
        if source.has_maps[1] {
            tma::prefetch_map(field!(source, Self, edge));
        }
    }

    /// This block's share of a `tile` of `T`. Only if the launch accepts any sums may all be trimmed.
    #[inline(always)]
    pub fn share<T>(&self, tile: &Tile, is_trimmed: bool) -> Share {
        let (at, extent) = (tile.origin, tile.shape[OPERAND]);
        let (first, sharers) = ([at.row, at.column][OPERAND], tile.cluster.sharers(OPERAND));
        let major = if size_of::<T>() == 2 { self.major } else { Major::K };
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

    /// Starts loading a `share` of one `step` to `tile`, in every block that needs it.
    ///
    /// # Safety
    /// The operand is live, and `tile` is free in those blocks until `full` has counted the bytes.
    /// If it `IS_ONE_COPY`, [so is the share](Share::is_one_copy).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T, const EXTENT: usize, const IS_ONE_COPY: bool>(
        source: Param<'_, Self>,
        (share, step): (Share, u32),
        tile: SharedPtr<OperandTile<T, EXTENT>>,
        full: SharedPtr<Mbarrier>,
    ) {
        let Share { first, plane, offset, sharers, .. } = share;
        let k = step * OperandTile::<T, EXTENT>::DEPTH;
        let map = match share.is_edge {
            true => field!(source, Self, edge),
            false => field!(source, Self, whole),
        };
        let copy = |row: u32, at| {
            let part = OperandTile::part(tile, offset + row);
            // SAFETY: the map's box is no larger than these lines of the share, which no other has.
            unsafe {
                match sharers.log {
                    _ if !IS_ONE_COPY && row >= share.rows => (),
                    0 => tma::load(part, map, at, full),
                    _ => tma::multicast(part, map, at, full, sharers.ranks),
                }
            }
        };
        if IS_ONE_COPY || share.major == Major::K {
            copy(0, [k, first + offset, plane]);
        } else {
            // A swizzled line holds only 64 elements, so this major takes a copy for each slab.
            let slabs = (0..share.rows / SLAB).map(|slab| slab * SLAB);
            slabs.for_each(|row| copy(row, [first + row, k + offset, plane]));
        }
    }
}

/// The map for this many `lines` of `view`, which run along its `major` axis.
fn encode(launch: &Preparation, view: &View, major: Major, lines: u32) -> TensorMap {
    let stored = if major == Major::K { view.stored() } else { view.transposed() };
    let rounds_to_tf32 = launch.kernel.operand == ElementType::Tf32;
    launch.encode(&TensorMapSpec { rounds_to_tf32, ..stored.tensor_map(Swizzle::Bytes128, lines) })
}
