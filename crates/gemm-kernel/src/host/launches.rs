//! From a problem to the parameters of each launch.

use super::{
    kernels::{GemmEntry, RawParams},
    problem::{Arrangement, Problem},
};
use crate::{
    accumulator::{PATCH_COLUMNS, PATCH_ROWS},
    preparation::Preparation,
    ragged::ListParams,
    reduce::{ReduceParams, RowsParams},
    scheduler::{Scheduler, Triangular},
    view::View,
    writer::Output,
    zero_points::ZeroPoints,
};
use bytemuck::Zeroable;
use core::cell::Cell;
use falchion_arch::{
    Blocks,
    tma::{TensorMap, TensorMapSpec},
    wgmma::Major,
};
use falchion_array::Layout;
use falchion_epilogue::{Epilogue, Term};
use falchion_numeric::ElementType;

/// One launch of a GEMM.
pub enum Call<'a, E: Epilogue> {
    /// Of [`ListTiles`](crate::ragged::ListTiles) or [`ListGroups`](crate::ragged::ListGroups), in this many blocks.
    List(&'a ListParams, u32),
    /// Of its kernel, in these blocks.
    Sum(&'a RawParams, Blocks),
    /// Of its [`Reduce`](crate::reduce::Reduce), in these blocks.
    Reduce(&'a ReduceParams<E>, [u32; 3]),
    /// Of its [`ReduceRows`](crate::reduce::ReduceRows), in this many blocks.
    ReduceRows(&'a RowsParams, u32),
}

impl<E: Epilogue> Problem<E> {
    /// Gives each launch of `kernel` in turn to `call`, given the address of the `workspace` and the
    /// device's way to `encode` a tensor map.
    ///
    /// # Panics
    /// If D is empty, an operand that is read needs a [`Repacking`](super::Repacking), or there are
    /// more than [`MAX_TILES`](super::MAX_TILES).
    pub fn prepare<Error>(
        &self,
        (kernel, arrangement): (&GemmEntry<E>, &Arrangement),
        workspace: u64,
        encode: impl Fn(&TensorMapSpec) -> Result<TensorMap, Error>,
        mut call: impl FnMut(Call<E>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (description, is_wide) = (&arrangement.kernel, arrangement.longest_piece.is_some());
        let operands = self.reads_operands().then(|| arrangement.in_order([self.a, self.bt]));
        let major =
            |views: &[View; 2], index: usize| views[index].major(description.loading[index]);
        let majors = [0, 1].map(|index| {
            operands.as_ref().map_or(Major::K, |it| major(it, index).expect("it is repacked first"))
        });
        let bit_counts = self.bit_counts.filter(|_| operands.is_some());
        let bit_counts = arrangement.in_order(bit_counts.unwrap_or(Zeroable::zeroed()));
        let line_sums = self.line_sums.filter(|_| operands.is_some());
        let zero_points =
            line_sums.map_or(Zeroable::zeroed(), |it| ZeroPoints(arrangement.in_order(it)));
        // A piece is as long as fits 32 bits, and has no room for the correction of the whole.
        let [of_pieces, of_total] = if is_wide {
            [Zeroable::zeroed(), zero_points]
        } else {
            [zero_points, Zeroable::zeroed()]
        };
        let sharing = self.sharing(arrangement).expect("there are not too many tiles");
        let destination = self.destination(arrangement, workspace, sharing.slots());
        let sharing = if operands.is_some() { sharing } else { sharing.without_steps(is_wide) };
        let [down, across] = self.tile_counts(arrangement);

        for (schedule, clusters) in sharing.launches() {
            let (mut params, refusal) = (RawParams::EMPTY, Cell::new(None));
            let launch = Preparation {
                kernel: description,
                operands,
                gate: operands.and(self.gate),
                block_scales: self.block_scales.map(|it| arrangement.in_order(it)),
                tile_counts: [self.shape.batch as u32, down, across],
                conjugates: arrangement.in_order(self.conjugates),
                triangle: destination.triangle,
                is_transposed: arrangement.is_transposed,
                clusters,
                most_steps: sharing.load_of(&schedule, clusters).steps(),
                accepts_any_sums: E::ACCEPTS_ANY_SUMS,
                majors,
                bit_counts,
                zero_points: of_pieces,
                tile_list: workspace,
                gather_index: self.groups.and_then(|it| it.index).map_or(0, |it| it.address),
                schedule,
                encoder: &|spec| {
                    encode(spec)
                        .map_err(|error| refusal.set(Some(error)))
                        .unwrap_or(Zeroable::zeroed())
                },
            };
            (kernel.prepare)(&launch, &destination, &mut params);
            let tiles = (schedule.shares > 0).then(|| Triangular::<true>::prepare(&launch));
            refusal.take().map_or(Ok(()), Err)?;
            let cluster = description.cluster.blocks();
            let mut blocks = kernel.entry().launch.blocks([clusters * cluster, 1, 1]);
            (blocks.cluster, blocks.shared_bytes) = (cluster, description.shared_bytes);
            self.listings(arrangement, workspace)
                .try_for_each(|(params, blocks)| call(Call::List(&params, blocks)))?;
            call(Call::Sum(&params, blocks))?;

            if let Some(tiles) = tiles {
                let (output, [rows, columns]) =
                    (Output::new(&destination, description), arrangement.tile());
                let [down, across] = output.sum_extents();
                let blocks = [
                    columns.min(across).div_ceil(PATCH_COLUMNS),
                    rows.min(down).div_ceil(PATCH_ROWS),
                    schedule.cut[1] - schedule.cut[0],
                ];
                let params =
                    ReduceParams { tiles, bit_counts, zero_points: of_total, is_wide, output };
                call(Call::Reduce(&params, blocks))?;
            }
        }
        self.end_reduction(destination.terms, self.terms_per_row(arrangement), call)
    }

    /// Reduces the rows of this `length` at `terms`, and if one result is wanted, those totals too.
    fn end_reduction<Error>(
        &self,
        terms: u64,
        length: u32,
        mut call: impl FnMut(Call<E>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(results) = &self.reduced else { return Ok(()) };
        let mut reduce = |(params, blocks)| call(Call::ReduceRows(&params, blocks));
        let (batch, rows) = (self.shape.batch, self.shape.rows);
        if results.layout.shape().rows == rows {
            return reduce(RowsParams::new(terms, length, results, true));
        }
        let address = terms + (batch * rows * length as usize * size_of::<Term<E>>()) as u64;
        let word = if size_of::<Term<E>>() > 4 { ElementType::U64 } else { ElementType::U32 };
        let totals = View::dense(address, Layout::row_major((batch, rows, 1)), word);
        reduce(RowsParams::new(terms, length, &totals, false))?;
        reduce(RowsParams::new(address, rows as u32, results, true))
    }
}
