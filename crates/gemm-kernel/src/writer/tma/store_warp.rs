//! The warp that moves a team's inputs and outputs, so that the consumers touch only shared memory.

use super::{
    format::{InputKind, sums_layout},
    route::{BufferBarriers, InputSource, TmaStoreParams},
};
use crate::{
    tile::Tile,
    value::{EpilogueOf, Sum},
    writer::{Context, output::Output},
};
use core::array::from_fn;
use falchion_arch::{
    Param, field, grid,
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
    layout: StagingLayout,
    /// The row and column of the first, and the columns of each.
    first: [u32; 2],
    columns: u32,
    count: u32,
}

/// # Safety
/// The whole warp calls it, and the team's consumers write the same `tiles`. The route is used, its
/// barriers are published, and its memory is live.
#[inline(always)]
pub(super) unsafe fn run<S: Sum, E: EpilogueOf<S>>(
    params: Param<'_, TmaStoreParams<E>>,
    context: Context<BufferBarriers>,
    tiles: impl Iterator<Item = Tile>,
) {
    let route = &params.get().route;
    if route.has_outputs && Stored::<E>::LEN > 0 && warp::elect() {
        tma::prefetch_map(field!(params, TmaStoreParams<E>, output_map));
    }
    grid::wait_for_previous();
    // SAFETY: this warp is the only storer. The consumers have read a tile's vectors
    // before they release its last buffer, and are offered none of the next until those are written.
    unsafe {
        let mut buffers = route.buffers(context).storer();
        for tile in tiles {
            let origin = Position::new(
                tile.origin.batch,
                tile.origin.row,
                tile.origin.column / E::Sums::COLUMNS as u32,
            );
            if route.has_vectors && tile.slot.is_none() {
                load_vectors::<S, E>(params, context, origin);
            }
            warp::sync();
            // With a call for each, their layouts stay constants and take no registers.
            match tile.slot {
                None => Subtiles::of_outputs(params, context, origin).transfer(&mut buffers),
                Some(slot) => Subtiles::of_sums(params, context, origin, slot).transfer(&mut buffers),
            }
            warp::sync();
        }
    }
    tma::wait_for_store_reads::<0>();
}

/// Copies each vector's values for the tile at `origin` to the staging, as the epilogue takes them.
/// Past an edge, the last value repeats.
///
/// # Safety
/// The whole warp calls it, and no consumer is reading those values.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn load_vectors<S: Sum, E: EpilogueOf<S>>(
    params: Param<'_, TmaStoreParams<E>>,
    context: Context<BufferBarriers>,
    origin: Position,
) {
    const IN_FLIGHT: usize = 4;
    let output = field!(params, TmaStoreParams<E>, output);
    let of_rows = (context.kernel.tile[0], origin.row, output.rows);
    let of_columns =
        (context.kernel.tile[1] / E::Sums::COLUMNS as u32, origin.column, output.columns);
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
    /// Of the sums from `origin` on, which go to a `slot`.
    #[inline(always)]
    fn of_sums<E: Epilogue>(
        params: Param<'a, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        origin: Position,
        slot: u32,
    ) -> Self {
        let [rows, columns, _] = context.kernel.tile;
        Self {
            output: Some((field!(params, TmaStoreParams<E>, slots_map), slot)),
            input: None,
            layout: sums_layout(rows),
            first: [origin.row % context.kernel.cluster_tile()[0], 0],
            columns: RegisterTile::COLUMNS,
            count: columns / RegisterTile::COLUMNS,
        }
    }

    /// Of the outputs from `origin` on.
    #[inline(always)]
    fn of_outputs<E: Epilogue>(
        params: Param<'a, TmaStoreParams<E>>,
        context: Context<BufferBarriers>,
        origin: Position,
    ) -> Self {
        let (route, fragments) = (&params.get().route, context.kernel.tile[1] / RegisterTile::COLUMNS);
        let [output, input] =
            [&route.output_planes, &route.input_planes].map(|it| it.offset(origin.batch) as u32);
        Self {
            output: (Stored::<E>::LEN > 0)
                .then_some((field!(params, TmaStoreParams<E>, output_map), output)),
            input: route.has_input.then_some((field!(params, TmaStoreParams<E>, input_map), input)),
            layout: route.format.layout,
            first: [origin.row, origin.column],
            columns: route.format.fragments * RegisterTile::COLUMNS,
            count: (fragments / E::Sums::COLUMNS as u32) >> (route.format.fragments - 1),
        }
    }

    /// Offers a buffer for each subtile as soon as one is free, and stores each that the consumers
    /// release.
    ///
    /// # Safety
    /// The whole warp calls it, and the maps describe live memory. No buffer is on offer.
    #[inline(always)]
    unsafe fn transfer(&self, buffers: &mut Storer<u8>) {
        let depth = buffers.depth();
        let input_bytes = if self.input.is_some() { self.layout.bytes() } else { 0 };
        // SAFETY: at most `depth` buffers are on offer, and a subtile fits one.
        unsafe {
            for index in 0..self.count + depth {
                if let Some(index) = index.checked_sub(depth) {
                    buffers.take_back(|buffer| {
                        self.each_box(self.output, index, |map, at, offset| {
                            tma::store(buffer.byte_add(offset), map, at);
                        });
                    });
                }
                if index < self.count {
                    buffers.offer(input_bytes, |buffer, full| {
                        self.each_box(self.input, index, |map, at, offset| {
                            tma::load(buffer.byte_add(offset), map, at, full);
                        });
                        // Those that must wait for a buffer at least come as far as L2.
                        for later in depth..if index == 0 { self.count } else { 0 } {
                            self.each_box(self.input, later, |map, at, _| tma::prefetch_tile(map, at));
                        }
                    });
                }
            }
        }
    }

    /// Calls `copy` for each box of the subtile of this `index`, if there is such a `plane`.
    #[inline(always)]
    fn each_box(
        &self,
        plane: Option<Plane<'a>>,
        index: u32,
        copy: impl Fn(Param<'a, TensorMap>, [u32; 3], u32),
    ) {
        if let Some((map, plane)) = plane {
            let first = [plane, self.first[0], self.first[1] + index * self.columns];
            self.layout.each_box(first, |at, offset| copy(map, at, offset));
        }
    }
}
