//! The writer for wgmma's accumulators: by TMA where the launch allows it, and staged otherwise.

use super::{
    Abilities, EpilogueOf, Goal, Output, PATCH_ROWS, Path, StagingSlots, Sum, in_place, input,
    lane, moved,
    parcel::{Courier, PIECE_COLUMNS, PIECE_VALUES, Parcel, Piece, Rounded},
    uniform_inputs, write_patches,
};
use crate::Params;
use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};
use core::{array::from_fn, marker::PhantomData, ops::Range};
use falchion_arch::{
    Param, SharedPtr, Target, field, hint, tma,
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_epilogue::{Epilogue, Position, Shortcut, Values};
use falchion_numeric::{ElementType, rolled};

/// The most pieces that any style has registers for.
const MOST_HELD: usize = 4;

/// A main loop with a [`Style`]. As that is a constant, a kernel has only the code that it needs.
pub(crate) trait Styled {
    const STYLE: Style;
}

/// What a main loop asks of its writer.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    /// Of a cluster's tile.
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    /// The output that it is fastest for.
    pub(crate) plain_type: ElementType,
    pub(crate) may_be_by_columns: bool,
    /// The sums that each row of the staging holds: 32 or 64.
    pub(crate) staging_columns: u32,
    /// What the main loop leaves for holding pieces back.
    pub(crate) spare_registers: u32,
}

/// Writes strips of 16 rows for one warp.
///
/// All blocks end their tiles at about the same time, when memory cannot take all their outputs and
/// the tensor cores have nothing to do. So a strip's last pieces stay in registers, as a backlog that
/// the main loop has [resumed](Self::resume) now and then during the next tile.
pub(crate) struct HopperWriter<'a, K, S: Sum, E: EpilogueOf<S>> {
    output: Param<'a, Output<E>>,
    staging: SharedPtr<S>,
    courier: Courier<'a>,
    uses_tma: bool,
    /// The pieces that are still to be sent of the strip whose first output is at `origin`.
    backlog: Range<u32>,
    origin: Position,
    /// Those of a plain strip are rounded. Of any other, the first is the next to be sent.
    held: [Piece<S::Value>; MOST_HELD],
    main_loop: PhantomData<K>,
}

impl<'a, K: Styled, S: Sum, E: EpilogueOf<S>> HopperWriter<'a, K, S, E> {
    const SUMS: u32 = E::Sums::LEN as u32;
    const MAY_USE_TMA: bool = tma_suits::<E>(K::STYLE.columns);
    const COLUMNS: u32 = K::STYLE.columns / Self::SUMS;
    const PIECES: u32 = Self::COLUMNS / PIECE_COLUMNS;
    /// A room holds a piece of sums.
    const ROOMS: u32 = K::STYLE.staging_columns / PIECE_COLUMNS;
    const PLAIN_PARCEL: u32 = Parcel::pieces(K::STYLE.plain_type.bits() as u32 / 8, Self::COLUMNS);
    /// How many pieces of a plain strip are held back. Those for which there are rooms never are.
    const PLAIN_HELD: u32 = {
        let beyond = (Self::PIECES / Self::PLAIN_PARCEL).saturating_sub(Self::ROOMS);
        let parcels = least(beyond, K::STYLE.spare_registers / PIECE_VALUES as u32);
        if E::IS_STOCK { parcels * Self::PLAIN_PARCEL } else { 0 }
    };
    /// The same for any other strip.
    const HELD: u32 = match Self::MAY_USE_TMA {
        true => least(Self::PIECES, K::STYLE.spare_registers / PIECE_VALUES as u32),
        false => 0,
    };

    /// Whether the registers that hold pieces have room for an input once they are free.
    const FETCHES: bool = E::IS_STOCK && Self::HELD > 0 && 2 * Self::HELD >= Self::PIECES;

    /// # Safety
    /// `staging` is this warp's alone and aligned to 1024 bytes, and `params` describe live memory.
    /// The whole warp makes each call, and writes only strips of its own. It clears the backlog
    /// before each `write`, and before `finish`, which it calls last.
    #[inline(always)]
    pub(crate) unsafe fn new(params: Param<'a, Params<E>>, staging: SharedPtr<S>) -> Self {
        let (output, map) = (field!(params, Params<E>, output), field!(params, Params<E>, d_map));
        let by_columns = K::STYLE.may_be_by_columns.then_some(output.path == Path::TmaByColumns);
        let uses_tma = Self::MAY_USE_TMA && (output.path == Path::Tma || by_columns == Some(true));
        if uses_tma && warp::elect() {
            tma::prefetch_map(map);
        }
        Self {
            output,
            staging,
            // SAFETY: the caller's promise.
            courier: unsafe {
                Courier::new(map, (staging, Self::ROOMS), Self::COLUMNS, by_columns)
            },
            uses_tma,
            backlog: Self::PIECES..Self::PIECES,
            origin: Position::default(),
            held: Zeroable::zeroed(),
            main_loop: PhantomData,
        }
    }

    /// Whether each strip is to be [prepared](Self::prepare), once the backlog is cleared.
    #[inline(always)]
    pub(crate) fn needs_preparing(&self) -> bool {
        self.output.has_inputs
    }

    /// Has the inputs of the strip at `origin` come near while its sums are made. Otherwise every
    /// block would wait for memory at the same moment, with the tensor cores idle.
    #[inline(always)]
    pub(crate) fn prepare(&mut self, origin: Position) {
        /// The `f32`s of a cache line, and of one of its sectors.
        const LINE: u32 = 32;
        const SECTOR: u32 = 8;
        let (output, origin) = (self.output, Self::first_output(origin));
        if Self::FETCHES && self.uses_tma && !output.has_later_inputs {
            let pieces = &mut cast_slice_mut(&mut self.held)[..Self::PIECES as usize];
            // SAFETY: the host chooses TMA only for such inputs.
            return unsafe { in_place::fetch::<E, S::Value>(output, origin, pieces) };
        }
        // Of a vector, one diagonal will do.
        let lines = (PATCH_ROWS * Self::COLUMNS / LINE).div_ceil(WARP_SIZE);
        for pass in 0..warp::uniform(if self.uses_tma { 1 } else { lines }) {
            let index = pass * WARP_SIZE + lane();
            let column = if self.uses_tma { index * SECTOR } else { index / PATCH_ROWS * LINE };
            let at = output.inside(moved(origin, index % PATCH_ROWS, column));
            for index in 0..warp::uniform(E::Inputs::LEN as u32) {
                input(output, index as usize, origin).prefetch(at, self.uses_tma);
            }
        }
    }

    /// Writes the strip for `goal`, of which this lane holds `sums`, or makes a backlog of it. It
    /// must be [resumed](Self::resume) at once if it [still needs them](Self::needs_sums).
    ///
    /// A strip below the last row has a backlog too, since the warps of a warpgroup must pause together.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(crate) fn write(&mut self, goal: Goal, sums: &mut [S]) {
        let (output, epilogue) = (self.output, &self.output.get().epilogue);
        self.origin = Self::first_output(goal.origin);
        if const { !Self::MAY_USE_TMA } || !self.uses_tma || goal.is_partial {
            self.write_staged(goal, sums);
        } else if self.is_plain() {
            // SAFETY: the strip's matrix is one of the batch.
            let apply = epilogue.plain(unsafe { uniform_inputs(output, self.origin) });
            let apply = |sum| apply(E::Sums::from_fn(|_| sum)).get(0);
            return self.write_rounded(sums.as_chunks().0, apply);
        } else {
            let fetched = Self::FETCHES.then_some(cast_slice(&self.held));
            // SAFETY: the host chooses TMA only for such inputs.
            unsafe { in_place::apply(output, self.origin, sums, fetched) };
            if self.takes(Shortcut::Brief) {
                let end = |value| epilogue.end_by(Shortcut::Brief, value);
                return self.write_rounded(Self::pieces(sums), end);
            }
            self.hold_unended(Self::pieces(sums));
            if const { Self::HELD > 0 } {
                return;
            }
            self.send_until(Self::PIECES, sums);
        }
        // This frees their registers for the paths above, if it is not moved before those.
        self.held = Zeroable::zeroed();
        hint::pin(self.held[..Self::HELD as usize].as_flattened_mut());
    }

    #[inline(always)]
    pub(crate) fn may_have_backlog(&self) -> bool {
        Self::HELD > 0
    }

    #[inline(always)]
    pub(crate) fn has_backlog(&self) -> bool {
        self.may_have_backlog() && !self.backlog.is_empty()
    }

    /// Whether a part of the backlog is still among the sums.
    #[inline(always)]
    pub(crate) fn needs_sums(&self) -> bool {
        Self::HELD > 0 && Self::HELD < Self::PIECES && self.backlog.start == 0
    }

    /// The share of a tile, out of 256, between the pauses for a backlog and for preparing.
    #[inline(always)]
    pub(crate) fn pauses(&self) -> u32 {
        let parcels = Self::PLAIN_HELD / Self::PLAIN_PARCEL;
        match (self.holds_rounded(), self.needs_preparing()) {
            (true, false) => 256 / (parcels + 1),
            (true, true) => 256 / (parcels + 2),
            (false, _) => 256 / (Self::HELD + 2),
        }
    }

    /// Sends a part of the backlog: all that is among the `sums`, or else the least that it can.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[expect(clippy::identity_op, reason = "the first `INDEX` is zero")]
    pub(crate) fn resume(&mut self, sums: &[S]) {
        let next = self.backlog.start;
        // Registers cannot be indexed at run time, so a branch picks what is sent.
        if self.holds_rounded() {
            let first = Self::PIECES - Self::PLAIN_HELD;
            seq_macro::seq!(INDEX in 0..4 {
                if INDEX < Self::PLAIN_HELD && INDEX % Self::PLAIN_PARCEL == 0 && first + INDEX == next {
                    for held in INDEX..INDEX + Self::PLAIN_PARCEL {
                        self.send_plain(first + held, cast(self.held[held as usize % MOST_HELD]));
                    }
                }
            });
            self.backlog.start += Self::PLAIN_PARCEL;
        } else if self.takes(Shortcut::Long) {
            let first = Self::PIECES - Self::HELD;
            seq_macro::seq!(INDEX in 0..4 {
                if INDEX < Self::HELD && first + INDEX == next {
                    self.send_by_shortcut(first + INDEX, self.held[INDEX]);
                }
            });
            self.backlog.start += 1;
        } else {
            self.send_until((next + 1).max(Self::first_held() as u32), sums);
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self) {
        self.courier.finish();
    }

    #[inline(always)]
    fn is_plain(&self) -> bool {
        E::IS_STOCK && self.output.is_plain
    }

    /// The long one is worth its code only where much of it can be put off.
    #[inline(always)]
    fn takes(&self, shortcut: Shortcut) -> bool {
        let has_it = E::HAS_SHORTCUTS && (Self::FETCHES || shortcut == Shortcut::Brief);
        has_it && self.output.shortcut == shortcut
    }

    #[inline(always)]
    fn holds_rounded(&self) -> bool {
        self.is_plain() || self.takes(Shortcut::Brief)
    }

    #[inline(always)]
    fn first_output(origin: Position) -> Position {
        Position::new(origin.batch, origin.row, origin.column / Self::SUMS)
    }

    /// The shortest way, written out for each piece: `finish` each value, and round it to the plain type.
    #[inline(always)]
    fn write_rounded<T: Copy>(&mut self, pieces: &[Piece<T>], finish: impl Fn(T) -> S::Value) {
        let (element, first_held) = (K::STYLE.plain_type, Self::PIECES - Self::PLAIN_HELD);
        self.held = Zeroable::zeroed();
        for (piece, values) in (0u32..).zip(pieces) {
            // The host favours an integer output only if it is exact.
            let values = Rounded::new(values.map(&finish), element, element.is_integer());
            match piece.checked_sub(first_held) {
                Some(held) => self.held[held as usize] = cast(values),
                None => self.send_plain(piece, values),
            }
        }
        self.backlog = first_held..Self::PIECES;
    }

    /// Makes a backlog of `pieces` whose epilogue has not ended, less those that a shortcut sends.
    #[inline(always)]
    fn hold_unended(&mut self, pieces: &[Piece<S::Value>]) {
        let (early, late) = pieces.split_at(Self::first_held());
        self.held = from_fn(|index| late.get(index).copied().unwrap_or(Zeroable::zeroed()));
        if self.takes(Shortcut::Long) {
            (0..).zip(early).for_each(|(piece, &values)| self.send_by_shortcut(piece, values));
            self.backlog = early.len() as u32..Self::PIECES;
        } else {
            (self.held[0], self.backlog) = (pinned(pieces[0]), 0..Self::PIECES);
        }
    }

    #[inline(always)]
    fn send_plain(&mut self, piece: u32, values: Rounded) {
        self.courier.send::<S::Value>(self.origin, piece, K::STYLE.plain_type, values, 1);
    }

    #[inline(always)]
    fn send_by_shortcut(&mut self, piece: u32, values: Piece<S::Value>) {
        let values = values.map(|value| self.output.epilogue.end_by(Shortcut::Long, value));
        self.send_plain(piece, Rounded::new(values, K::STYLE.plain_type, false));
    }

    /// Ends the epilogue of the backlog's pieces before `end`, and sends them. This loop stays rolled,
    /// so that its long body is there once, whether it runs now or later.
    #[inline(always)]
    fn send_until(&mut self, end: u32, sums: &[S]) {
        let (epilogue, element) =
            (&self.output.get().epilogue, self.output.outputs.as_ref()[0].element);
        loop {
            let values = Rounded::new(epilogue.end(self.held[0]), element, epilogue.is_exact());
            self.courier.send::<S::Value>(
                self.origin,
                self.backlog.start,
                element,
                values,
                Self::SUMS,
            );
            self.backlog.start += 1;
            // Registers cannot be indexed at run time, so a jump picks the next piece.
            let piece = |piece: usize| match piece.saturating_sub(Self::first_held()) {
                0 => Self::pieces(sums)[piece % Self::PIECES as usize],
                held => self.held[held % MOST_HELD],
            };
            self.held[0] = seq_macro::seq!(PIECE in 1..8 {
                match self.backlog.start {
                    #(PIECE if PIECE < Self::PIECES => pinned(piece(PIECE)),)*
                    _ => Zeroable::zeroed(),
                }
            });
            if self.backlog.start >= rolled(end) {
                return;
            }
        }
    }

    #[inline(always)]
    const fn first_held() -> usize {
        (Self::PIECES - Self::HELD) as usize
    }

    #[inline(always)]
    fn pieces(sums: &[S]) -> &[Piece<S::Value>] {
        &cast_slice(sums).as_chunks().0[..Self::PIECES as usize]
    }

    #[inline(always)]
    fn write_staged(&self, goal: Goal, sums: &[S]) {
        let Style { rows, columns, plain_type, may_be_by_columns, .. } = K::STYLE;
        let (tile, plain_type) = ([rows, columns], Some(plain_type));
        let abilities = Abilities { target: Target::Sm90a, tile, plain_type, may_be_by_columns };
        let slots = StagingSlots {
            start: self.staging,
            columns: K::STYLE.staging_columns,
            is_swizzled: true,
        };
        let width = slots.patch_columns(columns);
        let (pairs, per_patch) = (sums.as_chunks::<2>().0, PATCH_ROWS * width / WARP_SIZE / 2);
        let stage = |patch: usize| {
            let lane = lane();
            for (pair, &sums) in (0..per_patch).zip(&pairs[patch * per_patch as usize..]) {
                let (row, column) = accumulator_position(lane, 2 * pair);
                // SAFETY: each lane has its own slots, and the last patch was read before a barrier.
                unsafe { slots.at(row, column).cast().write(sums) };
            }
        };
        // Partial sums may follow tiles that went by TMA.
        self.courier.finish();
        let (patches, offset_of) = ((goal, columns / width), |patch| (0, patch * width));
        // SAFETY: the promise of `new`.
        unsafe { write_patches(self.output, slots, abilities, patches, offset_of, stage) };
    }
}

/// Whether TMA can store the outputs of `E`, from tiles that have this many `columns` of sums.
pub(crate) const fn tma_suits<E: Epilogue>(columns: u32) -> bool {
    let sums = E::Sums::LEN as u32;
    E::Outputs::LEN == 1 && sums <= 2 && columns.is_multiple_of(sums * PIECE_COLUMNS)
}

/// Keeps a branch to `piece` from becoming a selection for each register.
#[inline(always)]
fn pinned<V: Pod>(mut piece: Piece<V>) -> Piece<V> {
    hint::pin(&mut piece);
    piece
}

const fn least(one: u32, other: u32) -> u32 {
    if one < other { one } else { other }
}
