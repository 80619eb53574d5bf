//! The writer of e4m3 codes and their scales, which the next GEMM takes as they are.

use super::{
    Context, Writer,
    destination::Destination,
    output::{Output, has_bare_mode},
    tensor::{Runs, Tensor},
    terms::reduces,
};
use crate::{
    accumulator::{PATCH_ROWS, RegisterTiles},
    block_scaled::{BLOCK, scale_of},
    description::Described,
    preparation::Preparation,
    tile::Tile,
    value::EpilogueOf,
    view::UNIT_BYTES,
};
use core::array::from_fn;
use falchion_arch::{Param, SharedPtr, field, warp, warp::WARP_SIZE};
use falchion_epilogue::{Epilogue, Fragment, Outputs, Position, Stored, Sums, Values};
use falchion_numeric::{Float8, e4m3, math, rolled};
use falchion_tile::{RegisterTile, lane, shuffle_xor};

const LEN: usize = RegisterTile::LEN;
const UNIT: u32 = UNIT_BYTES as u32;
/// A warp's part of the staging.
const BAND_BYTES: u32 = PATCH_ROWS * BLOCK;

/// The epilogue runs where the sums lie, and each row's largest result in a [`BLOCK`] of columns gives that block's
/// scale. It takes a scheduler such as [`WholeTiles`](crate::WholeTiles), and an epilogue with one sum and one output.
#[derive(Debug)]
pub struct BlockScaledStore;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct BlockScaledParams<E: Epilogue> {
    output: Output<E>,
    scales: Tensor,
    /// Whether the rows of codes are contiguous, and start on whole units.
    has_units: bool,
}

// SAFETY: each warp has its own bytes of the staging, and stores only codes and scales inside the output.
unsafe impl<A: RegisterTiles<Sum = f32>> Writer<A> for BlockScaledStore {
    type Params<E: Epilogue> = BlockScaledParams<E>;
    type Barriers = ();
    type State = ();

    const SCALES_OUTPUT: bool = true;

    fn prepare<E: EpilogueOf<f32>>(launch: &Preparation, to: &Destination<E>) -> Self::Params<E> {
        BlockScaledParams {
            output: Output::new(to, launch.kernel),
            scales: Tensor::of(
                to.scales.as_ref().expect("its kernel is planned only for such a D"),
            ),
            has_units: to.outputs.as_ref()[0].has_rows_aligned_to(UNIT.into()),
        }
    }

    #[inline(always)]
    unsafe fn start<E: Epilogue>(_: Param<'_, Self::Params<E>>, _: Context<()>) {}

    #[inline(always)]
    unsafe fn write<K: Described, E: EpilogueOf<f32>>(
        params: Param<'_, Self::Params<E>>,
        context: Context<()>,
        (): &mut (),
        warp: u32,
        tile: &Tile,
        sums: &mut A,
    ) {
        const {
            let (kernel, is_plain) =
                (K::DESCRIPTION, E::Sums::COLUMNS == 1 && E::Sums::NEIGHBOUR == 0);
            assert!(
                is_plain && Stored::<E>::LEN == 1 && !reduces::<E>(),
                "a block-scaled D needs an epilogue with one sum and one output"
            );
            assert!(
                kernel.tile[1].is_multiple_of(BLOCK)
                    && !A::IS_STACKED
                    && !kernel.is_dynamic()
                    && !kernel.cuts_tiles,
                "a block-scaled D needs `WholeTiles` of 128 or 256 columns"
            );
        }
        let ([rows, columns], kernel) = (A::SHAPE, context.kernel);
        // A warp that holds half of a block shares that with its neighbour.
        let (across, width) = (kernel.tile[1] / columns, columns.min(BLOCK));
        let corner = tile.origin.moved(warp / across * rows, warp % across * columns);
        let output = field!(params, Self::Params<E>, output);
        let staging = |warp: u32| context.staging.byte_add(warp * BAND_BYTES);
        for (index, values) in (0..).zip(sums.registers_mut().chunks_exact_mut(width as usize / 2))
        {
            let per_band = columns / width;
            let band = corner.moved(index / per_band * PATCH_ROWS, index % per_band * width);
            // SAFETY: the whole team is here, with the staging its own and `params` live.
            unsafe {
                if !(const { has_bare_mode::<E>() } && output.is_bare) {
                    finish(output, band, values);
                }
                let mut largest = largest(values, output.columns.saturating_sub(band.column));
                warp::sync();
                if width < BLOCK {
                    staging(warp).byte_add(8 * lane()).cast().write(largest);
                    context.team.around(|| {
                        let theirs: [f32; 2] = staging(warp ^ 1).byte_add(8 * lane()).cast().read();
                        largest = from_fn(|row| largest[row].max(theirs[row]));
                    });
                }
                params.store(band, values, largest.map(scale_of), staging(warp));
            }
        }
    }
}

/// Replaces the sums of a `band` by the epilogue's results. The loop stays rolled, so the `values` go round.
///
/// # Safety
/// The output's inputs are live.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn finish<E: EpilogueOf<f32>>(
    output: Param<'_, Output<E>>,
    band: Position,
    values: &mut [f32],
) {
    let (row, column) = RegisterTile::position(lane(), 0);
    for turn in 0..rolled((values.len() / LEN) as u32) {
        let first = band.moved(row, column + turn * RegisterTile::COLUMNS);
        let offsets = from_fn(|place| RegisterTile::position(0, place));
        let is_inside = offsets.map(|(down, across)| output.is_inside(first.moved(down, across)));
        let sums = from_fn(|place| E::Sums::gather(|_| values[place], || 0.0));
        let fragment = HeldFragment { output, runs: Runs { first, offsets, is_inside }, sums };
        let results = output.epilogue.apply_fragment(&fragment).map(|it| it.split().0.get(0));
        let kept = values.len() - LEN;
        for place in 0..values.len() {
            values[place] = if place < kept { values[place + LEN] } else { results[place - kept] };
        }
    }
}

/// The largest magnitude in each of a lane's two rows, among so many `columns`. It passes over a NaN.
#[inline(always)]
fn largest(values: &mut [f32], columns: u32) -> [f32; 2] {
    if columns < 2 * values.len() as u32 {
        core::hint::cold_path();
        let own = columns.saturating_sub(RegisterTile::position(lane(), 0).1);
        for (place, value) in values.iter_mut().enumerate() {
            *value = if RegisterTile::position(0, place).1 < own { *value } else { 0.0 };
        }
    }
    // Four chains, so that each instruction need not wait for the last.
    let fours = values.as_chunks::<4>().0.iter();
    let most = fours.fold([0f32; 4], |most, four| from_fn(|it| most[it].max(math::abs(four[it]))));
    from_fn(|row| {
        let own = most[2 * row].max(most[2 * row + 1]);
        (0..2).fold(own, |own, level| own.max(shuffle_xor(own, 1 << level)))
    })
}

impl<E: Epilogue> BlockScaledParams<E> {
    /// Stores the `values` of a `band` as codes, with the scale of each of a lane's rows, which has this factor.
    ///
    /// # Safety
    /// The whole warp calls it, and `staging` is its own and free.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn store(
        &self,
        band: Position,
        values: &[f32],
        scales: [(f32, f32); 2],
        staging: SharedPtr<u8>,
    ) {
        let (output, lane) = (&self.output, lane());
        // Each row has its units in another order, so that no access meets a bank twice.
        let staged =
            |row: u32, column: u32| staging.byte_add(row * BLOCK + (column ^ (row % 8 * UNIT)));
        let (codes, per_row) = (&output.outputs.as_ref()[0], 2 * values.len() as u32 / UNIT);
        // SAFETY: each staged byte, code and scale has one lane, and those past the edges are not stored.
        unsafe {
            for (pair, &[low, high]) in values.as_chunks::<2>().0.iter().enumerate() {
                let ((row, column), (_, factor)) =
                    (RegisterTile::position(lane, 2 * pair), scales[pair % 2]);
                staged(row, column).cast().write(e4m3::round_pair(low * factor, high * factor));
            }
            let at = band.moved(lane / 4 + lane % 2 * 8, 0);
            if lane % 4 < 2 && band.column.is_multiple_of(BLOCK) && output.is_inside(at) {
                let own = self.scales.pointer(Position::new(at.batch, at.row, at.column / BLOCK));
                own.cast().write(if lane % 2 == 0 { scales[0].0 } else { scales[1].0 });
            }
            warp::sync();
            for pass in 0..PATCH_ROWS * per_row / WARP_SIZE {
                let (row, column) =
                    (pass * WARP_SIZE / per_row + lane / per_row, lane % per_row * UNIT);
                let at = band.moved(row, column);
                if self.has_units && output.is_inside(at.moved(0, UNIT - 1)) {
                    codes.pointer(at).cast().write(staged(row, column).cast::<[u32; 4]>().read());
                    continue;
                }
                for across in (0..rolled(UNIT)).take_while(|&it| output.is_inside(at.moved(0, it)))
                {
                    codes.pointer(at.moved(0, across)).write(staged(row, column + across).read());
                }
            }
        }
    }
}

/// A lane's sums of one register tile, whose inputs it loads for itself.
struct HeldFragment<'a, E: Epilogue> {
    output: Param<'a, Output<E>>,
    runs: Runs<LEN>,
    sums: [E::Sums; LEN],
}

impl<E: EpilogueOf<f32>> Fragment<E, LEN> for HeldFragment<'_, E> {
    #[inline(always)]
    fn sums(&self) -> [E::Sums; LEN] {
        self.sums
    }

    #[inline(always)]
    fn input(&self, index: usize) -> [f32; LEN] {
        let tensor = Output::input(self.output, index, self.runs.first);
        // SAFETY: a run of one element suits any matrix.
        unsafe { tensor.load(&self.runs, false) }.map(|[value]| value)
    }

    #[inline(always)]
    fn position(&self, place: usize) -> Position {
        let (down, across) = self.runs.offsets[place];
        self.output.logical(self.runs.first.moved(down, across))
    }
}
