//! Borrowed matrices: an address and a layout, checked once when the view is made.

use crate::{Device, DeviceError, HomeStream, error::Result};
use falchion_array::{Layout, Shape};
use falchion_numeric::Element;
use std::{
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
};

/// A matrix, or a batch of them, to read. Transposing and slicing it move no data.
#[derive(Clone, Copy, Debug)]
pub struct MatrixRef<'a, T> {
    device: &'a Device,
    address: u64,
    layout: Layout,
    pub(crate) home: HomeStream,
    element: PhantomData<T>,
}

/// A matrix, or a batch of them, to write. Each of its elements has an address of its own, and no
/// other view reaches them while it lives:
///
/// ```compile_fail,E0502
/// # let device = falchion_runtime::Device::emulator();
/// let mut matrix = device.zeros::<f32>((2, 2)).unwrap();
/// let (read, write) = (matrix.view(), matrix.view_mut());
/// # drop((read, write));
/// ```
#[derive(Debug)]
pub struct MatrixMut<'a, T>(pub(crate) MatrixRef<'a, T>);

impl<'a, T: Element> MatrixRef<'a, T> {
    pub(crate) fn new(device: &'a Device, address: u64, layout: Layout) -> Self {
        Self { device, address, layout, home: HomeStream::NONE, element: PhantomData }
    }

    /// A view into the `len` elements at `base`.
    pub(crate) fn within(
        device: &'a Device,
        base: u64,
        len: usize,
        offset: usize,
        layout: Layout,
    ) -> Result<Self> {
        if !base.is_multiple_of(size_of::<T>() as u64) {
            return Err(DeviceError::Misaligned { address: base, needed: size_of::<T>() });
        }
        if layout.span().and_then(|span| span.checked_add(offset)).is_none_or(|end| end > len) {
            return Err(DeviceError::ViewOutOfBounds { layout, offset, len });
        }
        Ok(Self::new(device, base + (offset * size_of::<T>()) as u64, layout))
    }

    /// A view of memory that something else owns, whose first element is at `address`.
    ///
    /// # Safety
    /// The elements are initialised memory of `device`. They stay allocated, and nothing writes
    /// them, until the work that uses the view is over.
    pub unsafe fn from_raw_parts(device: &'a Device, address: u64, layout: Layout) -> Result<Self> {
        let to_end_of_memory = (u64::MAX - address) as usize / size_of::<T>();
        Self::within(device, address, to_end_of_memory, 0, layout)
    }

    /// The device that holds it.
    pub fn device(&self) -> &'a Device {
        self.device
    }

    #[doc(hidden)]
    pub fn home(&self) -> HomeStream {
        self.home
    }

    /// The device address of its first element.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its extents and strides.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Its extents.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// These rows and columns of each matrix.
    pub fn slice(
        self,
        rows: impl RangeBounds<usize>,
        columns: impl RangeBounds<usize>,
    ) -> Result<Self> {
        let shape = self.shape();
        let rows = resolve("rows", rows, shape.rows)?;
        Ok(self.part(0..shape.batch, rows, resolve("columns", columns, shape.columns)?))
    }

    /// These matrices of the batch.
    pub fn slice_batch(self, matrices: impl RangeBounds<usize>) -> Result<Self> {
        let shape = self.shape();
        Ok(self.part(resolve("matrices", matrices, shape.batch)?, 0..shape.rows, 0..shape.columns))
    }

    fn part(self, batch: Range<usize>, rows: Range<usize>, columns: Range<usize>) -> Self {
        let layout =
            Layout::strided((batch.len(), rows.len(), columns.len()), self.layout.strides());
        if layout.shape().is_empty() {
            return Self { layout, ..self };
        }
        let offset = self.layout.offset(batch.start, rows.start, columns.start);
        Self { address: self.address + (offset * size_of::<T>()) as u64, layout, ..self }
    }
}

impl<'a, T: Element> MatrixMut<'a, T> {
    pub(crate) fn new(view: MatrixRef<'a, T>) -> Result<Self> {
        if !view.layout.is_disjoint() {
            return Err(DeviceError::Overlapping { layout: view.layout });
        }
        Ok(Self(view))
    }

    /// A view of memory that something else owns, whose first element is at `address`.
    ///
    /// # Safety
    /// The elements are memory of `device`. They stay allocated, and nothing else reads or writes
    /// them, until the work that uses the view is over.
    pub unsafe fn from_raw_parts(device: &'a Device, address: u64, layout: Layout) -> Result<Self> {
        // SAFETY: the caller's promise.
        Self::new(unsafe { MatrixRef::from_raw_parts(device, address, layout) }?)
    }

    /// The same elements, to read.
    pub fn view(&self) -> MatrixRef<'_, T> {
        self.0
    }

    /// The device address of its first element.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// Its extents and strides.
    pub fn layout(&self) -> Layout {
        self.0.layout
    }

    /// Its extents.
    pub fn shape(&self) -> Shape {
        self.0.shape()
    }

    /// The transpose of each matrix.
    #[must_use]
    pub fn t(self) -> Self {
        Self(self.0.t())
    }

    /// These rows and columns of each matrix.
    pub fn slice(
        self,
        rows: impl RangeBounds<usize>,
        columns: impl RangeBounds<usize>,
    ) -> Result<Self> {
        self.0.slice(rows, columns).map(Self)
    }

    /// These matrices of the batch.
    pub fn slice_batch(self, matrices: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice_batch(matrices).map(Self)
    }
}

impl<'a, T: Element> From<MatrixMut<'a, T>> for MatrixRef<'a, T> {
    fn from(view: MatrixMut<'a, T>) -> Self {
        view.0
    }
}

impl<'a, T: Element> From<&'a MatrixMut<'_, T>> for MatrixRef<'a, T> {
    fn from(view: &'a MatrixMut<'_, T>) -> Self {
        view.0
    }
}

impl<'a, T: Element> From<&'a mut MatrixMut<'_, T>> for MatrixMut<'a, T> {
    fn from(view: &'a mut MatrixMut<'_, T>) -> Self {
        MatrixMut(view.0)
    }
}

fn resolve(
    axis: &'static str,
    range: impl RangeBounds<usize>,
    extent: usize,
) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => extent,
    };
    if start > end || end > extent {
        return Err(DeviceError::SliceOutOfBounds { axis, range: start..end, extent });
    }
    Ok(start..end)
}
