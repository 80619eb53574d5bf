//! The loop over k for a gated linear unit.

use super::Math;
use crate::{
    preparation::Preparation,
    stage::{GatedStage, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param, field, in_width,
    wgmma::{
        self, Accumulator, Columns, FirstColumns, InFlight, InputType, Major, Width, column_step,
    },
};
use falchion_epilogue::{Activation, Gating};
use falchion_numeric::rolled;
use falchion_tile::{Consumer, OperandTile, RegisterTile, WARPS_PER_GROUP};

/// As [`DynamicWgmma`](super::DynamicWgmma), with a second accumulator for the [gate](crate::Gate). A lane holds the
/// same places of both, so the sums that it gives are already gated.
#[derive(Debug)]
pub struct GatedWgmma;

// SAFETY: each stage is released once, after a wait has covered both groups that read it.
unsafe impl<T, const M: usize, const N: usize> Math<GatedStage<T, M, N>> for GatedWgmma
where
    T: WgmmaElement + InputType<Sum = f32>,
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>>;
    type Params = Gating;

    const COLUMN_STEP: Option<u32> = {
        assert!(
            size_of::<T>() == 2 && N <= 128,
            "a gated tile has 16-bit operands, and at most 128 columns"
        );
        Some(column_step::<T>())
    };

    fn prepare(launch: &Preparation) -> Gating {
        launch.gating()
    }

    #[inline(always)]
    unsafe fn sum(
        gating: Param<'_, Gating>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<GatedStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let row = if M as u32 == wgmma::ROWS { 0 } else { warp / WARPS_PER_GROUP * wgmma::ROWS };
        // Unless it sees that they start from zero, the assembler serialises groups that stay in flight.
        let mut gates = Self::Accumulator::zero();
        *sums = Accumulator::zero();
        let (mut of_gates, mut of_sums) = (gates.begin(), sums.begin());
        // SAFETY: a tile has one of these widths, and the stages hold that many columns.
        unsafe {
            in_width!(
                tile.shape[1],
                column_step::<T>(),
                N,
                steps::<T, M, N>(tile.steps, row, stages, [&mut of_gates, &mut of_sums])
            )
        }
        last_issued();
        of_gates.finish();
        of_sums.finish();
        // SAFETY: every group is over, and the last stage is still held.
        unsafe { stages.release() };

        let (sums, gates, columns) = (sums.registers_mut(), gates.registers(), tile.shape[1]);
        match *gating {
            Gating::Gelu => apply(Activation::Gelu, gates, sums, columns),
            Gating::GeluTanh => apply(Activation::GeluTanh, gates, sums, columns),
            _ => apply(Activation::Silu, gates, sums, columns),
        }
    }
}

/// Issues so many steps, for 64 rows from this `row` on. It holds the last one's stage.
///
/// # Safety
/// As for [`Math::sum`], and the tile has these `columns`.
#[inline(always)]
unsafe fn steps<T: InputType<Sum = f32>, const M: usize, const N: usize, const COLUMNS: u32>(
    columns: FirstColumns<COLUMNS>,
    count: u32,
    row: u32,
    stages: &mut Consumer<GatedStage<T, M, N>>,
    [gates, sums]: [&mut InFlight<'_, Columns<N>>; 2],
) where
    Columns<N>: Width,
{
    let weights = field!(stages.stage(0), GatedStage<T, M, N>, a);
    let [gate, a] = [0, 1].map(|which| OperandTile::descriptor(weights.at(which), row, Major::K));
    for step in 0..count {
        let stage = stages.wait_full();
        let [gate, a] = [gate, a].map(|it| it.further(stage, stages.stage_bytes()));
        let b = GatedStage::b(stages, stage, 0, Major::K);
        // SAFETY: the stage is full. The wait covers both groups that read the one before it.
        unsafe {
            gates.multiply_first::<T, T, COLUMNS>(columns, [gate, b], step > 0);
            sums.multiply_first::<T, T, COLUMNS>(columns, [a, b], step > 0);
            gates.wait::<2>();
            if step > 0 {
                stages.release();
            }
        }
    }
}

/// Multiplies the `sums` of the first so many `columns` by the `activation` of their `gates`.
#[inline(always)]
fn apply(activation: Activation, gates: &[f32], sums: &mut [f32], columns: u32) {
    for index in 0..sums.len() / RegisterTile::LEN {
        // Were the compiler to see that as a count of turns, it would not write the loop out.
        if rolled(index as u32 * RegisterTile::COLUMNS) >= columns {
            break;
        }
        for place in (0..RegisterTile::LEN).map(|it| index * RegisterTile::LEN + it) {
            sums[place] *= activation.apply(gates[place]);
        }
    }
}
