//! A batch of matrices on a device, and the ways in which a kernel can reach it.

use super::Bands;
use crate::{
    description::Loading, operand_type::packing, params::Operand, repack::UNIT_BYTES,
    writer::Tensor,
};
use falchion_arch::{
    GlobalPtr, sparse,
    tma::TensorMapSpec,
    wgmma::{Descriptor, Major},
};
use falchion_array::{Layout, Shape, Strides, Swizzle};
use falchion_numeric::ElementType;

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
    /// Whether it is 2:4 sparse along k. Then it is stored as [`Bands`], whatever its strides.
    pub is_sparse: bool,
}

impl View {
    /// A view that is not sparse.
    pub fn dense(address: u64, layout: Layout, element: ElementType) -> Self {
        Self { address, layout, element, is_sparse: false }
    }

    /// The same elements with rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Its layout, with zero for each stride that is never stepped along.
    pub fn essential_layout(&self) -> Layout {
        Layout::strided(self.layout.shape(), self.strides())
    }

    #[inline]
    pub(super) fn element_bytes(&self) -> u64 {
        self.element.bits().div_ceil(8) as u64
    }

    /// What a main loop loads for it, taking its columns as k.
    #[inline]
    pub(super) fn stored(&self) -> Self {
        let shape = self.layout.shape();
        if self.is_sparse {
            return Bands::new(shape, self.element).view(self.address);
        }
        let columns = match packing(self.element) {
            1 => shape.columns,
            packing => shape.columns.div_ceil(packing as usize),
        };
        Self { layout: Layout::strided(Shape { columns, ..shape }, self.strides()), ..*self }
    }

    #[inline]
    pub(super) fn strides(&self) -> Strides {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        let used = |stride, extent| if extent > 1 && !shape.is_empty() { stride } else { 0 };
        Strides {
            batch: used(strides.batch, shape.batch),
            row: used(strides.row, shape.rows),
            column: used(strides.column, shape.columns),
        }
    }

    /// Whether neighbours in a column are closer than neighbours in a row.
    pub(super) fn runs_down_columns(&self) -> bool {
        let Strides { row, column, .. } = self.strides();
        row != 0 && row < column
    }

    /// How a main loop can read it where it lies, taking its columns as k.
    pub(super) fn major(&self, loading: Loading) -> Option<Major> {
        if self.is_sparse {
            return Some(Major::K);
        }
        // A load cannot end within a byte.
        if !self.layout.shape().columns.is_multiple_of(packing(self.element) as usize) {
            return None;
        }
        let (rows, columns) = (self.stored(), self.transposed());
        let is_along_k = match loading {
            Loading::Tma | Loading::TmaAlongK => rows.has_tma_rows(),
            Loading::Units | Loading::UnitsAlongK => rows.has_unit_rows(),
            Loading::UnitsOrElements => rows.has_contiguous_rows() && rows.has_short_strides(),
        };
        match loading {
            _ if is_along_k => Some(Major::K),
            Loading::TmaAlongK | Loading::UnitsAlongK => None,
            Loading::Tma => columns.has_tma_rows().then_some(Major::Mn),
            Loading::Units | Loading::UnitsOrElements => {
                columns.has_unit_rows().then_some(Major::Mn)
            }
        }
    }

    /// It as an operand of this `major`, taking its columns as k.
    pub(super) fn operand(&self, major: Major) -> Operand {
        let stored = self.stored();
        let (shape, [batch_stride, row, column]) = (stored.layout.shape(), stored.byte_strides());
        Operand {
            base: GlobalPtr::new(self.address),
            batch_stride,
            line_stride: if major == Major::K { row } else { column },
            extents: [shape.rows as u32, shape.columns as u32],
            major,
            element: self.element,
        }
    }

    /// The map for one step of this many `rows` of it as an operand of this `major`.
    pub(super) fn operand_map(&self, major: Major, rows: u32) -> TensorMapSpec {
        match major {
            _ if self.is_sparse => {
                let step = Bands::new(self.layout.shape(), self.element).step_words();
                let tile = [step, rows / sparse::ROWS];
                TensorMapSpec { tile, ..self.stored().tensor_map(Swizzle::None, 1) }
            }
            Major::K => self.stored().tensor_map(Swizzle::Bytes128, rows),
            Major::Mn => self.transposed().tensor_map(Swizzle::Bytes128, Descriptor::SLAB_ROWS),
        }
    }

    /// How many of row and column its elements vary with.
    pub(super) fn varying_axes(&self) -> u32 {
        let Strides { row, column, .. } = self.strides();
        u32::from(row != 0) + u32::from(column != 0)
    }

    /// TMA stores whole units of 16 bytes, so a row must also end on one.
    pub(super) fn is_tma_storable(&self) -> bool {
        let row_bytes = self.layout.shape().columns as u64 * self.element_bytes();
        self.has_tma_rows() && TensorMapSpec::is_aligned(row_bytes)
    }

    #[inline]
    fn has_tma_rows(&self) -> bool {
        let [batch, row, _] = self.byte_strides();
        self.has_contiguous_rows()
            && TensorMapSpec::is_aligned(self.address)
            && TensorMapSpec::is_stride(batch)
            && TensorMapSpec::is_stride(row)
            && (row != 0 || self.layout.shape().rows == 1)
    }

    /// Whether each row is one value repeated, or can be cut into aligned runs of this many elements.
    pub(super) fn has_vector_rows(&self, elements: usize) -> bool {
        self.strides().column == 0 && self.layout.shape().columns > 1
            || self.has_rows_aligned_to(elements as u64 * self.element_bytes())
    }

    fn has_unit_rows(&self) -> bool {
        let row_bytes = self.layout.shape().columns as u64 * self.element_bytes();
        self.has_short_strides()
            && self.has_rows_aligned_to(UNIT_BYTES as u64)
            && row_bytes.is_multiple_of(UNIT_BYTES as u64)
    }

    /// Threads that copy keep the stride in one register.
    fn has_short_strides(&self) -> bool {
        let [_, row, column] = self.byte_strides();
        u32::try_from(row.max(column)).is_ok()
    }

    fn has_rows_aligned_to(&self, bytes: u64) -> bool {
        let [batch, row, _] = self.byte_strides();
        self.has_contiguous_rows() && (self.address | batch | row).is_multiple_of(bytes)
    }

    /// The map for tiles of this many rows, as wide as the `swizzle`. It must
    /// [have rows that TMA can reach](Self::has_tma_rows).
    pub(super) fn tensor_map(&self, swizzle: Swizzle, tile_rows: u32) -> TensorMapSpec {
        let (shape, [batch, row, _]) = (self.layout.shape(), self.byte_strides());
        let matrices = if batch == 0 { 1 } else { shape.batch };
        let element_bytes = self.element_bytes() as u32;
        TensorMapSpec {
            address: self.address,
            element_bytes,
            rounds_to_tf32: false,
            extents: [shape.columns, shape.rows, matrices].map(|extent| extent as u32),
            strides: [row, batch].map(|stride| stride.max(16)),
            tile: [swizzle.row_bytes() / element_bytes, tile_rows],
            swizzle,
        }
    }

    pub(super) fn tensor(&self) -> Tensor {
        let base = GlobalPtr::new(self.address);
        let element_bytes = self.element_bytes() as u32;
        Tensor { base, strides: self.byte_strides(), element: self.element, element_bytes }
    }

    fn has_contiguous_rows(&self) -> bool {
        self.layout.shape().columns == 1 || self.strides().column == 1
    }

    #[inline]
    fn byte_strides(&self) -> [u64; 3] {
        let Strides { batch, row, column } = self.strides();
        let bytes = self.element_bytes();
        [batch as u64 * bytes, row as u64 * bytes, column as u64 * bytes]
    }
}
