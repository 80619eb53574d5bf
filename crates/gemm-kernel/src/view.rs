//! A batch of matrices on a device, and the ways in which a kernel can reach it.

use crate::{batch::BatchStrides, description::Loading, operand_type::packing, quantised, sparse};
use falchion_arch::{tma::TensorMapSpec, wgmma::Major};
use falchion_array::{Layout, Shape, Strides, Swizzle};
use falchion_numeric::ElementType;

/// The largest m, n, k or batch. TMA's coordinates are `i32`, and a tile may overhang the edge.
pub const MAX_EXTENT: usize = (1 << 31) - 1024;
/// The bytes of the widest load or store.
pub(crate) const UNIT_BYTES: usize = 16;

/// A batch of matrices whose span fits the address space. A batch of one serves any batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// The device address of the first element.
    pub address: u64,
    /// Where the others are. Elements of less than a byte are packed along k, and the other strides
    /// count bytes.
    pub layout: Layout,
    /// Their type.
    pub element: ElementType,
    /// How they are kept.
    pub storage: Storage,
}

/// How a [`View`] keeps its elements, taking its columns as k.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Each where the layout says.
    Dense,
    /// 2:4 sparse along k, in [bands](sparse::Bands), whatever the strides.
    Sparse,
    /// In [bands](quantised::Bands) of codes, whatever the strides. The element is what they are decoded to.
    Quantised(quantised::Format),
    /// As the two halves of each `f32` that [`SplitTf32`](crate::SplitTf32) multiplies. The strides count whole elements.
    Split,
    /// As the columns of a dense matrix that a quantised one's order picks. No kernel reads it in place.
    Gathered {
        /// The address of that order, which has a `u32` for each column of the view.
        order: u64,
        /// The columns of the dense matrix. Any other in the order stands for zeros.
        columns: u32,
    },
}

impl View {
    /// A [dense](Storage::Dense) one.
    pub fn dense(address: u64, layout: Layout, element: ElementType) -> Self {
        Self { address, layout, element, storage: Storage::Dense }
    }

    /// Whether it is [2:4 sparse](Storage::Sparse).
    #[inline]
    pub fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse)
    }

    /// Whether it is [quantised](Storage::Quantised).
    #[inline]
    pub fn is_quantised(&self) -> bool {
        matches!(self.storage, Storage::Quantised(_))
    }

    /// Whether it is either, and so can only be a kernel's first operand.
    #[inline]
    pub fn has_bands(&self) -> bool {
        self.is_sparse() || self.is_quantised()
    }

    pub(crate) fn bands(&self) -> Option<quantised::Bands> {
        let Storage::Quantised(format) = self.storage else { return None };
        Some(quantised::Bands::new(format, self.layout.shape().columns))
    }

    /// The same elements with rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Its layout, with zero for each stride that is never stepped along.
    #[inline]
    pub fn essential_layout(&self) -> Layout {
        let (shape, strides) = (self.layout.shape(), self.strides());
        match self.layout.has_outer_axes() && !shape.is_empty() {
            true => self
                .layout
                .with_matrices([shape.rows, shape.columns], [strides.row, strides.column]),
            false => Layout::strided(shape, strides),
        }
    }

    #[inline]
    pub(crate) fn element_bytes(&self) -> u64 {
        self.element.bits().div_ceil(8) as u64
    }

    /// What a kernel loads for it, taking its columns as k.
    #[inline]
    pub(crate) fn stored(&self) -> Self {
        let shape = self.layout.shape();
        if self.has_bands() {
            let of_sparse = || sparse::Bands::new(shape, self.element).words();
            let words = self.bands().map_or_else(of_sparse, |it| it.words(shape));
            return Self::dense(self.address, Layout::row_major(words), ElementType::U64);
        }
        if self.storage == Storage::Split {
            let Strides { batch, row, .. } = self.strides();
            let shape = Shape { columns: 2 * shape.columns, ..shape };
            let strides = Strides { batch: 2 * batch, row: 2 * row, column: 1 };
            return Self::dense(self.address, Layout::strided(shape, strides), self.element);
        }
        let columns = match packing(self.element) {
            1 => shape.columns,
            packing => shape.columns.div_ceil(packing as usize),
        };
        let Strides { row, column, .. } = self.strides();
        Self { layout: self.layout.with_matrices([shape.rows, columns], [row, column]), ..*self }
    }

    /// Its strides, or zero for each that is never stepped along. That of the batch is the greatest
    /// common divisor of its axes'.
    #[inline]
    pub(crate) fn strides(&self) -> Strides {
        let (shape, mut strides) = (self.layout.shape(), self.layout.strides());
        if self.layout.has_outer_axes() {
            strides.batch = common_batch_stride(&self.layout);
        }
        let used = |stride, extent| if extent > 1 && !shape.is_empty() { stride } else { 0 };
        Strides {
            batch: used(strides.batch, shape.batch),
            row: used(strides.row, shape.rows),
            column: used(strides.column, shape.columns),
        }
    }

    /// Whether neighbours in a column are closer than neighbours in a row.
    #[inline]
    pub fn runs_down_columns(&self) -> bool {
        let Strides { row, column, .. } = self.strides();
        row != 0 && row < column
    }

    /// Whether it is a single contiguous column.
    #[inline]
    pub(crate) fn is_column(&self) -> bool {
        self.layout.shape().columns == 1 && self.strides().row == 1
    }

    /// How a kernel can read it where it lies, taking its columns as k.
    pub fn major(&self, loading: Loading) -> Option<Major> {
        if !matches!(self.storage, Storage::Dense) {
            return (self.has_bands() || self.storage == Storage::Split).then_some(Major::K);
        }
        // A load cannot end within a byte.
        if !self.layout.shape().columns.is_multiple_of(packing(self.element) as usize) {
            return None;
        }
        let rows = if packing(self.element) == 1 { self } else { &self.stored() };
        let is_along_k = match loading {
            Loading::Tma | Loading::TmaAlongK => rows.has_tma_rows(),
            Loading::Units | Loading::UnitsAlongK => rows.has_unit_rows(),
            Loading::UnitsOrElements | Loading::Elements => rows.has_element_rows(),
            Loading::Strided => !self.runs_down_columns(),
            Loading::TmaAcrossK | Loading::UnitsAcrossK | Loading::Split => false,
        };
        match loading {
            _ if is_along_k => Some(Major::K),
            Loading::TmaAlongK | Loading::UnitsAlongK | Loading::Split => None,
            Loading::Elements => self.transposed().has_element_rows().then_some(Major::Mn),
            Loading::Strided => Some(Major::Mn),
            Loading::Tma | Loading::TmaAcrossK => {
                self.transposed().has_tma_rows().then_some(Major::Mn)
            }
            Loading::Units | Loading::UnitsAcrossK | Loading::UnitsOrElements => {
                self.transposed().has_unit_rows().then_some(Major::Mn)
            }
        }
    }

    /// How many of row and column its elements vary with.
    #[inline]
    pub(crate) fn varying_axes(&self) -> u32 {
        let Strides { row, column, .. } = self.strides();
        u32::from(row != 0) + u32::from(column != 0)
    }

    /// TMA stores whole units of 16 bytes, so a row must also end on one.
    #[inline]
    pub(crate) fn is_tma_storable(&self) -> bool {
        let row_bytes = self.layout.shape().columns as u64 * self.element_bytes();
        self.has_tma_rows() && TensorMapSpec::is_aligned(row_bytes)
    }

    #[inline]
    pub(crate) fn has_tma_rows(&self) -> bool {
        let [batch, row, _] = self.byte_strides();
        self.has_contiguous_rows()
            && self.planes() <= MAX_EXTENT
            && self.layout.shape().columns <= MAX_EXTENT / self.tma_parts()
            && TensorMapSpec::is_aligned(self.address)
            && TensorMapSpec::is_stride(batch)
            && TensorMapSpec::is_stride(row)
            && (row != 0 || self.layout.shape().rows == 1)
    }

    /// Whether each row is one value repeated, or can be cut into aligned runs of this many elements.
    #[inline]
    pub(crate) fn has_vector_rows(&self, elements: usize) -> bool {
        self.strides().column == 0 && self.layout.shape().columns > 1
            || self.has_rows_aligned_to(elements as u64 * self.element_bytes())
    }

    fn has_unit_rows(&self) -> bool {
        let row_bytes = self.layout.shape().columns as u64 * self.element_bytes();
        self.has_short_strides()
            && self.has_rows_aligned_to(UNIT_BYTES as u64)
            && row_bytes.is_multiple_of(UNIT_BYTES as u64)
    }

    fn has_element_rows(&self) -> bool {
        self.has_contiguous_rows() && self.has_short_strides()
    }

    /// Threads that copy keep the stride in one register.
    fn has_short_strides(&self) -> bool {
        let [_, row, column] = self.byte_strides();
        u32::try_from(row.max(column)).is_ok()
    }

    #[inline]
    pub(crate) fn has_rows_aligned_to(&self, bytes: u64) -> bool {
        let [batch, row, _] = self.byte_strides();
        self.has_contiguous_rows() && (self.address | batch | row).is_multiple_of(bytes)
    }

    /// The map for tiles of this many rows, as wide as the `swizzle`, if TMA can reach its rows.
    /// [`plane_indices`](Self::plane_indices) gives the third coordinate.
    #[inline]
    pub fn tensor_map(&self, swizzle: Swizzle, tile_rows: u32) -> TensorMapSpec {
        let (shape, [batch, row, _]) = (self.layout.shape(), self.byte_strides());
        let element_bytes = (self.element_bytes() as usize / self.tma_parts()) as u32;
        TensorMapSpec {
            address: self.address,
            element_bytes,
            rounds_to_tf32: false,
            extents: [shape.columns * self.tma_parts(), shape.rows, self.planes()]
                .map(|extent| extent as u32),
            strides: [row, batch].map(|stride| stride.max(16)),
            tile: [swizzle.row_bytes() / element_bytes, tile_rows],
            swizzle,
        }
    }

    /// The elements of a tensor map that make one of its own.
    #[inline]
    fn tma_parts(&self) -> usize {
        self.element.bits().div_ceil(64)
    }

    /// From a matrix of the batch to its plane of a [tensor map](Self::tensor_map).
    #[inline]
    pub fn plane_indices(&self) -> BatchStrides {
        match (self.strides().batch, self.layout.has_outer_axes()) {
            (unit, false) => BatchStrides::even((unit > 0).into()),
            (unit, true) => BatchStrides::of(self.layout, |stride| (stride / unit.max(1)) as u64),
        }
    }

    /// From a matrix of the batch to its offset in bytes.
    #[inline]
    pub fn batch_bytes(&self) -> BatchStrides {
        BatchStrides::of(self.layout, |stride| (stride as u64).wrapping_mul(self.element_bytes()))
    }

    /// A tensor map has one batch axis, which steps by a common divisor of ours. Its planes may
    /// overlap, and only some of them are matrices.
    #[inline]
    fn planes(&self) -> usize {
        let (unit, batch) = (self.strides().batch, self.layout.shape().batch);
        if unit == 0 || !self.layout.has_outer_axes() {
            return if unit == 0 { 1 } else { batch };
        }
        self.layout.offset(batch - 1, 0, 0) / unit + 1
    }

    #[inline]
    fn has_contiguous_rows(&self) -> bool {
        self.layout.shape().columns == 1 || self.strides().column == 1
    }

    #[inline]
    pub(crate) fn byte_strides(&self) -> [u64; 3] {
        let Strides { batch, row, column } = self.strides();
        let bytes = self.element_bytes();
        [batch as u64 * bytes, row as u64 * bytes, column as u64 * bytes]
    }
}

/// Out of line, since every launch asks for the strides of each view many times.
#[cold]
fn common_batch_stride(layout: &Layout) -> usize {
    fn gcd(one: usize, other: usize) -> usize {
        if other == 0 { one } else { gcd(other, one % other) }
    }
    layout.batch_axes().iter().map(|axis| axis.stride).fold(0, gcd)
}
