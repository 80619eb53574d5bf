//! The load for tiles that each have their own number of columns.

use super::Load;
use crate::{
    description::Loading,
    preparation::Preparation,
    ragged::{BOX_ROWS, Ragged},
    stage::Stage,
    tile::Tile,
};
use bytemuck::Zeroable;
use core::marker::PhantomData;
use falchion_arch::{
    Param, field,
    tma::{self, TensorMap},
    wgmma::Descriptor,
};
use falchion_array::Swizzle;
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

/// The [dynamic](crate::Dynamic) load `L`, for [`RaggedRows`](crate::RaggedRows). The second warp of `L` must be the
/// one for B. In its place, this copies only the boxes of B that a tile reaches into.
#[derive(Debug)]
pub struct RaggedTma<L>(PhantomData<L>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RaggedTmaParams<L> {
    b: TensorMap,
    others: L,
}

// SAFETY: `L` fills all of a stage but B, of which a tile's boxes fit the launch's width and are all expected.
unsafe impl<A, T, const N: usize, L: Load<Stage = Stage<A, T, N>>> Load for RaggedTma<L> {
    type Stage = L::Stage;
    type Params = RaggedTmaParams<L::Params>;

    const WARPS: u32 = L::WARPS;
    const ARRIVALS: u32 = L::ARRIVALS;
    const ELEMENT: ElementType = L::ELEMENT;
    const RAGGED: Option<Ragged> = Some(Ragged::Rows);
    const IS_SPARSE: bool = L::IS_SPARSE;
    const IS_QUANTISED: bool = L::IS_QUANTISED;
    const IS_GATED: bool = L::IS_GATED;
    const TILE: [u32; 3] = L::TILE;
    const CLUSTER: Option<u32> = {
        assert!(L::CLUSTER.is_none(), "ragged rows need a `Dynamic` load");
        None
    };
    const LOADING: [Loading; 2] = [L::LOADING[0], Loading::TmaAlongK];

    fn prepare(launch: &Preparation) -> Self::Params {
        let spec = launch.operands.map(|[_, b]| b.stored().tensor_map(Swizzle::Bytes128, BOX_ROWS));
        let b = spec.map_or(Zeroable::zeroed(), |spec| launch.encode(&spec));
        RaggedTmaParams { b, others: L::prepare(launch) }
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, Self::Params>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        if warp != 1 {
            // SAFETY: the requirements are the same.
            return unsafe { L::load(field!(params, Self::Params, others), tile, warp, stages) };
        }
        let (map, sharers) = (field!(params, Self::Params, b), tile.cluster.sharers(1));
        let rows = tile.shape[1].next_multiple_of(BOX_ROWS);
        for k in tile.steps().map(|step| step * OperandTile::<T, N>::DEPTH) {
            stages.fill(rows * Descriptor::ROW_BYTES, |stage, full| {
                let mut row = sharers.index * BOX_ROWS;
                while row < rows {
                    let to = OperandTile::part(field!(stage, Self::Stage, b), row);
                    let at = [k, tile.origin.column + row, 0];
                    // SAFETY: B is live, and the blocks that share it take turns at its boxes.
                    unsafe {
                        match sharers.log {
                            0 => tma::load(to, map, at, full),
                            _ => tma::multicast(to, map, at, full, sharers.ranks),
                        }
                    }
                    row += BOX_ROWS << sharers.log;
                }
            });
        }
    }
}
