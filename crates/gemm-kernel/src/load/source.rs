//! One dense operand, as TMA loads it into [`OperandTile`]s.

use crate::{batch::BatchStrides, description::Loading, preparation::Preparation, view::View};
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

/// An operand in global memory, of which a tile has `EXTENT` indices of m or n. Each of `BLOCKS`
/// blocks loads a share of those for all.
///
/// TMA is slow to make zeros, so a share may be trimmed of the rows that lie past the edge. What the
/// stage held before then makes sums that are never stored.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Source<const EXTENT: usize, const BLOCKS: u32> {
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
    /// The first index of m or n, and the plane of the tensor map.
    first: u32,
    plane: u32,
    /// The first row of the stage that it fills, and how many.
    offset: u32,
    rows: u32,
    major: Major,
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

impl<const EXTENT: usize, const BLOCKS: u32> Source<EXTENT, BLOCKS> {
    const COUNT: u32 = EXTENT as u32 / BLOCKS;

    /// What it needs of an operand of this type. Along m or n, a block loads whole slabs.
    pub const fn loading(element: ElementType) -> Loading {
        let may_be_mn = element.bits() == 16 && Self::COUNT.is_multiple_of(Descriptor::SLAB_ROWS);
        if may_be_mn { Loading::Tma } else { Loading::TmaAlongK }
    }

    /// For the launch's operand of this `index`.
    pub fn prepare(launch: &Preparation, index: usize) -> Self {
        let (whole, edge, planes) = (Zeroable::zeroed(), Zeroable::zeroed(), BatchStrides::even(0));
        let Some(view) = launch.operands.as_ref().map(|operands| operands[index]) else {
            return Self { whole, edge, planes, extent: 0, major: Major::K, has_maps: [false; 2] };
        };
        let (major, extent) = (launch.major(index), view.layout.shape().rows as u32);
        let has_edge = major == Major::K && !extent.is_multiple_of(Self::COUNT);
        let has_whole = extent >= Self::COUNT || !has_edge || !launch.accepts_any_sums;
        Self {
            whole: if has_whole { encode(launch, &view, major, Self::COUNT) } else { whole },
            edge: if has_edge { encode(launch, &view, major, extent % Self::COUNT) } else { edge },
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

    /// The share of the block of this `rank`, of a tile of `T` that starts at this `first` index of m
    /// or n in this matrix of the `batch`. Only if the launch accepts any sums may all be trimmed.
    #[inline(always)]
    pub fn share<T>(&self, [first, batch]: [u32; 2], rank: u32, is_trimmed: bool) -> Share {
        let may_be_mn = size_of::<T>() == 2 && Self::COUNT.is_multiple_of(Descriptor::SLAB_ROWS);
        let major = if may_be_mn { self.major } else { Major::K };
        let inside = self.extent.saturating_sub(first).min(EXTENT as u32);
        let all = match major {
            _ if !is_trimmed => EXTENT as u32,
            Major::K => inside,
            Major::Mn => inside.next_multiple_of(Descriptor::SLAB_ROWS),
        };
        let offset = rank * Self::COUNT;
        Share {
            first: first + offset,
            plane: self.planes.offset(batch) as u32,
            offset,
            rows: all.saturating_sub(offset).min(Self::COUNT),
            major,
            bytes: all * Descriptor::ROW_BYTES,
        }
    }

    /// Starts loading a `share` of one `step` to `tile`, in every block.
    ///
    /// # Safety
    /// The operand is live, and `tile` is free in every block until `full` has counted the bytes.
    /// If it `IS_ONE_COPY`, [so is the share](Share::is_one_copy).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T, const IS_ONE_COPY: bool>(
        source: Param<'_, Self>,
        (share, step): (Share, u32),
        tile: SharedPtr<OperandTile<T, EXTENT>>,
        full: SharedPtr<Mbarrier>,
    ) {
        let (major, k) = (
            if IS_ONE_COPY { Major::K } else { share.major },
            step * OperandTile::<T, EXTENT>::DEPTH,
        );
        let map = match major == Major::K && share.rows < Self::COUNT {
            true => field!(source, Self, edge),
            false => field!(source, Self, whole),
        };
        let copy = |row: u32, at| {
            let part = OperandTile::part(tile, share.offset + row);
            // SAFETY: the map's box is no larger than these rows of the share, which no other has.
            unsafe {
                match BLOCKS {
                    _ if !IS_ONE_COPY && row >= share.rows => (),
                    1 => tma::load(part, map, at, full),
                    _ => tma::multicast(part, map, at, full, (1 << BLOCKS) - 1),
                }
            }
        };
        match major {
            Major::K => copy(0, [k, share.first, share.plane]),
            // A swizzled row holds only 64 elements, so this major takes a copy for each slab.
            Major::Mn => (0..Self::COUNT / Descriptor::SLAB_ROWS).for_each(|slab| {
                let row = slab * Descriptor::SLAB_ROWS;
                copy(row, [share.first + row, k, share.plane]);
            }),
        }
    }
}

/// The map for one step of this many `rows` of `view`.
fn encode(launch: &Preparation, view: &View, major: Major, rows: u32) -> TensorMap {
    let spec = match major {
        Major::K => view.stored().tensor_map(Swizzle::Bytes128, rows),
        Major::Mn => view.transposed().tensor_map(Swizzle::Bytes128, Descriptor::SLAB_ROWS),
    };
    let rounds_to_tf32 = launch.kernel.operand == ElementType::Tf32;
    launch.encode(&TensorMapSpec { rounds_to_tf32, ..spec })
}
