//! Prepares the parameters of a GEMM kernel.

use super::View;
use crate::{
    Description, Params,
    main_loop::BitCounts,
    scheduler::Tiling,
    writer::{Output, Parcel, Path, Tensor, VECTOR_BYTES, Value, tma_suits},
};
use bytemuck::Zeroable;
use falchion_arch::{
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

    /// How many tiles the clusters of `kernel` would share out, saturating.
    pub fn tiles(&self, kernel: &Description) -> u64 {
        let [rows, columns] = self.tile_counts(kernel).map(u64::from);
        (rows * columns).saturating_mul(self.d().layout.shape().batch as u64)
    }

    /// The parameters for `kernel` and the blocks to launch, given how many `resident_clusters` the
    /// device holds, and its way to `encode` a tensor map.
    ///
    /// # Panics
    /// If an operand that is read needs a [`Repacking`](super::Repacking), or there are more than
    /// [`MAX_TILES`].
    pub fn prepare<Error>(
        &self,
        kernel: &Description,
        resident_clusters: u32,
        mut encode: impl FnMut(&TensorMapSpec) -> Result<TensorMap, Error>,
    ) -> Result<(Params<E>, u32), Error> {
        let [a, b] = self.in_kernel_order([self.a, self.bt]);
        let mut operand = |view: View, tile_rows| {
            if !self.reads_operands() {
                let nothing = View::dense(view.address, Layout::row_major((0, 0)), view.element);
                return Ok((TensorMap::zeroed(), nothing.operand(Major::K)));
            }
            let major = view.major(kernel.loading).expect("it is repacked first");
            let spec = kernel.loading.is_tma().then(|| view.operand_map(major, tile_rows));
            let rounds_to_tf32 = kernel.operand == ElementType::Tf32;
            let map =
                spec.map(|spec| encode(&TensorMapSpec { rounds_to_tf32, ..spec })).transpose()?;
            Ok((map.unwrap_or(TensorMap::zeroed()), view.operand(major)))
        };
        let (a_map, a) = operand(a, kernel.tile[0])?;
        let (b_map, b) = operand(b, kernel.tile[1] / kernel.cluster)?;
        let output = self.output(kernel);
        let d = self.oriented(self.d());
        let by_columns = output.path == Path::TmaByColumns;
        let parcel = Parcel { element_bytes: d.element_bytes() as u32, by_columns };
        let d_map = match output.path {
            Path::Tma => encode(&d.tensor_map(parcel.swizzle(), parcel.lines()))?,
            Path::TmaByColumns => {
                encode(&d.transposed().tensor_map(parcel.swizzle(), parcel.lines()))?
            }
            Path::Vectors | Path::Elements | Path::ElementsByColumns => TensorMap::zeroed(),
        };
        let counts = self.bit_counts.filter(|_| self.reads_operands());
        let bit_counts = self.in_kernel_order(counts.unwrap_or(Zeroable::zeroed()));
        let (tiling, clusters) = self.tiling(kernel, resident_clusters);
        Ok((
            Params { a_map, b_map, d_map, a, b, tiling, output, bit_counts },
            clusters * kernel.cluster,
        ))
    }

    fn d(&self) -> View {
        self.outputs.as_ref()[0]
    }

    /// Writers are fast along rows, so a column-major D is computed as Bᵀ·Aᵀ. That would part the
    /// sums of an output that has several; and a sparse operand has to come first.
    fn is_transposed(&self) -> bool {
        assert!(
            E::Sums::LEN == 1 || !self.bt.is_sparse,
            "B is sparse, and outputs have several sums"
        );
        self.bt.is_sparse || !self.a.is_sparse && E::Sums::LEN == 1 && self.d().runs_down_columns()
    }

    fn in_kernel_order<T>(&self, [of_a, of_b]: [T; 2]) -> [T; 2] {
        if self.is_transposed() { [of_b, of_a] } else { [of_a, of_b] }
    }

    fn oriented(&self, view: View) -> View {
        if self.is_transposed() { view.transposed() } else { view }
    }

    fn tile_counts(&self, kernel: &Description) -> [u32; 2] {
        let shape = self.oriented(self.d()).layout.shape();
        let rows = (shape.rows as u32).div_ceil(kernel.tile[0] * kernel.cluster);
        [rows, ((shape.columns * E::Sums::LEN) as u32).div_ceil(kernel.tile[1])]
    }

    fn tiling(&self, kernel: &Description, resident_clusters: u32) -> (Tiling, u32) {
        assert!(self.tiles(kernel) <= MAX_TILES);
        let total = self.tiles(kernel) as u32;
        // More clusters than it takes to finish in the fewest waves would only compete for L2.
        let clusters = total.div_ceil(total.div_ceil(resident_clusters));
        let [rows, columns] = self.tile_counts(kernel);
        let band = (clusters * kernel.tile[1] / (kernel.tile[0] * kernel.cluster)).isqrt();
        let k = if self.reads_operands() { self.a.layout.shape().columns as u32 } else { 0 };
        let batch = self.d().layout.shape().batch as u32;
        (Tiling::new([batch, rows, columns], band, k.div_ceil(kernel.tile[2])), clusters)
    }

    fn output(&self, kernel: &Description) -> Output<E> {
        let inputs = E::Inputs::each(|index| {
            let input = self.inputs.as_ref()[index].filter(|_| self.epilogue.reads_input(index));
            input.map(|view| self.oriented(view))
        });
        let outputs = E::Outputs::each(|index| self.oriented(self.outputs.as_ref()[index]));
        let views = || inputs.as_ref().iter().flatten().chain(outputs.as_ref());
        let d = outputs.as_ref()[0];
        let read = || inputs.as_ref().iter().flatten();
        let is_plain = self.epilogue.is_plain() && read().all(|it| it.varying_axes() == 0);
        let is_favoured = kernel.tma_output == Some(d.element)
            && self.epilogue.is_exact() == d.element.is_integer();
        let vector = VECTOR_BYTES / size_of::<<E::Sums as Values>::Item>();
        let suits_tma = kernel.tma_output.is_some()
            && tma_suits::<E>(kernel.tile[1])
            && (self.epilogue.is_lean() || is_plain && is_favoured)
            && read().all(|it| it.varying_axes() < 2);
        let path = if suits_tma && d.is_tma_storable() {
            Path::Tma
        } else if kernel.is_sparse && d.runs_down_columns() {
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
            is_plain: is_plain && (is_favoured || !matches!(path, Path::Tma | Path::TmaByColumns)),
            shortcut: if is_favoured { self.epilogue.shortcut() } else { Shortcut::None },
            is_transposed: self.is_transposed(),
            inputs: E::Inputs::each(|index| {
                inputs.as_ref()[index].map_or(Tensor::UNREAD, |it| it.tensor())
            }),
            outputs: E::Outputs::each(|index| outputs.as_ref()[index].tensor()),
            epilogue: self.epilogue,
        }
    }
}
