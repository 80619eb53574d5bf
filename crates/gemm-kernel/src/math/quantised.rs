//! The loop over k for a quantised A.

use super::Math;
use crate::{
    load::GlobalOperand,
    preparation::Preparation,
    quantised::{
        Activations, BAND_ROWS, Codes, Decode, Format, Int4, STEP_DEPTH, Scaling, StagedBand,
    },
    stage::{QuantisedStage, QuantisedTile, WgmmaElement},
    tile::Tile,
};
use falchion_arch::{
    Param, field, hint, in_width, warp,
    wgmma::{self, Accumulator, Columns, FirstColumns, Major, Width},
};
use falchion_numeric::rolled;
use falchion_tile::Consumer;

/// A lane's part of a step of A.
type Fragments = [[u32; 4]; 4];

/// Each warp decodes its band into the registers of wgmma's A. With a `STEP`
/// it sums only the columns that a tile has, which are a multiple of that, as a [`Dynamic`](crate::Dynamic) load needs.
#[derive(Debug)]
pub struct QuantisedWgmma<const STEP: usize = 0>;

// SAFETY: each step releases its stage once its group is over.
unsafe impl<T, const M: usize, const N: usize, const STEP: usize> Math<QuantisedStage<T, M, N>>
    for QuantisedWgmma<STEP>
where
    T: WgmmaElement + wgmma::InputType<Sum = f32> + Activations,
    Columns<N>: Width,
{
    type Accumulator = Accumulator<Columns<N>, f32>;
    type Params = GlobalOperand;

    const COLUMN_STEP: Option<u32> = if STEP > 0 { Some(STEP as u32) } else { None };

    fn prepare(launch: &Preparation) -> GlobalOperand {
        GlobalOperand::prepare(launch, 0)
    }

    #[inline(always)]
    unsafe fn sum(
        a: Param<'_, GlobalOperand>,
        tile: &Tile,
        warp: u32,
        stages: &mut Consumer<QuantisedStage<T, M, N>>,
        sums: &mut Self::Accumulator,
        last_issued: impl Fn(),
    ) {
        let (at, format) = (tile.origin, a.bands.format);
        *sums = Accumulator::zero();
        // SAFETY: A is live, a tile has one of these widths, and the stages hold that many columns.
        let factors = unsafe {
            let factors = a.factors(at.batch, at.row + warp * BAND_ROWS);
            in_width!(
                tile.shape[1],
                if STEP > 0 { STEP as u32 } else { N as u32 },
                N,
                steps::<T, M, N>(format, tile.steps, warp, stages, sums)
            );
            factors
        };
        last_issued();
        for (index, sum) in sums.registers_mut().iter_mut().enumerate() {
            *sum *= factors[index / 2 % 2];
        }
    }
}

/// # Safety
/// As for [`Math::sum`], and the tile has these `columns`.
#[inline(always)]
unsafe fn steps<T, const M: usize, const N: usize, const COLUMNS: u32>(
    columns: FirstColumns<COLUMNS>,
    format: Format,
    count: u32,
    warp: u32,
    stages: &mut Consumer<QuantisedStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, f32>,
) where
    T: wgmma::InputType<Sum = f32> + Activations,
    Columns<N>: Width,
{
    let band = |stages: &Consumer<_>, index| {
        let tile = field!(stages.stage(index), QuantisedStage<T, M, N>, a);
        let [codes, scales] = [format.step_bytes(), format.step_scales_bytes()].map(|it| warp * it);
        StagedBand {
            codes: field!(tile, QuantisedTile<M>, codes).byte_add(codes).cast(),
            scales: field!(tile, QuantisedTile<M>, scales).byte_add(scales).cast(),
            format,
        }
    };
    // SAFETY: a stage is full when it is read, and is held until its group is over.
    unsafe {
        if format.codes != Codes::Int4 || format.group() < STEP_DEPTH {
            for _ in 0..count {
                let stage = stages.wait_full();
                let band = band(stages, stage);
                let a = bytemuck::cast([band.fragments::<T>(0), band.fragments::<T>(1)]);
                multiply::<T, M, N, COLUMNS>(columns, a, stage, stages, sums, || ());
            }
            return;
        }
        // The usual form has the least time for its decoding, and so does that a step ahead.
        let load = |band: StagedBand| (band.words(0), band.group(0));
        let decode = |(words, group): ([u32; 4], [u32; 2])| {
            let groups = [Scaling::new::<T>(group, format.shift); 2];
            bytemuck::cast([0, 1].map(|half| Int4::fragments::<T>(words, half, groups)))
        };
        let mut stage = stages.wait_full();
        let mut a: Fragments = decode(load(band(stages, stage)));
        // Two turns are written out, so that each has registers of its own for the next A.
        for pair in 0..count.div_ceil(2) {
            for turn in 0..2 {
                let step = 2 * pair + turn;
                if rolled(step) == count {
                    return;
                }
                let next = if step + 1 < count { stages.wait_full() } else { stage };
                let (loaded, current) = (load(band(stages, next)), a);
                multiply::<T, M, N, COLUMNS>(columns, current, stage, stages, sums, || {
                    a = decode(loaded);
                    hint::pin(a.as_flattened_mut());
                });
                stage = next;
            }
        }
    }
}

/// Adds the product of `a` and of B in this `stage` to `sums`, does something `meanwhile`, and releases the stage.
///
/// # Safety
/// The whole warpgroup calls it. That is the oldest stage that it holds, and `a` has all that it loaded from there.
#[inline(always)]
unsafe fn multiply<T, const M: usize, const N: usize, const COLUMNS: u32>(
    columns: FirstColumns<COLUMNS>,
    mut a: Fragments,
    stage: u32,
    stages: &mut Consumer<QuantisedStage<T, M, N>>,
    sums: &mut Accumulator<Columns<N>, f32>,
    meanwhile: impl FnOnce(),
) where
    T: wgmma::InputType<Sum = f32>,
    Columns<N>: Width,
{
    hint::pin(a.as_flattened_mut());
    let (mut flight, b) = (sums.begin(), QuantisedStage::b(stages, stage, 0, Major::K));
    // SAFETY: the stage is full, and is held until the group is over.
    unsafe {
        flight.multiply_first_held::<T, COLUMNS>(columns, &a, b, true);
        meanwhile();
        flight.finish();
        warp::sync();
        if warp::lane_id() == 0 {
            field!(stages.stage(stage), QuantisedStage<T, M, N>, a).retire_loads();
        }
        stages.release();
    }
}
