//! The load that fetches each expert's tokens from where they lie.

use super::{GatedTma, Load, source::Source};
use crate::{
    config::TileShape,
    description::Loading,
    preparation::Preparation,
    ragged::{BOX_ROWS, Ragged},
    stage::{GatedStage, WgmmaElement},
    tile::Tile,
    view::UNIT_BYTES,
};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{
    GlobalPtr, Param, async_copy, field, hint,
    warp::{self, WARP_SIZE},
    wgmma::Descriptor,
};
use falchion_numeric::ElementType;
use falchion_tile::{OperandTile, Producer};

const EXTENT: usize = 128;
/// The lanes that copy one row of a step, the rows that both warps copy at once, and their turns at that.
const UNITS: u32 = Descriptor::ROW_BYTES / UNIT_BYTES as u32;
const ROWS: u32 = 2 * WARP_SIZE / UNITS;
const TURNS: usize = EXTENT / ROWS as usize;

/// As [`GatedTma`] on 128 by 128, for [`RaggedRows`](crate::RaggedRows), where an index gives the row of B that each column of a
/// tile takes. TMA cannot follow that, so lanes copy those rows, in its swizzle.
///
/// One warp cannot issue so many copies in the time of a step. So each of two has half of them, and one of the weights.
#[derive(Debug)]
pub struct GatherTma<T>(PhantomData<T>);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct GatherTmaParams {
    gate: Source<0>,
    a: Source<0>,
    b: GlobalPtr<u8>,
    index: GlobalPtr<u32>,
    /// In bytes.
    row_stride: u32,
    row_length: u32,
}

// SAFETY: each warp arrives once with the bytes of its weight, and each lane once its copies have landed.
unsafe impl<T: WgmmaElement> Load for GatherTma<T> {
    type Stage = GatedStage<T, EXTENT, EXTENT>;
    type Params = GatherTmaParams;

    const WARPS: u32 = 2;
    const ARRIVALS: u32 = 2 * (1 + WARP_SIZE);
    const ELEMENT: ElementType = T::TYPE;
    const RAGGED: Option<Ragged> = Some(Ragged::Rows);
    const GATHERS: bool = true;
    const IS_GATED: bool = true;
    const TILE: [u32; 3] = GatedTma::<T, TileShape<EXTENT, EXTENT>>::TILE;
    const CLUSTER: Option<u32> = None;
    const LOADING: [Loading; 2] = [Loading::TmaAlongK, Loading::UnitsAlongK];

    fn prepare(launch: &Preparation) -> GatherTmaParams {
        let b = launch.operands.map(|[_, b]| b);
        GatherTmaParams {
            gate: Source::prepare(&launch.of_gate()),
            a: Source::prepare(launch),
            b: GlobalPtr::new(b.map_or(0, |it| it.address)),
            index: GlobalPtr::new(launch.gather_index),
            row_stride: b.map_or(0, |it| it.byte_strides()[1] as u32),
            row_length: b.map_or(0, |it| (it.layout.shape().columns * size_of::<T>()) as u32),
        }
    }

    #[inline(always)]
    unsafe fn load(
        params: Param<'_, GatherTmaParams>,
        tile: &Tile,
        warp: u32,
        stages: &mut Producer<Self::Stage>,
    ) {
        let &GatherTmaParams { b, index, row_stride, row_length, .. } = params.get();
        let (lane, last) = (warp::lane_id(), tile.end.unwrap_or(1) - 1);
        let (first_row, unit) = (warp * ROWS / 2 + lane / UNITS, lane % UNITS);
        // SAFETY: the index has the tile's columns. Those past its end repeat the last, and are never stored.
        let sources: [u32; TURNS] = from_fn(|turn| unsafe {
            let column = tile.origin.column + turn as u32 * ROWS + first_row;
            index.add(column.min(last).into()).read()
        });
        let (gate, a) = (field!(params, GatherTmaParams, gate), field!(params, GatherTmaParams, a));
        if a.accepts_any_sums() {
            stages.accept_leftovers();
        }
        // The gate has the same shape and strides.
        let share = a.share::<T>(tile, a.accepts_any_sums());
        for step in tile.steps() {
            // Hidden, or each row's offset would be kept in two registers.
            let row_stride = u64::from(hint::computed_here(row_stride.into()) as u32);
            let offset = step * Descriptor::ROW_BYTES + unit * UNIT_BYTES as u32;
            // SAFETY: the stage is free, each lane has its own units, and the index is of rows that B has.
            stages.fill_by_lanes(|stage, full| unsafe {
                if warp::elect() {
                    match warp {
                        0 => Source::start(gate, (share, step), field!(stage, Self::Stage, a).at(0), full),
                        _ => Source::start(a, (share, step), field!(stage, Self::Stage, a).at(1), full),
                    }
                    full.arrive_expecting(share.bytes);
                }
                let line = OperandTile::part(field!(stage, Self::Stage, b), first_row);
                let first = line.byte_add((unit ^ first_row) * UNIT_BYTES as u32);
                seq_macro::seq!(TURN in 0..16 {
                    let turn: u32 = TURN;
                    if turn * ROWS / BOX_ROWS * BOX_ROWS < tile.shape[1] {
                        let to = first.byte_add(turn * ROWS * Descriptor::ROW_BYTES);
                        let from = b.add(offset.into()).add(u64::from(sources[TURN]) * row_stride);
                        async_copy::copy_in_phase::<[u32; 4]>(to.cast(), from.cast(), offset < row_length, full);
                    }
                });
                async_copy::arrive_once_landed(full);
            });
        }
    }
}
