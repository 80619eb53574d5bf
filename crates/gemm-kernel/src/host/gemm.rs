//! Prepares the parameters of a GEMM kernel.

use super::{Sharing, View, ahead};
use crate::{
    Description, Params, Schedule,
    ahead::Lines,
    description::Loading,
    main_loop::BitCounts,
    params::Maps,
    scheduler::Tiling,
    writer::{
        Output, PATCH_COLUMNS, PATCH_ROWS, Parcel, Partials, Path, Tensor, VECTOR_BYTES, Value,
        tma_suits,
    },
};
use bytemuck::Zeroable;
use falchion_arch::{
    GlobalPtr,
    tma::{TensorMap, TensorMapSpec},
    wgmma::Major,
};
use falchion_array::Layout;
use falchion_epilogue::{Epilogue, IntOrFloat, Shortcut, Values};
use falchion_numeric::ElementType;

/// The largest m, n, k or batch. TMA's coordinates are `i32`, and a tile may overhang the edge.
pub const MAX_EXTENT: usize = (1 << 31) - 1024;
/// The most tiles of one launch.
pub const MAX_TILES: u64 = 1 << 31;
/// The most bytes of partial sums that a workspace holds.
const MAX_PARTIAL_BYTES: usize = 32 << 20;

/// The last steps of a block, during which the next kernel may start beside it.
const OVERLAPPED_STEPS: u64 = 8;

/// How one kernel is set to work on a problem.
#[derive(Clone, Copy, Debug)]
pub struct Arrangement {
    /// The kernel.
    pub kernel: Description,
    /// Whether it computes Bᵀ·Aᵀ. It is one of the problem's [`orientations`](Problem::orientations).
    pub is_transposed: bool,
    /// How it is asked to share out tiles.
    pub schedule: Schedule,
    /// How many of its clusters the device holds.
    pub resident_clusters: u32,
    /// Whether it fetches some of the operands into L2 while the previous kernel ends.
    pub fetches_ahead: bool,
    /// If integer sums are to be added up in 64 bits, the most of k that one piece may have.
    pub longest_piece: Option<usize>,
}

/// One launch of a GEMM.
pub enum Call<'a, E: Epilogue> {
    /// Of its kernel, in this many blocks.
    Sum(&'a Params<E>, u32),
    /// Of its [`Reduce`](crate::Reduce), in these blocks.
    Reduce(&'a Params<E>, [u32; 3]),
}

/// The types that the inputs and outputs of a kernel may have, if it multiplies this `operand`.
pub fn stored_types(operand: ElementType) -> &'static [ElementType] {
    match operand {
        ElementType::F64 => f64::STORED,
        _ if operand.is_integer() => IntOrFloat::STORED,
        _ => f32::STORED,
    }
}

/// One GEMM whose shapes and types agree, whose output is not empty, and whose extents are within limits.
#[derive(Clone, Copy)]
pub struct Problem<E: Epilogue> {
    /// m by k. At most one of the operands is sparse.
    pub a: View,
    /// n by k: the transpose of B, so that both operands have k along their rows.
    pub bt: View,
    /// The epilogue's inputs, each of the outputs' shape. One that is absent reads as zero.
    pub inputs: <E::Inputs as Values>::Each<Option<View>>,
    /// The epilogue's outputs.
    pub outputs: <E::Outputs as Values>::Each<View>,
    /// The epilogue itself.
    pub epilogue: E,
    /// Those of `a` and `bt`, if the kernel is to turn its sums from AND's into XOR's.
    pub bit_counts: Option<[BitCounts; 2]>,
}

impl<E: Epilogue> Problem<E> {
    /// Whether A and B are read at all.
    pub fn reads_operands(&self) -> bool {
        self.a.layout.shape().columns > 0 && self.epilogue.reads_sums()
    }

    /// Whether `kernel` would compute Bᵀ·Aᵀ: the usual answer, and then the other if it can do both.
    ///
    /// Writers are fast along rows, so a column-major D is transposed. That would part the sums of an
    /// output that has several; and a sparse operand has to come first.
    pub fn orientations(&self, kernel: &Description) -> impl Iterator<Item = bool> + use<E> {
        assert!(
            E::Sums::LEN == 1 || !self.bt.is_sparse,
            "B is sparse, and outputs have several sums"
        );
        let is_free = E::Sums::LEN == 1 && !kernel.is_sparse;
        let usual = self.bt.is_sparse || is_free && self.d().runs_down_columns();
        [usual].into_iter().chain((is_free && kernel.writes_columns).then_some(!usual))
    }

    /// The rows and columns of tiles in each matrix.
    pub fn tile_counts(&self, arrangement: &Arrangement) -> [u32; 2] {
        let (shape, [rows, columns]) =
            (arrangement.oriented(self.d()).layout.shape(), arrangement.tile());
        [
            (shape.rows as u32).div_ceil(rows),
            ((shape.columns * E::Sums::LEN) as u32).div_ceil(columns),
        ]
    }

    /// How its tiles are shared out if A and B are read, or `None` if there are above [`MAX_TILES`].
    pub fn sharing(&self, arrangement: &Arrangement) -> Option<Sharing> {
        let Arrangement { kernel, schedule, resident_clusters, .. } = *arrangement;
        let [rows, columns] = self.tile_counts(arrangement).map(u64::from);
        let tiles = (rows * columns).saturating_mul(self.d().layout.shape().batch as u64);
        let tiles = (tiles <= MAX_TILES).then_some(tiles as u32)?;
        let room = (MAX_PARTIAL_BYTES / Self::slot_bytes(arrangement)) as u32;
        let steps = (self.a.layout.shape().columns as u32).div_ceil(kernel.tile[2]);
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

    /// The bytes of one slot of partial sums.
    pub fn slot_bytes(arrangement: &Arrangement) -> usize {
        let [rows, columns] = arrangement.tile();
        (rows * columns) as usize * size_of::<<E::Sums as Values>::Item>()
    }

    /// Gives each launch in turn to `call`, given the address for `partials` and the device's way to
    /// `encode` a tensor map. A [`Rehearsal`](super::Rehearsal) must know of each address that it sets.
    ///
    /// # Panics
    /// If an operand that is read needs a [`Repacking`](super::Repacking), or there are more than
    /// [`MAX_TILES`].
    pub fn prepare<Error>(
        &self,
        arrangement: &Arrangement,
        partials: u64,
        mut encode: impl FnMut(&TensorMapSpec) -> Result<TensorMap, Error>,
        mut call: impl FnMut(Call<E>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (kernel, [tile_rows, tile_columns]) = (&arrangement.kernel, arrangement.tile());
        let ([a, b], reads_operands) =
            (arrangement.in_order([self.a, self.bt]), self.reads_operands());
        let mut operand = |view: View, loading: Loading, count: u32| {
            let mut maps = Maps { whole: TensorMap::zeroed(), edge: TensorMap::zeroed() };
            if !reads_operands {
                let nothing = View::dense(view.address, Layout::row_major((0, 0)), view.element);
                return Ok((maps, nothing.operand(Major::K)));
            }
            let major = view.major(loading).expect("it is repacked first");
            let rounds_to_tf32 = kernel.operand == ElementType::Tf32;
            let mut map =
                |rows| encode(&TensorMapSpec { rounds_to_tf32, ..view.operand_map(major, rows) });
            let (extent, has_edge) =
                (view.layout.shape().rows as u32, major == Major::K && !view.is_sparse);
            if loading.is_tma() && (extent >= count || !has_edge || !E::IS_STOCK) {
                maps.whole = map(count)?;
            }
            if loading.is_tma() && has_edge && !extent.is_multiple_of(count) {
                maps.edge = map(extent % count)?;
            }
            Ok((maps, view.operand(major)))
        };
        let (views, loading) = ([a, b], kernel.loading);
        let (a_maps, a) = operand(a, loading[0], kernel.tile[0])?;
        let (b_maps, b) = operand(b, loading[1], tile_columns / kernel.cluster)?;
        let ahead = match arrangement.fetches_ahead && reads_operands {
            true => ahead::lines(views, [a.major, b.major]),
            false => [Lines::NONE; 2],
        };
        let is_wide = arrangement.longest_piece.is_some();
        let output = self.output(arrangement, kernel.tma_output.filter(|_| !is_wide), partials);
        let d = arrangement.oriented(self.d());
        let parcel = Parcel {
            element_bytes: d.element_bytes() as u32,
            tile_columns: tile_columns / E::Sums::LEN as u32,
            by_columns: output.path == Path::TmaByColumns,
        };
        let d_map = match output.path {
            Path::Tma => encode(&d.tensor_map(parcel.swizzle(), parcel.lines()))?,
            Path::TmaByColumns => {
                encode(&d.transposed().tensor_map(parcel.swizzle(), parcel.lines()))?
            }
            Path::Vectors | Path::Elements | Path::ElementsByColumns => TensorMap::zeroed(),
        };
        let bit_counts = self.bit_counts_in_order(arrangement);

        let sharing = self.sharing(arrangement).expect("there are not too many tiles");
        let sharing = if reads_operands { sharing } else { sharing.without_steps(is_wide) };
        for (deal, clusters) in sharing.launches() {
            let load = sharing.load_of(&deal, clusters);
            // One wave has all tiles in L2 together. Then neighbouring blocks do best to share the
            // rows of A, since their requests for those are merged on the way.
            let is_one_wave = load.pieces == 1;
            let band = if is_one_wave { 1 } else { (clusters * tile_columns / tile_rows).isqrt() };
            let tiling = Tiling::new(self.tile_counts(arrangement), band, sharing.steps(), deal);
            let steps_alone = load.steps().saturating_sub(OVERLAPPED_STEPS);
            let steps_alone = steps_alone.try_into().unwrap_or(u32::MAX);
            let params = Params {
                a_maps,
                b_maps,
                d_map,
                a,
                b,
                tiling,
                output,
                bit_counts,
                ahead,
                steps_alone,
                is_wide,
            };
            call(Call::Sum(&params, clusters * kernel.cluster))?;
            if deal.shares > 0 {
                let across =
                    tile_columns.min(output.columns * E::Sums::LEN as u32).div_ceil(PATCH_COLUMNS);
                let down = tile_rows.min(output.rows).div_ceil(PATCH_ROWS);
                let params = Params { output: self.output(arrangement, None, partials), ..params };
                call(Call::Reduce(&params, [across, down, deal.cut[1] - deal.cut[0]]))?;
            }
        }
        Ok(())
    }

    pub(super) fn d(&self) -> View {
        self.outputs.as_ref()[0]
    }

    pub(super) fn bit_counts_in_order(&self, arrangement: &Arrangement) -> [BitCounts; 2] {
        let counts = self.bit_counts.filter(|_| self.reads_operands());
        arrangement.in_order(counts.unwrap_or(Zeroable::zeroed()))
    }

    /// For a kernel that has TMA if it has a `favoured` type.
    pub(super) fn output(
        &self,
        arrangement: &Arrangement,
        favoured: Option<ElementType>,
        partials: u64,
    ) -> Output<E> {
        let kernel = &arrangement.kernel;
        let inputs = E::Inputs::each(|index| {
            let input = self.inputs.as_ref()[index].filter(|_| self.epilogue.reads_input(index));
            input.map(|view| arrangement.oriented(view))
        });
        let outputs = E::Outputs::each(|index| arrangement.oriented(self.outputs.as_ref()[index]));
        let views = || inputs.as_ref().iter().flatten().chain(outputs.as_ref());
        let d = outputs.as_ref()[0];
        let read = || inputs.as_ref().iter().flatten();
        let is_plain = self.epilogue.is_plain() && read().all(|it| it.varying_axes() == 0);
        let is_favoured =
            favoured == Some(d.element) && self.epilogue.is_exact() == d.element.is_integer();
        let vector = VECTOR_BYTES / size_of::<<E::Sums as Values>::Item>();
        let suits_tma = favoured.is_some()
            && tma_suits::<E>(kernel.tile[1])
            && (self.epilogue.is_lean() || is_plain && is_favoured)
            && read().all(|it| it.varying_axes() < 2);
        let path = if suits_tma && d.is_tma_storable() {
            Path::Tma
        } else if kernel.writes_columns && d.runs_down_columns() {
            let by_tma = suits_tma && d.transposed().is_tma_storable();
            if by_tma { Path::TmaByColumns } else { Path::ElementsByColumns }
        } else if views().all(|view| view.has_vector_rows(vector)) {
            Path::Vectors
        } else {
            Path::Elements
        };
        Output {
            rows: d.layout.shape().rows as u32,
            columns: d.layout.shape().columns as u32,
            path,
            has_inputs: read().next().is_some(),
            has_later_inputs: (inputs.as_ref().iter().enumerate())
                .any(|(index, it)| it.is_some() && index != E::ZIPPED_INPUT),
            is_plain: is_plain && (is_favoured || favoured.is_none()),
            shortcut: if is_favoured { self.epilogue.shortcut() } else { Shortcut::None },
            is_transposed: arrangement.is_transposed,
            inputs: E::Inputs::each(|index| {
                inputs.as_ref()[index].map_or(Tensor::UNREAD, |it| it.tensor())
            }),
            outputs: E::Outputs::each(|index| outputs.as_ref()[index].tensor()),
            partials: Partials { base: GlobalPtr::new(partials), tile: arrangement.tile() },
            epilogue: self.epilogue,
        }
    }
}

impl Arrangement {
    /// The rows and columns of a cluster's tile.
    pub fn tile(&self) -> [u32; 2] {
        [self.kernel.tile[0] * self.kernel.cluster, self.kernel.tile[1]]
    }

    /// What belongs to A and to B, in the order of the kernel's operands; or the other way round.
    pub fn in_order<T>(&self, [of_a, of_b]: [T; 2]) -> [T; 2] {
        if self.is_transposed { [of_b, of_a] } else { [of_a, of_b] }
    }

    pub(super) fn oriented(&self, view: View) -> View {
        if self.is_transposed { view.transposed() } else { view }
    }
}
