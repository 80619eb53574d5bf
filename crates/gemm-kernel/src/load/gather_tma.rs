//! The load that fetches each expert's tokens from where they lie.

use super::Load;
use crate::{
    description::Loading,
    preparation::Preparation,
    ragged::{BOX_ROWS, Ragged},
    stage::Stage,
    tile::Tile,
    view::UNIT_BYTES,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    GlobalPtr, Param, async_copy, field,
    warp::{self, WARP_SIZE},
    wgmma::Descriptor,
};
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

const MOST_BOXES: usize = 4;
/// The lanes that copy one row of a step, and the rows that the warp copies at once.
const UNITS: u32 = Descriptor::ROW_BYTES / UNIT_BYTES as u32;
const ROWS: u32 = WARP_SIZE / UNITS;

/// As [`RaggedTma`](super::RaggedTma), where an index gives the row of B that each column of a tile takes. TMA cannot
/// follow that, so the lanes of B's warp copy those rows, in its swizzle.
#[derive(Debug)]
pub struct GatherTma<L>(PhantomData<L>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct GatherTmaParams<L> {
    b: GlobalPtr<u8>,
    index: GlobalPtr<u32>,
    /// In bytes.
    row_stride: u32,
    row_length: u32,
    others: L,
}

// SAFETY: `L` fills all of a stage but B, whose lanes each arrive once their copies have landed.
unsafe impl<A, T, const N: usize, L: Load<Stage = Stage<A, T, N>>> Load for GatherTma<L> {
    type Stage = L::Stage;
    type Params = GatherTmaParams<L::Params>;

    const WARPS: u32 = L::WARPS;
    const ARRIVALS: u32 = L::ARRIVALS - 1 + WARP_SIZE;
    const ELEMENT: ElementType = L::ELEMENT;
    const RAGGED: Option<Ragged> = Some(Ragged::Rows);
    const GATHERS: bool = true;
    const IS_SPARSE: bool = L::IS_SPARSE;
    const IS_QUANTISED: bool = L::IS_QUANTISED;
    const IS_GATED: bool = L::IS_GATED;
    const TILE: [u32; 3] = L::TILE;
    const CLUSTER: Option<u32> = {
        assert!(
            L::CLUSTER.is_none() && N <= MOST_BOXES * BOX_ROWS as usize,
            "a gather needs a `Dynamic` load of up to 128 columns"
        );
        None
    };
    const LOADING: [Loading; 2] = [L::LOADING[0], Loading::UnitsAlongK];

    fn prepare(launch: &Preparation) -> Self::Params {
        let b = launch.operands.map(|[_, b]| b);
        GatherTmaParams {
            b: GlobalPtr::new(b.map_or(0, |it| it.address)),
            index: GlobalPtr::new(launch.gather_index),
            row_stride: b.map_or(0, |it| it.byte_strides()[1] as u32),
            row_length: b.map_or(0, |it| (it.layout.shape().columns * size_of::<T>()) as u32),
            others: L::prepare(launch),
        }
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
        let &GatherTmaParams { b, index, row_stride, row_length, .. } = params.get();
        let (lane, last) = (warp::lane_id(), tile.end.unwrap_or(1) - 1);
        // SAFETY: the index has the tile's columns. Those past its end repeat the last, and are never stored.
        let sources: [u32; MOST_BOXES] = from_fn(|it| unsafe {
            let column = tile.origin.column + it as u32 * BOX_ROWS + lane;
            index.add(column.min(last).into()).read()
        });
        let (first_row, unit) = (lane / UNITS, lane % UNITS);
        for step in tile.steps() {
            let offset = step * Descriptor::ROW_BYTES + unit * UNIT_BYTES as u32;
            let (b, is_inside) = (b.add(offset.into()), offset < row_length);
            // SAFETY: the stage is free, each lane has its own units, and the index is of rows that B has.
            stages.fill_by_lanes(|stage, full| unsafe {
                seq_macro::seq!(BOX in 0..4 {
                    let (place, own): (u32, _) = (BOX, sources[BOX]);
                    if place * BOX_ROWS < tile.shape[1] {
                        for row in (0..BOX_ROWS / ROWS).map(|turn| turn * ROWS + first_row) {
                            let line = OperandTile::part(field!(stage, Self::Stage, b), place * BOX_ROWS + row);
                            let to = line.byte_add((unit ^ (row % UNITS)) * UNIT_BYTES as u32);
                            let source = u64::from(warp::shuffle(own, row));
                            let from = b.add(source * u64::from(row_stride));
                            async_copy::copy_in_phase::<[u32; 4]>(to.cast(), from.cast(), is_inside, full);
                        }
                    }
                });
                async_copy::arrive_once_landed(full);
            });
        }
    }
}
