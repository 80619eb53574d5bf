//! Prepares the copy of an operand that a kernel cannot read where it lies.

use crate::{
    batch::BatchStrides,
    description::{Description, Loading},
    operand_type::packing,
    prepass::{RepackParams, SIDE, SPLIT_DEPTH, THREADS},
    view::{Storage, UNIT_BYTES, View},
};
use core::num::NonZeroU32;
use falchion_arch::GlobalPtr;
use falchion_array::{Layout, Shape, Strides};
use falchion_numeric::ElementType;

/// The largest copy, whose units are still counted in 32 bits.
pub const MAX_REPACKED_BYTES: usize = 1 << 35;

/// The layout of the aligned copy of an operand, which is taken with k along its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repacking {
    by_columns: bool,
    /// Of the copy, which is wider than a 4-bit source that the kernel cannot multiply.
    element: ElementType,
    /// Of the lines, as rows. A matrix that serves the whole batch is copied once.
    shape: Shape,
    /// The elements of a unit, and from one line to the next.
    unit: usize,
    pitch: usize,
    is_split: bool,
}

impl Repacking {
    /// The copy that `kernel` needs of `source`, which is its first operand or its second, or `None`
    /// if it can read that where it lies.
    pub fn of(source: &View, kernel: &Description, is_second: bool) -> Option<Self> {
        let loading = kernel.loading[usize::from(is_second)];
        let element = match source.element {
            ElementType::S4 if kernel.widens(source.element) => ElementType::S8,
            ElementType::U4 if kernel.widens(source.element) => ElementType::U8,
            same => same,
        };
        let is_readable = element == source.element && source.major(loading).is_some();
        if source.layout.shape().is_empty() || is_readable {
            return None;
        }
        if loading == Loading::Split {
            let (whole, unit) = (Self::with_lines(source, element, false), SPLIT_DEPTH as usize);
            let pitch = whole.shape.columns.next_multiple_of(unit);
            return Some(Self { unit, pitch, is_split: true, ..whole });
        }
        // Where it may, the copy keeps the source's major, so that both are walked along memory.
        let by_columns = loading.is_across_k()
            || !loading.is_along_k()
                && (source.runs_down_columns() || source.layout.shape().columns == 1);
        let natural = Self::with_lines(source, element, by_columns);
        // Its lines may be too long for the kernel to step over. Then the others are short, or the
        // copy is too large in either form.
        let is_readable = natural.bytes() > MAX_REPACKED_BYTES
            || loading.is_along_k()
            || loading.is_across_k()
            || natural.copy(0).major(loading).is_some();
        Some(if is_readable { natural } else { Self::with_lines(source, element, !by_columns) })
    }

    /// The copy of a dense `source` whose lines are its rows.
    pub fn of_rows(source: &View) -> Self {
        Self::with_lines(source, source.element, false)
    }

    /// The type of the copy's elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    fn with_lines(source: &View, element: ElementType, by_columns: bool) -> Self {
        let lines = if by_columns { source.transposed() } else { *source };
        let mut shape = lines.layout.shape();
        if lines.strides().batch == 0 {
            shape.batch = 1;
        }
        // Lines that start on a cache line load faster, and long ones can afford the padding.
        let unit = 8 * UNIT_BYTES / element.bits();
        let multiple = if shape.columns >= 64 * unit { 8 * unit } else { unit };
        let pitch = shape.columns.next_multiple_of(multiple);
        Self { by_columns, element, shape, unit, pitch, is_split: false }
    }

    fn units_per_line(&self) -> usize {
        (self.pitch << u8::from(self.is_split)) * self.element.bits() / (8 * UNIT_BYTES)
    }

    /// The size of the copy, saturating.
    pub fn bytes(&self) -> usize {
        let units = Shape { columns: self.units_per_line(), ..self.shape }.elements();
        units.map_or(usize::MAX, |units| units.saturating_mul(UNIT_BYTES))
    }

    /// The view of the copy at `address`. Its lines take in the zeros that complete their last unit.
    pub fn copy(&self, address: u64) -> View {
        let shape = Shape { columns: self.shape.columns.next_multiple_of(self.unit), ..self.shape };
        let row = self.pitch / packing(self.element) as usize;
        let strides = Strides { batch: shape.rows * row, row, column: 1 };
        let storage = if self.is_split { Storage::Split } else { Storage::Dense };
        self.lines(View {
            address,
            layout: Layout::strided(shape, strides),
            element: self.element,
            storage,
        })
    }

    /// The parameters and blocks that copy `source` to `address`.
    ///
    /// # Panics
    /// If the copy is larger than [`MAX_REPACKED_BYTES`].
    pub fn prepare(&self, source: &View, address: u64) -> (RepackParams, u32) {
        assert!(self.bytes() <= MAX_REPACKED_BYTES);
        let lines = self.lines(*source);
        let Strides { row, column, .. } = lines.strides();
        let count = |count: usize| NonZeroU32::new(count as u32).unwrap_or(NonZeroU32::MIN);
        let units = (self.bytes() / UNIT_BYTES) as u32;
        let (order, source_columns) = match source.storage {
            Storage::Gathered { order, columns } => (order, columns),
            _ => (0, 0),
        };
        let params = RepackParams {
            order: GlobalPtr::new(order),
            source_columns,
            source: GlobalPtr::new(source.address),
            target: GlobalPtr::new(address),
            batch_strides: BatchStrides::of(lines.layout, |stride| stride as u64),
            strides: [row, column].map(|stride| stride as u64),
            line_length: self.shape.columns as u32,
            units_per_line: count(self.units_per_line()),
            lines_per_matrix: count(self.shape.rows),
            units,
            transposes: lines.runs_down_columns(),
            element: source.element,
        };
        let tiles = |extent: usize| extent.div_ceil(SIDE as usize);
        let blocks = match self.element.bits() {
            32 => (self.shape.batch * tiles(self.shape.rows) * tiles(self.pitch)) as u32,
            _ => units.div_ceil(THREADS),
        };
        (params, blocks)
    }

    fn lines(&self, view: View) -> View {
        if self.by_columns { view.transposed() } else { view }
    }
}
