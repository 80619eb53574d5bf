//! The groups of a [ragged](crate::ragged) problem, and the pass that lists those or their tiles.

use super::problem::{Arrangement, Problem};
use crate::{
    ragged::{Ends, ListParams, Listed, Ragged, Rows},
    view::{UNIT_BYTES, View},
};
use bytemuck::Zeroable;
use falchion_arch::GlobalPtr;
use falchion_array::{Layout, Shape, Strides};
use falchion_epilogue::Epilogue;

/// The most blocks that clear the rows which no group has.
const MOST_BLOCKS: u32 = 128;

/// One group for each matrix of a problem's batch.
#[derive(Clone, Copy, Debug)]
pub struct Groups {
    /// Where they lie.
    pub axis: Ragged,
    /// A row of `i32`.
    pub ends: View,
    /// For a kernel that [gathers](crate::GatherTma), a `u32` for each row of the product: the row of A that it takes.
    pub index: Option<View>,
}

impl<E: Epilogue> Problem<E> {
    /// Whether D is one matrix, of which each group has some rows.
    pub fn has_ragged_rows(&self) -> bool {
        self.groups.is_some_and(|it| it.axis == Ragged::Rows)
    }

    /// If it has groups, the batch in which each has the mean size. It is to be weighed, and never launched.
    pub fn evened(&self) -> Option<Self> {
        let (axis, groups) = (self.groups?.axis, self.shape.batch);
        let part = |view: View| {
            let (Shape { rows, columns, .. }, strides) = (view.layout.shape(), view.strides());
            let [rows, columns] = match axis {
                Ragged::Rows => [rows.div_ceil(groups), columns],
                Ragged::K => [rows, columns.div_ceil(groups)],
            };
            let strides = Strides { batch: strides.row.max(strides.column), ..strides };
            View { layout: Layout::strided((groups, rows, columns), strides), ..view }
        };
        let (a, bt) = (part(self.a), if axis == Ragged::K { part(self.bt) } else { self.bt });
        let shape = Shape { rows: a.layout.shape().rows, ..self.shape };
        Some(Self { a, bt, shape, groups: None, ..*self })
    }

    fn ends(&self) -> Ends {
        let Some(Groups { axis, ends, .. }) = self.groups else { return Ends::zeroed() };
        let Shape { rows, columns, .. } = self.a.layout.shape();
        Ends {
            first: GlobalPtr::new(ends.address),
            stride: ends.strides().column as u64,
            groups: self.shape.batch as u32,
            extent: if axis == Ragged::Rows { rows } else { columns } as u32,
        }
    }

    /// The most entries of the list of ragged rows, which starts the workspace.
    pub(super) fn most_listed(&self, arrangement: &Arrangement) -> usize {
        let (rows, groups) = (self.shape.rows, self.shape.batch);
        rows / arrangement.tile()[1] as usize + groups.min(rows)
    }

    pub(super) fn list_bytes(&self, arrangement: &Arrangement) -> usize {
        let entries = self.groups.map_or(0, |groups| match groups.axis {
            Ragged::Rows => 1 + self.most_listed(arrangement),
            Ragged::K => self.shape.batch,
        });
        entries * size_of::<Listed>()
    }

    /// The parameters and blocks of the passes that make that `list`. Ragged rows have one to clear each output, unless that is
    /// an input too.
    pub(super) fn listings(
        &self,
        arrangement: &Arrangement,
        list: u64,
    ) -> impl Iterator<Item = (ListParams, u32)> {
        let (ends, width) = (self.ends(), arrangement.tile()[1]);
        let params = move |cleared| ListParams { ends, list: GlobalPtr::new(list), width, cleared };
        let of_k =
            self.groups.filter(|it| it.axis == Ragged::K).map(|_| (params(Rows::zeroed()), 1));
        let of_rows =
            self.outputs.as_ref().iter().filter(|_| self.has_ragged_rows()).map(move |output| {
                let is_input = (0..).zip(self.inputs.as_ref()).any(|(index, input)| {
                    self.epilogue.reads_input(index)
                        && input.is_some_and(|it| it.address == output.address)
                });
                let ([_, row, column], bytes) = (output.byte_strides(), output.element_bytes());
                let [step, width] =
                    if output.is_tma_storable() { [UNIT_BYTES as u64; 2] } else { [column, bytes] };
                let cleared = Rows {
                    first: GlobalPtr::new(output.address),
                    strides: [row, step],
                    columns: if is_input {
                        0
                    } else {
                        (self.shape.columns as u64 * bytes / width) as u32
                    },
                    element_bytes: width as u32,
                };
                let blocks = ends
                    .extent
                    .div_ceil(ListParams::ROWS_PER_BLOCK)
                    .clamp(ListParams::CLASSES, MOST_BLOCKS);
                (params(cleared), blocks)
            });
        of_rows.chain(of_k)
    }
}
