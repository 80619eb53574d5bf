//! The warp that moves a team's inputs and outputs, so that the consumers touch only shared memory.

use super::{
    format::{InputKind, sums_layout},
    pacing::Pacing,
    route::{BufferBarriers, InputSource, TmaStoreParams},
    stopping::stopped,
};
use crate::{
    description::Description,
    tile::Tile,
    value::{EpilogueOf, Sum},
    writer::{Context, output::Output},
};
use core::array::from_fn;
use falchion_arch::{
    Param, SharedPtr, field, grid,
    mbarrier::Mbarrier,
    tma::{self, TensorMap},
    warp::{self, WARP_SIZE},
};
use falchion_epilogue::{Epilogue, Position, Stored, Sums, Values};
use falchion_numeric::rolled;
use falchion_tile::{RegisterTile, StagingLayout, Storer, lane};

/// A tensor map, and the plane of it that a tile is in.
type Plane<'a> = (Param<'a, TensorMap>, u32);

/// The subtiles of one tile.
struct Subtiles<'a> {
    output: Option<Plane<'a>>,
    input: Option<Plane<'a>>,
    kernel: &'static Description,
    layout: StagingLayout,
    /// The row and column of the first, the columns of each, and how many are side by side.
    first: [u32; 2],
    columns: u32,
    across: u32,
    /// Whether the tile ends within the last, and the map for its columns of that.
    remainder: Option<(bool, Param<'a, TensorMap>)>,
    /// The column before which a tile of ragged rows stops.
    end: u32,
}

/// # Safety
/// The whole warp calls it, and the team's consumers write the same `tiles`. The route is used, its
/// barriers are published, and its memory is live.
#[inline(always)]
pub(super) unsafe fn run<S: Sum, E: EpilogueOf<S>>(
    params: Param<'_, TmaStoreParams<E>>,
    context: Context<BufferBarriers>,
    mut tiles: impl Iterator<Item = Tile> + Clone,
) {
    let route = &params.get().route;
    if route.has_outputs && Stored::<E>::LEN > 0 && warp::elect() {
        tma::prefetch_map(field!(params, TmaStoreParams<E>, output_map));
    }
    if context.kernel.is_dynamic() && route.has_remainder && warp::elect() {
        tma::prefetch_map(field!(params, TmaStoreParams<E>, spare_map));
    }
    grid::wait_for_previous();
    // SAFETY: this warp is the only storer. The consumers have read a tile's vectors
    // before they release its last buffer, and are offered none of the next until those are written.
    unsafe {
        let mut buffers = route.buffers(context).storer();
        while let Some(tile) = tiles.next() {
            let steps = [tile.steps, tiles.clone().next().map_or(0, |next| next.steps)];
            let origin = Position::new(
                tile.origin.batch,
                tile.origin.row,
                tile.origin.column / E::Sums::COLUMNS as u32,
            );
            if route.has_vectors && tile.slot.is_none() {
                load_vectors::<S, E>(params, context, origin, tile.shape[1]);
            }
            warp::sync();
            // With a call for each, their layouts stay constants and take no registers.
            match tile.slot {
                None => Subtiles::of_outputs(params, context, origin, &tile).transfer(
                    &mut buffers,
                    route.pacing,
                    steps,
                ),
                Some(slot) => Subtiles::of_sums(params, context, &tile, slot).transfer(
                    &mut buffers,
                    Pacing::NONE,
                    steps,
                ),
            }
            warp::sync();
        }
    }
    tma::wait_for_store_reads::<0>();
}

/// Copies each vector's values for the tile at `origin`, of so many `columns`, to the staging, as the
/// epilogue takes them. Past an edge, the last value repeats.
///
/// # Safety
/// The whole warp calls it, and no consumer is reading those values.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn load_vectors<S: Sum, E: EpilogueOf<S>>(
    params: Param<'_, TmaStoreParams<E>>,
    context: Context<BufferBarriers>,
    origin: Position,
    columns: u32,
) {
    const IN_FLIGHT: usize = 4;
    let output = field!(params, TmaStoreParams<E>, output);
    let of_rows = (context.kernel.written_rows(), origin.row, output.rows);
    let columns = columns.next_multiple_of(RegisterTile::COLUMNS) / E::Sums::COLUMNS as u32;
    let of_columns = (columns, origin.column, output.columns);
    for index in 0..rolled(E::Inputs::LEN as u32) {
        // SAFETY: there is a source for each input.
        let source: InputSource = unsafe { field!(params, TmaStoreParams<E>, sources).item(index) };
        let is_columns = match source.kind {
            InputKind::Columns => true,
            InputKind::Rows => false,
            InputKind::Full | InputKind::Unread => continue,
        };
        let (count, first, extent) = if is_columns { of_columns } else { of_rows };
        let tensor = Output::input(output, index as usize, origin);
        for pass in 0..count.div_ceil(IN_FLIGHT as u32 * WARP_SIZE) {
            let own = pass * IN_FLIGHT as u32 * WARP_SIZE + lane();
            let places: [u32; IN_FLIGHT] = from_fn(|turn| own + turn as u32 * WARP_SIZE);
            let inside = places.map(|place| Some((first + place).min(extent - 1)));
            // SAFETY: the indices are inside the vector, and each lane has its own places.
            unsafe {
                let start = Position::new(origin.batch, 0, 0);
                let values: [S::Value; IN_FLIGHT] =
                    tensor.gather(start, inside, output.epilogue.is_exact());
                for turn in 0..IN_FLIGHT {
                    if places[turn] < count {
                        context
                            .staging
                            .byte_add(source.offset + 4 * places[turn])
                            .cast()
                            .write(values[turn]);
                    }
                }
            }
        }
    }
}

impl<'a> Subtiles<'a> {
    /// Of the sums of `tile`, which go to a `slot`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn of_sums<E: Epilogue>(
        params: Param<'a, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        tile: &Tile,
        slot: u32,
    ) -> Self {
        let kernel = context.kernel;
        Self {
            output: Some((field!(params, TmaStoreParams<E>, spare_map), slot)),
            input: None,
            kernel,
            layout: sums_layout(kernel.team_rows),
            first: tile.corner,
            columns: RegisterTile::COLUMNS,
            across: rolled(tile.shape[1] / RegisterTile::COLUMNS),
            remainder: None,
            end: 0,
        }
    }

    /// Of the outputs of `tile`, which start at `origin`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn of_outputs<E: Epilogue>(
        params: Param<'a, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        origin: Position,
        tile: &Tile,
    ) -> Self {
        let (route, is_dynamic) = (&params.get().route, context.kernel.is_dynamic());
        let fragments = route.format.fragments;
        let across = tile.shape[1].div_ceil(RegisterTile::COLUMNS) / E::Sums::COLUMNS as u32;
        let [output, input] =
            [&route.output_planes, &route.input_planes].map(|it| it.offset(origin.batch) as u32);
        Self {
            output: (Stored::<E>::LEN > 0)
                .then_some((field!(params, TmaStoreParams<E>, output_map), output)),
            input: route.has_input.then_some((field!(params, TmaStoreParams<E>, input_map), input)),
            kernel: context.kernel,
            layout: route.format.layout,
            first: [origin.row, origin.column],
            columns: fragments * RegisterTile::COLUMNS,
            across: (across + fragments - 1) >> (fragments - 1),
            remainder: is_dynamic
                .then_some((route.has_remainder, field!(params, TmaStoreParams<E>, spare_map))),
            end: tile.end.unwrap_or(0),
        }
    }

    #[inline(always)]
    fn count(&self) -> u32 {
        self.across * self.kernel.stacked
    }

    /// Offers a buffer for each subtile as soon as one is free, and stores each that the consumers
    /// release. The `steps` are the tile's and the next one's.
    ///
    /// # Safety
    /// The whole warp calls it, and the maps describe live memory. No buffer is on offer.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn transfer(&self, buffers: &mut Storer<u8>, pacing: Pacing, steps: [u32; 2]) {
        let depth = buffers.depth();
        let input_bytes = if self.input.is_some() { self.layout.bytes() } else { 0 };
        let (mut offered, mut stored) = (0, 0);
        while stored < self.count() {
            // A wait for the latest store would leave TMA idle, so a buffer is reused only once
            // another store is queued behind its own.
            let spare = u32::from(stored > 0 && depth > 1);
            let free = self.count().min(stored + depth - spare);
            // While the tile is summed, the part of the input that must wait for a buffer comes as far as L2.
            let end = if stored == 0 && input_bytes > 0 { self.count() } else { free };
            for index in offered..end {
                // SAFETY: those buffers are free, a subtile fits one, and the input is live.
                unsafe {
                    if index < free {
                        buffers.offer(input_bytes, |to, full| self.load(index, to, full));
                    } else if warp::elect() {
                        self.prefetch(index);
                    }
                }
                pacing.after_load(if stored == 0 { steps[0] } else { 0 });
            }
            offered = offered.max(free);
            // SAFETY: the consumers have written and fenced the buffer.
            let store = self.output.map(|to| move |from| unsafe { self.store(stored, from, to) });
            // SAFETY: fewer are stored than offered.
            unsafe { buffers.take_back(store) };
            stored += 1;
            if stored < self.count() {
                pacing.after_store(steps[1]);
            }
        }
    }

    /// Starts storing the subtile of this `index`, as far as it is the tile's own.
    ///
    /// # Safety
    /// The output is live, and the buffer is written and fenced.
    #[inline(always)]
    unsafe fn store(&self, index: u32, from: SharedPtr<u8>, (whole, plane): Plane<'a>) {
        let map = match self.remainder {
            Some((true, map)) if index + 1 == self.across => map,
            _ => whole,
        };
        // SAFETY: each box lies within the buffer.
        self.each_box((map, plane), index, |map, at, offset| unsafe {
            let at = if self.kernel.has_ragged_rows() {
                stopped(at, self.columns, self.end)
            } else {
                at
            };
            tma::store(from.byte_add(offset), map, at);
        });
    }

    /// Starts loading the input's subtile of this `index`.
    ///
    /// # Safety
    /// The input is live, and the buffer is free until `full` has counted the bytes.
    #[inline(always)]
    unsafe fn load(&self, index: u32, to: SharedPtr<u8>, full: SharedPtr<Mbarrier>) {
        let Some(input) = self.input else { return };
        // SAFETY: the input is live, and each box has its own part of the buffer.
        self.each_box(input, index, |map, at, offset| unsafe {
            tma::load(to.byte_add(offset), map, at, full);
        });
    }

    /// Starts fetching that subtile into L2.
    ///
    /// # Safety
    /// The input is live.
    #[inline(always)]
    unsafe fn prefetch(&self, index: u32) {
        let Some(input) = self.input else { return };
        // SAFETY: its map describes it.
        self.each_box(input, index, |map, at, _| unsafe { tma::prefetch_tile(map, at) });
    }

    /// Calls `copy` for each box of the subtile of this `index`.
    #[inline(always)]
    fn each_box(
        &self,
        (map, plane): Plane<'a>,
        index: u32,
        copy: impl Fn(Param<'a, TensorMap>, [u32; 3], u32),
    ) {
        let [down, along] = self.kernel.place_of(index, self.across);
        let first = [plane, self.first[0] + down, self.first[1] + along * self.columns];
        self.layout.each_box(first, |at, offset| copy(map, at, offset));
    }
}
