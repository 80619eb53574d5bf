//! A consumer warp's part: from its accumulator, through the epilogue, into the staging buffers.

use super::{
    conversion::{load_input, output_position, store_output},
    format::{FastPath, Format, InputKind, sums_layout},
    route::{BufferBarriers, InputSource, TmaStoreParams},
};
use crate::{
    tile::Tile,
    value::{EpilogueOf, Sum},
    writer::{Context, terms::reduces},
};
use bytemuck::Zeroable;
use core::array::from_fn;
use falchion_arch::{Param, SharedPtr, field, tma, warp};
use falchion_epilogue::{Epilogue, Fragment, Outputs, Position, Stored, Sums, Values};
use falchion_numeric::rolled;
use falchion_tile::{Consumer, RegisterTile, StagingTile, lane, select};

const LEN: usize = RegisterTile::LEN;

/// Finishes this `warp`'s `sums` of `tile`, one register tile of outputs at a time. Off
/// a `fast` path the loop stays rolled, and every choice in it is made at run time.
///
/// # Safety
/// The whole warp calls it, and the store warp offers `buffers` for this tile by the same route.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_outputs<S: Sum, E: EpilogueOf<S>>(
    params: Param<'_, TmaStoreParams<E>>,
    Context { kernel, staging, .. }: Context<BufferBarriers>,
    buffers: &mut Consumer<u8>,
    (warp, &Tile { origin, shape, .. }): (u32, &Tile),
    sums: &[S],
    fast: Option<FastPath>,
) {
    let (TmaStoreParams { route, output, .. }, span) = (params.get(), E::Sums::COLUMNS);
    let count = (sums.len() / LEN / span) as u32;
    let across = count / kernel.stacked;
    let (epilogue, format, count) = match fast {
        Some(path) => (output.epilogue.in_mode(path.mode), path.format, count),
        None => (output.epilogue, route.format, rolled(count)),
    };
    let origin = Position::new(origin.batch, origin.row, origin.column / span as u32);
    let (row, last, lane) = (warp * RegisterTile::ROWS, format.fragments - 1, lane());
    let (mut buffer, is_exact) = (0, epilogue.is_exact());
    // Were the compiler to see that as a count of turns, it would not write the loop out.
    let is_past = |column| rolled(column) >= shape[1] / span as u32;
    for index in 0..count {
        let [down, along] = kernel.place_of(index, across);
        let (within, corner) = (index & last, [down + row, along * RegisterTile::COLUMNS]);
        if kernel.is_dynamic() && is_past(corner[1]) {
            break;
        }
        if within == 0 {
            buffer = buffers.wait_full();
        }
        let (start, column) = (buffers.stage(buffer), within * RegisterTile::COLUMNS);
        let place = Place { buffer: start, corner: [row, column], format, fast, lane };
        // An epilogue may ask for an input in only some lanes, which `ldmatrix` would not allow.
        let is_loaded = fast.is_some_and(|path| path.has_full_pairs());
        // SAFETY: the whole warp is here, and the buffer is full.
        let pairs = is_loaded.then(|| unsafe { place.tile().load_pairs_together() });
        let fragment = TileFragment {
            pairs,
            params,
            staging,
            place,
            is_exact,
            origin,
            corner,
            sums: gather::<S, E>(sums, index),
        };
        let results = epilogue.apply_fragment(&fragment).map(Outputs::split);
        if fast.is_none_or(|path| path.may_have_full_input::<E>()) {
            // The outputs go over that input.
            warp::sync();
        }
        // SAFETY: these rows of the buffer are this warp's until it releases that.
        unsafe {
            if const { Stored::<E>::LEN > 0 } {
                let values = results.map(|(stored, _)| stored.get(0));
                store_output::<E, _>(place.tile(), values, format.types[0], is_exact);
            }
            if const { reduces::<E>() } {
                output.terms.fold_tile(
                    origin.moved(corner[0], corner[1]),
                    RegisterTile(results.map(|it| it.1)),
                );
            }
            if within == last || kernel.is_dynamic() && is_past(corner[1] + RegisterTile::COLUMNS) {
                release(buffers);
            }
        }
    }
}

/// The same for `sums` that go to a slot as they are.
///
/// # Safety
/// As for [`write_outputs`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn write_sums<S: Sum>(
    context: Context<BufferBarriers>,
    buffers: &mut Consumer<u8>,
    warp: u32,
    sums: &[S],
) {
    let (layout, lane) = (sums_layout(context.kernel.team_rows), lane());
    for index in 0..(sums.len() / LEN) as u32 {
        let buffer = buffers.wait_full();
        let place =
            StagingTile::new(buffers.stage(buffer), layout, [warp * RegisterTile::ROWS, 0], lane);
        // SAFETY: these rows of the buffer are this warp's until it releases that.
        unsafe {
            place.store(RegisterTile(select(sums, index)));
            release(buffers);
        }
    }
}

/// # Safety
/// The warp holds a buffer, and has written its rows of it.
#[inline(always)]
unsafe fn release(buffers: &mut Consumer<u8>) {
    tma::fence_shared_writes();
    // SAFETY: the lane is done with the buffer, and TMA will see what it wrote.
    unsafe { buffers.release_by_lane() };
}

/// The sums behind the register tile of outputs that has this `index`.
#[inline(always)]
fn gather<S: Sum, E: EpilogueOf<S>>(sums: &[S], index: u32) -> [E::Sums; LEN] {
    if const { E::Sums::COLUMNS == 2 } {
        let own: [S; 2 * LEN] = select(sums, index);
        return from_fn(|i| E::Sums::gather(|part| own[2 * i + part], S::zeroed));
    }
    let own: [S; LEN] = select(sums, index);
    let neighbours = match E::Sums::NEIGHBOUR {
        0 => own,
        near @ ..RegisterTile::COLUMNS => RegisterTile(own).swap_columns(near).0,
        far => select(sums, index ^ (far / RegisterTile::COLUMNS)),
    };
    from_fn(|i| E::Sums::gather(|_| own[i], || neighbours[i]))
}

/// Where one register tile lies in a buffer.
#[derive(Clone, Copy)]
struct Place {
    buffer: SharedPtr<u8>,
    corner: [u32; 2],
    format: Format,
    fast: Option<FastPath>,
    lane: u32,
}

impl Place {
    /// A fast path has few addresses, and shares them. The rolled loop finds each where it is used,
    /// since those of all its branches would not fit the registers.
    #[inline(always)]
    fn lane(&self) -> u32 {
        if self.fast.is_some() { self.lane } else { lane() }
    }

    #[inline(always)]
    fn tile(&self) -> StagingTile {
        StagingTile::new(self.buffer, self.format.layout, self.corner, self.lane())
    }
}

/// One register tile of outputs, in a buffer that the warp holds.
struct TileFragment<'a, E: Epilogue> {
    params: Param<'a, TmaStoreParams<E>>,
    staging: SharedPtr<u8>,
    place: Place,
    /// Of the full-size input, if they are loaded already.
    pairs: Option<[u32; LEN / 2]>,
    is_exact: bool,
    /// The tile's first output, and the rows and columns from there.
    origin: Position,
    corner: [u32; 2],
    sums: [E::Sums; LEN],
}

impl<S: Sum, E> Fragment<E, LEN> for TileFragment<'_, E>
where
    E: Epilogue<Sums: Sums<Item = S>> + EpilogueOf<S>,
{
    #[inline(always)]
    fn sums(&self) -> [E::Sums; LEN] {
        self.sums
    }

    #[inline(always)]
    fn input(&self, index: usize) -> [S::Value; LEN] {
        let Some(last) = E::Inputs::LEN.checked_sub(1) else { return Zeroable::zeroed() };
        let (&Self { staging, place, is_exact, .. }, lane) = (self, self.place.lane());
        // SAFETY: there is a source for each input. The store warp wrote the vectors and started the
        // load before it offered this buffer, and writes no more until the tile is over.
        unsafe {
            let sources = field!(self.params, TmaStoreParams<E>, sources);
            let InputSource { kind, offset } = sources.item(index.min(last) as u32);
            let at = |index: u32| staging.byte_add(offset + 4 * index);
            let row = |place| at(self.corner[0] + output_position::<E>(lane, place).0);
            let column = |place| at(self.corner[1] + output_position::<E>(lane, place).1);
            match place.fast.and_then(|path| path.kind(index)).unwrap_or(kind) {
                InputKind::Columns if E::Sums::COLUMNS == 1 => {
                    RegisterTile::from_columns(from_fn(|pair| column(4 * pair).cast().read())).0
                }
                InputKind::Columns => {
                    let values: [_; LEN / 2] = from_fn(|place| column(2 * place).cast().read());
                    from_fn(|place| values[place / 2])
                }
                InputKind::Full if E::Sums::COLUMNS == 1 => {
                    load_input(place.tile(), self.pairs, place.format.types[1], is_exact)
                }
                InputKind::Rows => {
                    let second = 2 / E::Sums::COLUMNS;
                    let values = [0, second].map(|place| row(place).cast().read());
                    from_fn(|place| values[place / second % 2])
                }
                _ => Zeroable::zeroed(),
            }
        }
    }

    #[inline(always)]
    fn position(&self, place: usize) -> Position {
        let (row, column) = output_position::<E>(self.place.lane, place);
        self.params.output.logical(self.origin.moved(self.corner[0] + row, self.corner[1] + column))
    }
}
