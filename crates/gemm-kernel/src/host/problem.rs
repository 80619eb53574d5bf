//! One GEMM, and the ways in which a kernel can be set to work on it.

use super::{groups::Groups, repacking::Repacking, sharing::Sharing};
use crate::{
    description::Description,
    options::{Schedule, Triangle},
    preparation::{BitCounts, Gate},
    scheduler::TriangleOrder,
    tiling::Tiling,
    value::Value,
    view::{MAX_EXTENT, View},
    writer::{Destination, Terms, reduces},
    zero_points::LineSums,
};
use core::num::NonZeroU32;
use falchion_arch::wgmma::Major;
use falchion_array::Shape;
use falchion_epilogue::{Epilogue, IntOrFloat, Stored, SumOf, Sums, Term, Values};
use falchion_numeric::{Complex, ElementType};

/// The most tiles of one launch.
pub const MAX_TILES: u64 = 1 << 31;
/// The most bytes of partial sums that a workspace holds.
const MAX_PARTIAL_BYTES: usize = 32 << 20;

/// How one kernel is set to work on a problem.
#[derive(Clone, Copy, Debug)]
pub struct Arrangement {
    /// The kernel, [as it is tiled](Problem::tiled).
    pub kernel: Description,
    /// Whether it computes Bᵀ·Aᵀ. It is one of the problem's [`orientations`](Problem::orientations).
    pub is_transposed: bool,
    /// How it is asked to share out tiles.
    pub schedule: Schedule,
    /// How many of its clusters the device holds.
    pub resident_clusters: u32,
    /// If integer sums are to be added up in 64 bits, the most of k that one piece may have.
    pub longest_piece: Option<usize>,
}

/// The types that the inputs and outputs of a kernel may have, if it multiplies this `operand`.
pub fn stored_types(operand: ElementType) -> &'static [ElementType] {
    match operand {
        ElementType::F64 => f64::STORED,
        ElementType::C32 => Complex::<f32>::STORED,
        ElementType::C64 => Complex::<f64>::STORED,
        _ if operand.is_integer() => IntOrFloat::STORED,
        _ => f32::STORED,
    }
}

/// One GEMM whose shapes and types agree, and whose extents are within limits.
#[derive(Clone, Copy)]
pub struct Problem<E: Epilogue> {
    /// m by k. At most one of the operands is sparse or quantised.
    pub a: View,
    /// n by k: the transpose of B, so that both operands have k along their rows.
    pub bt: View,
    /// Whether each of those is conjugated.
    pub conjugates: [bool; 2],
    /// The part of a square D that is written, if that is not all of it.
    pub triangle: Option<Triangle>,
    /// The gate of `bt`, which needs a gated kernel.
    pub gate: Option<Gate>,
    /// The scales of `a` and `bt`, if they are block-scaled.
    pub block_scales: Option<[View; 2]>,
    /// A column of them for each of `a` and `bt` that has any.
    pub zero_points: [Option<View>; 2],
    /// If the batch is of groups.
    pub groups: Option<Groups>,
    /// The shape of D, with the groups as its batch.
    pub shape: Shape,
    /// The epilogue's inputs, each of that shape. One that is absent reads as zero.
    pub inputs: <E::Inputs as Values>::Each<Option<View>>,
    /// The epilogue's outputs of that shape.
    pub outputs: <Stored<E> as Values>::Each<View>,
    /// The scales of the one output, if that is block-scaled.
    pub output_scales: Option<View>,
    /// If it reduces, the results: one column wide, with D's rows or one.
    pub reduced: Option<View>,
    /// The epilogue itself.
    pub epilogue: E,
    /// Those of `a` and `bt`, if the kernel is to turn its sums from AND's into XOR's.
    pub bit_counts: Option<[BitCounts; 2]>,
    /// The same, if there are zero points.
    pub line_sums: Option<[LineSums; 2]>,
}

impl<E: Epilogue> Problem<E> {
    /// Whether A and B are read at all.
    pub fn reads_operands(&self) -> bool {
        self.a.layout.shape().columns > 0 && self.epilogue.reads_sums()
    }

    /// The block scales of its operands and of D, its zero points and its groups' ends and index, as far as it has any.
    pub fn auxiliaries(&self) -> impl Iterator<Item = &View> {
        let (zero_points, groups) = (
            self.zero_points.iter().flatten(),
            self.groups.iter().flat_map(|it| [&it.ends].into_iter().chain(&it.index)),
        );
        self.block_scales
            .iter()
            .flatten()
            .chain(&self.output_scales)
            .chain(zero_points)
            .chain(groups)
    }

    /// Whether `kernel` would compute Bᵀ·Aᵀ: the usual answer, and then the other if it can do both.
    ///
    /// Writers are fast along rows, so a column-major D is transposed. They are slow for an output whose
    /// several sums lie down a column, and may lose neighbours there; and a sparse, quantised or gated operand has to come first.
    pub fn orientations(&self, kernel: &Description) -> impl Iterator<Item = bool> + use<E> {
        let keeps_neighbours =
            kernel.written_rows().is_multiple_of((2 * E::Sums::NEIGHBOUR).max(1));
        let is_free = E::Sums::COLUMNS == 1
            && !kernel.has_fixed_order()
            && !kernel.is_upright()
            && keeps_neighbours;
        let d = self.outputs.as_ref().first();
        let usual = self.bt.has_bands()
            || kernel.is_gated
            || kernel.has_ragged_rows()
            || is_free && d.is_some_and(View::runs_down_columns);
        let may_swap = is_free && (kernel.writes_columns || d.is_none());
        [usual].into_iter().chain(may_swap.then_some(!usual))
    }

    /// `arrangement`, with its kernel as near to `tiling` as that goes with its schedule.
    pub fn tiled(&self, arrangement: &Arrangement, tiling: Tiling) -> Arrangement {
        let Arrangement { kernel, schedule, .. } = arrangement;
        let steps = (self.a.layout.shape().columns as u32).div_ceil(kernel.tile[2]);
        // Each tile that is cut has a cluster in the grid.
        let Shape { batch, rows, columns } = self.shape;
        let is_small =
            batch.saturating_mul(rows.div_ceil(8)).saturating_mul(columns.div_ceil(8)) <= 1 << 19;
        let pieces = match schedule {
            Schedule::ClusterSplitK(parts) if is_small => parts.get().min(steps),
            _ => 1,
        };
        let kernel = kernel.tiled(tiling, self.second_major(arrangement), pieces);
        Arrangement { kernel, ..*arrangement }
    }

    /// That of the kernel's second operand, as it reads that.
    fn second_major(&self, arrangement: &Arrangement) -> Major {
        let (kernel, view) =
            (&arrangement.kernel, if arrangement.is_transposed { &self.a } else { &self.bt });
        let of_copy = || Repacking::of(view, kernel, true)?.copy(0).major(kernel.loading[1]);
        view.major(kernel.loading[1]).or_else(of_copy).unwrap_or(Major::K)
    }

    /// The rows and columns of tiles in each matrix.
    pub fn tile_counts(&self, arrangement: &Arrangement) -> [u32; 2] {
        let sums = arrangement.in_order([self.shape.rows, self.shape.columns * E::Sums::COLUMNS]);
        [0, 1].map(|axis| (sums[axis] as u32).div_ceil(arrangement.tile()[axis]))
    }

    /// How its tiles are shared out if A and B are read, or `None` if there are above [`MAX_TILES`].
    pub fn sharing(&self, arrangement: &Arrangement) -> Option<Sharing> {
        let Arrangement { kernel, schedule, resident_clusters, .. } = *arrangement;
        let counts = self.tile_counts(arrangement);
        let ([rows, columns], batch) = (counts.map(u64::from), self.shape.batch as u64);
        let tiles = match arrangement.oriented_triangle(self.triangle) {
            Some(it) => TriangleOrder::count(it, counts, arrangement.tile()).saturating_mul(batch),
            None if self.has_ragged_rows() => {
                rows.saturating_mul(self.most_listed(arrangement) as u64)
            }
            None => (rows * columns).saturating_mul(batch),
        };
        let tiles =
            (tiles < MAX_TILES + u64::from(kernel.is_persistent())).then_some(tiles as u32)?;
        let resident_clusters = if kernel.is_persistent() { resident_clusters } else { tiles };
        let room = (MAX_PARTIAL_BYTES / Self::slot_bytes(arrangement)) as u32;
        let steps = (self.a.layout.shape().columns as u32).div_ceil(kernel.tile[2]);
        let schedule = match (schedule, NonZeroU32::new(kernel.cluster.pieces())) {
            (_, Some(pieces)) if pieces.get() > 1 => Schedule::ClusterSplitK(pieces),
            (Schedule::ClusterSplitK(_), _) => Schedule::Whole,
            _ if !kernel.cuts_tiles => Schedule::Whole,
            _ => schedule,
        };
        let Some(longest) = arrangement.longest_piece else {
            return Some(Sharing::new(schedule, tiles, steps, resident_clusters, room));
        };
        let longest = longest.min(MAX_EXTENT) as u32 / kernel.tile[2];
        let sharing =
            Sharing::always_cut(schedule, longest, [tiles, steps], resident_clusters, room);
        // A kernel counts partial sums in 32 bits.
        let sums = arrangement.tile().into_iter().try_fold(sharing.slots(), u32::checked_mul);
        sums.map(|_| sharing)
    }

    /// The bytes of workspace that the launches need with this `sharing`: the slots or the list
    /// of groups, and then the terms of a reduction.
    pub fn workspace_bytes(&self, arrangement: &Arrangement, sharing: &Sharing) -> usize {
        let slots =
            sharing.slots() as usize * Self::slot_bytes(arrangement) + self.list_bytes(arrangement);
        if !reduces::<E>() {
            return slots;
        }
        // The one more is for the row's total, on the way to the matrix's.
        let per_row = self.terms_per_row(arrangement) as usize + 1;
        slots + self.shape.batch * self.shape.rows * per_row * size_of::<Term<E>>()
    }

    pub(super) fn terms_per_row(&self, arrangement: &Arrangement) -> u32 {
        Terms::new(0, arrangement.oriented_shape(self.shape), arrangement.is_transposed).per_row
    }

    fn slot_bytes(arrangement: &Arrangement) -> usize {
        let [rows, columns] = arrangement.tile();
        (rows * columns) as usize * size_of::<SumOf<E>>()
    }

    /// Its epilogue and matrices in the kernel's orientation, with a `workspace` of this many `slots`.
    pub(super) fn destination(
        &self,
        arrangement: &Arrangement,
        workspace: u64,
        slots: u32,
    ) -> Destination<E> {
        let oriented =
            |view: View| if arrangement.is_transposed { view.transposed() } else { view };
        Destination {
            shape: arrangement.oriented_shape(self.shape),
            inputs: E::Inputs::each(|index| {
                self.inputs.as_ref()[index]
                    .filter(|_| self.epilogue.reads_input(index))
                    .map(oriented)
            }),
            outputs: Stored::<E>::each(|index| oriented(self.outputs.as_ref()[index])),
            scales: self.output_scales,
            triangle: arrangement.oriented_triangle(self.triangle),
            epilogue: self.epilogue,
            is_transposed: arrangement.is_transposed,
            slots: workspace,
            slot_count: slots,
            terms: workspace
                + u64::from(slots) * Self::slot_bytes(arrangement) as u64
                + self.list_bytes(arrangement) as u64,
        }
    }
}

impl Arrangement {
    /// The rows and columns of a cluster's tile.
    pub fn tile(&self) -> [u32; 2] {
        self.kernel.cluster_tile()
    }

    /// What belongs to A and to B, in the order of the kernel's operands; or the other way round.
    pub fn in_order<T>(&self, [of_a, of_b]: [T; 2]) -> [T; 2] {
        if self.is_transposed { [of_b, of_a] } else { [of_a, of_b] }
    }

    fn oriented_triangle(&self, triangle: Option<Triangle>) -> Option<Triangle> {
        triangle.map(|it| if self.is_transposed { it.transposed() } else { it })
    }

    fn oriented_shape(&self, shape: Shape) -> Shape {
        if self.is_transposed { shape.transposed() } else { shape }
    }
}
