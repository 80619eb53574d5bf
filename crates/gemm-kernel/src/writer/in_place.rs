//! Applying an epilogue where wgmma leaves the sums, with inputs that are vectors.

use super::{
    EpilogueOf, Output, PATCH_ROWS, Sum, Value, input, lane, moved,
    parcel::{PIECE_COLUMNS, PIECE_VALUES, Piece},
};
use bytemuck::{cast, cast_slice_mut};
use core::array::from_fn;
use falchion_arch::{Param, warp, wgmma::accumulator_position};
use falchion_epilogue::{Epilogue, Position, Strip, Values};

/// The pieces of the widest strip.
const MOST_PIECES: usize = 8;
/// The indices of two of a tensor's strides.
const ROWS: usize = 1;
const COLUMNS: usize = 2;

/// An input's values on the diagonal of each square of a lane's sums in a piece. Four sums are a
/// square, and its diagonal has both its rows and both its columns.
pub(super) type Diagonals<V> = [[V; 2]; PIECE_VALUES / 4];

/// Fills `pieces` with the zipped input of a stock epilogue, for the strip at `origin`.
///
/// # Safety
/// As for [`apply`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn fetch<E: Epilogue, V: Value>(
    output: Param<'_, Output<E>>,
    origin: Position,
    pieces: &mut [Diagonals<V>],
) {
    // SAFETY: the caller's promise.
    let vector = unsafe { Vector::load(output, E::ZIPPED_INPUT, origin, pieces.len()) };
    pieces.iter_mut().enumerate().for_each(|(piece, it)| *it = vector.diagonals(piece, 1));
}

/// Turns this lane's `sums` of the strip whose first output is at `origin` into pieces of outputs,
/// from the start of the same registers on. Of a stock epilogue that leaves its `end` to be done,
/// and if it reads only its zipped input, that may have been [`fetch`]ed.
///
/// # Safety
/// The whole warp calls it, the batch is inside the output, and no input varies with both row and
/// column.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn apply<S: Sum, E: EpilogueOf<S>>(
    output: Param<'_, Output<E>>,
    origin: Position,
    sums: &mut [S],
    fetched: Option<&[Diagonals<S::Value>]>,
) {
    if E::IS_STOCK {
        let pieces = cast_slice_mut(sums).as_chunks_mut().0;
        return output.epilogue.begin(&mut Pieces { output, origin, pieces, fetched });
    }
    let (lane, each) = (lane(), E::Sums::LEN);
    let pieces = sums.len() / PIECE_VALUES / each;
    // SAFETY: the caller's promise.
    let vectors = E::Inputs::each(|index| unsafe { Vector::load(output, index, origin, pieces) });
    let inside = pieces_inside(output, origin);
    for piece in 0..pieces {
        if piece as u32 >= inside {
            continue;
        }
        let first = piece * PIECE_VALUES;
        let inputs = E::Inputs::each(|index| vectors.as_ref()[index].spread(piece, each));
        let outputs: Piece<S> = from_fn(|index| {
            let (row, column) = output_position(lane, (first + index) as u32, each as u32);
            let outputs = output.epilogue.apply(
                E::Sums::from_fn(|part| sums[(first + index) * each + part]),
                E::Inputs::from_fn(|input| inputs.as_ref()[input][index]),
                output.logical(moved(origin, row, column)),
            );
            cast(outputs.get(0))
        });
        sums[first..][..PIECE_VALUES].copy_from_slice(&outputs);
    }
}

/// How many pieces of the strip at `origin` start inside the output. Without a branch on this, the
/// assembler starts on all the pieces at once, and spills.
#[inline(always)]
fn pieces_inside<E: Epilogue>(output: Param<'_, Output<E>>, origin: Position) -> u32 {
    warp::uniform(output.columns.saturating_sub(origin.column).div_ceil(PIECE_COLUMNS))
}

/// The row and column of a `lane`'s output of this `index`, if each is made from this many `sums`.
#[inline(always)]
pub(super) fn output_position(lane: u32, index: u32, sums: u32) -> (u32, u32) {
    let (row, column) = accumulator_position(lane, index * sums);
    (row, column / sums)
}

/// A strip for which the promise of [`apply`] holds.
struct Pieces<'a, E: Epilogue, V> {
    output: Param<'a, Output<E>>,
    origin: Position,
    pieces: &'a mut [Piece<V>],
    fetched: Option<&'a [Diagonals<V>]>,
}

impl<E: Epilogue, V: Value> Pieces<'_, E, V> {
    #[inline(always)]
    fn vector(&self, index: usize) -> Vector<V> {
        // SAFETY: the promise of `apply`.
        unsafe { Vector::load(self.output, index, self.origin, self.pieces.len()) }
    }

    #[inline(always)]
    fn varies(&self, index: usize, axis: usize) -> bool {
        input(self.output, index, self.origin).strides[axis] != 0
    }

    #[inline(always)]
    fn zip_with(&mut self, inputs: impl Fn(usize) -> Piece<V>, change: impl Fn(V, V) -> V) {
        for (piece, values) in self.pieces.iter_mut().enumerate() {
            let inputs = inputs(piece);
            *values = from_fn(|index| change(values[index], inputs[index]));
        }
    }
}

impl<E: Epilogue, V: Value> Strip<V> for Pieces<'_, E, V> {
    #[inline(always)]
    fn map(&mut self, change: impl Fn(V) -> V) {
        self.pieces.as_flattened_mut().iter_mut().for_each(|value| *value = change(*value));
    }

    #[inline(always)]
    fn zip(&mut self, change: impl Fn(V, V) -> V) {
        let Some(fetched) = self.fetched else {
            let vector = self.vector(E::ZIPPED_INPUT);
            return self.zip_with(|piece| vector.spread(piece, 1), change);
        };
        // One branch is shorter than a selection for each register.
        if self.varies(E::ZIPPED_INPUT, COLUMNS) {
            self.zip_with(|piece| corners(fetched[piece], true, 1), change);
        } else {
            self.zip_with(|_| corners([fetched[0][0]; _], false, 1), change);
        }
    }

    #[inline(always)]
    fn zip_crossed(
        &mut self,
        pair: [usize; 2],
        prepare: impl Fn(usize, V) -> V,
        change: impl Fn(V, V, [V; 2]) -> V,
    ) {
        let is_swapped = self.varies(pair[0], COLUMNS) || self.varies(pair[1], ROWS);
        let [down, across] = if is_swapped { [pair[1], pair[0]] } else { pair };
        let [of_rows, of_columns, zipped] =
            [down, across, E::ZIPPED_INPUT].map(|index| self.vector(index));
        // Knowing the way that each runs saves most of the exchanges.
        let of_rows = of_rows.prepared(false, |value| prepare(down, value)).spread(0, 1);
        let of_columns = of_columns.prepared(true, |value| prepare(across, value));
        for (piece, values) in self.pieces.iter_mut().enumerate() {
            if piece == MOST_PIECES / 2 && pieces_inside(self.output, self.origin) <= piece as u32 {
                break;
            }
            let (of_columns, inputs) = (of_columns.spread(piece, 1), zipped.spread(piece, 1));
            *values = from_fn(|i| change(values[i], inputs[i], [of_rows[i % 4], of_columns[i]]));
        }
    }
}

/// What a lane holds of an input: in each piece the element for the column of its own index, or else
/// for that row. Past an edge, the last element repeats.
#[derive(Clone, Copy)]
struct Vector<V> {
    own: [V; MOST_PIECES],
    has_columns: bool,
}

impl<V: Value> Vector<V> {
    #[inline(always)]
    unsafe fn load<E: Epilogue>(
        output: Param<'_, Output<E>>,
        index: usize,
        origin: Position,
        pieces: usize,
    ) -> Self {
        let (tensor, lane) = (input(output, index, origin), lane());
        let at = |piece: usize| {
            let column = piece.min(pieces - 1) as u32 * PIECE_COLUMNS + lane;
            output.inside(moved(origin, lane % PATCH_ROWS, column))
        };
        let (columns, is_exact) = (from_fn(|piece| at(piece).column), output.epilogue.is_exact());
        // SAFETY: the promise of `apply`.
        let own = unsafe { tensor.gather(at(0), columns, is_exact) };
        Self { own, has_columns: tensor.strides[COLUMNS] != 0 }
    }

    #[inline(always)]
    fn prepared(self, has_columns: bool, prepare: impl Fn(V) -> V) -> Self {
        Self { own: self.own.map(prepare), has_columns }
    }

    /// Its value for each of this lane's outputs in a `piece`, which are made from `sums` sums.
    #[inline(always)]
    fn spread(&self, piece: usize, sums: usize) -> Piece<V> {
        if sums == 1 {
            return corners(self.diagonals(piece, 1), self.has_columns, 1);
        }
        let halves =
            [0, 1].map(|half| corners(self.diagonals(2 * piece + half, 2), self.has_columns, 2));
        from_fn(|index| halves[index / (PIECE_VALUES / 2)][index % (PIECE_VALUES / 2)])
    }

    /// Its values for a `piece` of sums, this many `sums` of which make an output.
    #[inline(always)]
    fn diagonals(&self, piece: usize, sums: u32) -> Diagonals<V> {
        let (row, column) = output_position(lane(), 0, sums);
        let column = column + piece as u32 % sums * PIECE_COLUMNS / sums;
        let (first, across, along) =
            if self.has_columns { (column, 8 / sums, 2 - sums) } else { (row, 0, 8) };
        let own = self.own[piece / sums as usize];
        from_fn(|square| [0, along].map(|step| own.in_lane(first + square as u32 * across + step)))
    }
}

/// An input for each output of a piece of sums, this many `sums` of which make one.
#[inline(always)]
fn corners<V: Copy>(diagonals: Diagonals<V>, has_columns: bool, sums: usize) -> Piece<V> {
    let squares =
        diagonals.map(
            |[near, far]| {
                if has_columns { [near, far, near, far] } else { [near, near, far, far] }
            },
        );
    from_fn(|output| squares.as_flattened()[output * sums % PIECE_VALUES])
}
