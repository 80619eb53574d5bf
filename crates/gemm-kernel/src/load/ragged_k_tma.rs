//! The load for groups along k.

use super::Load;
use crate::{
    config::{Cluster, TileShape},
    description::Loading,
    preparation::Preparation,
    ragged::Ragged,
    stage::{DenseStage, WgmmaElement},
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, SharedPtr, field,
    tma::{self, TensorMap, TensorMapSpec},
    wgmma::Descriptor,
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// The m or n, and the k, of a box.
const SLAB: u32 = Descriptor::SLAB_ROWS;

/// As [`Tma`](super::Tma), for [`RaggedK`](crate::RaggedK) and 16-bit operands whose k is not contiguous.
///
/// No other group's k may be read, since one NaN would spoil a sum. So the plane of a map is the k at which
/// a group starts, and its steps end where it does: the first one starts before the plane, where TMA gives zeros.
#[derive(Debug)]
pub struct RaggedKTma<T, Shape, Blocks = Cluster<1>>(PhantomData<(T, Shape, Blocks)>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RaggedKTmaParams {
    a: TensorMap,
    b: TensorMap,
}

// SAFETY: the stage and the tile have the same `M` and `N`, and a stage expects all their boxes.
unsafe impl<T: WgmmaElement, const M: usize, const N: usize, const BLOCKS: u32> Load
    for RaggedKTma<T, TileShape<M, N>, Cluster<BLOCKS>>
{
    type Stage = DenseStage<T, M, N>;
    type Params = RaggedKTmaParams;

    const WARPS: u32 = 2;
    const ELEMENT: ElementType = T::TYPE;
    const RAGGED: Option<Ragged> = Some(Ragged::K);
    const TILE: [u32; 3] = {
        assert!(size_of::<T>() == 2, "ragged k is for 16-bit operands");
        assert!(
            (N as u32).is_multiple_of(BLOCKS * SLAB),
            "each block loads whole slabs of 64 columns"
        );
        [M as u32, N as u32, SLAB]
    };
    const CLUSTER: Option<u32> = Some(BLOCKS);
    const LOADING: [Loading; 2] = [Loading::TmaAcrossK; 2];

    fn prepare(launch: &Preparation) -> RaggedKTmaParams {
        let [a, b] = [0, 1].map(|index| {
            let Some(operands) = launch.operands else { return Zeroable::zeroed() };
            let spec = operands[index].transposed().tensor_map(Swizzle::Bytes128, SLAB);
            let ([length, lines, _], [stride, _]) = (spec.extents, spec.strides);
            launch.encode(&TensorMapSpec {
                extents: [length, lines, lines],
                strides: [stride; 2],
                ..spec
            })
        });
        RaggedKTmaParams { a, b }
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, RaggedKTmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let (a, b) = (field!(params, RaggedKTmaParams, a), field!(params, RaggedKTmaParams, b));
        // SAFETY: the operands are live, and each has its own part of the stages.
        unsafe {
            match warp {
                0 => load_slabs(a, (tile, 0), stages, |it| field!(it, Self::Stage, a)),
                _ => load_slabs(b, (tile, 1), stages, |it| field!(it, Self::Stage, b)),
            }
        }
    }
}

/// Loads this block's share of one `operand` of `tile` to its `part` of each stage.
///
/// # Safety
/// As for [`Load::load`].
#[inline(always)]
unsafe fn load_slabs<T, const EXTENT: usize, Stage>(
    map: Param<'_, TensorMap>,
    (tile, operand): (&Tile, usize),
    stages: &mut Producer<Stage>,
    part: impl Fn(SharedPtr<Stage>) -> SharedPtr<OperandTile<T, EXTENT>>,
) {
    let ([start, length], sharers) =
        (tile.part_of_k.unwrap_or_default(), tile.cluster.sharers(operand));
    let (first, share) =
        ([tile.origin.row, tile.origin.column][operand], EXTENT as u32 >> sharers.log);
    for step in tile.steps() {
        let k = length.wrapping_sub((tile.steps - step) * SLAB);
        stages.fill(EXTENT as u32 * Descriptor::ROW_BYTES, |stage, full| {
            for row in (0..share / SLAB).map(|slab| sharers.index * share + slab * SLAB) {
                let (to, at) = (OperandTile::part(part(stage), row), [first + row, k, start]);
                // SAFETY: the lines that it reads are the group's, and no other block has this slab.
                unsafe {
                    match sharers.log {
                        0 => tma::load(to, map, at, full),
                        _ => tma::multicast(to, map, at, full, sharers.ranks),
                    }
                }
            }
        });
    }
}
