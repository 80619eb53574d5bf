//! Borrowed matrices: an address and a layout, checked once when the view is made.

use crate::{
    device::Device,
    error::{DeviceError, Result},
    region::{Owner, Region},
};
use falchion_array::{BatchAxis, Layout, Shape, Strides};
use falchion_numeric::{Element, ElementType};
use std::{
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
};

/// Stands for the element type of a matrix or view that knows it only at run time. Such a one goes
/// wherever a typed one does.
///
/// ```
/// use falchion_numeric::ElementType;
/// use falchion_runtime::AnyMatrix;
///
/// let device = falchion_runtime::Device::emulator();
/// let matrix: AnyMatrix = device.upload_bytes(&[1, 255], ElementType::S8, (1, 2))?;
/// assert_eq!(matrix.t().element(), ElementType::S8);
/// assert!(matrix.view().downcast::<f32>().is_err());
/// assert_eq!(matrix.downcast::<i8>()?.download()?, [1, -1]);
/// # Ok::<(), falchion_runtime::DeviceError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub enum AnyElement {}

/// A [`MatrixRef`] whose element type is a run-time value.
pub type AnyMatrixRef<'a> = MatrixRef<'a, AnyElement>;
/// A [`MatrixMut`] whose element type is a run-time value.
pub type AnyMatrixMut<'a> = MatrixMut<'a, AnyElement>;

/// A matrix, or a batch of them, to read. Transposing and slicing it move no data.
#[derive(Debug)]
pub struct MatrixRef<'a, T> {
    region: Region<'a>,
    layout: Layout,
    element: ElementType,
    typed: PhantomData<T>,
}

impl<T> Clone for MatrixRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MatrixRef<'_, T> {}

/// The size of an `element` that a matrix can hold.
pub(crate) fn element_bytes(element: ElementType) -> Result<usize> {
    match element.bits() / 8 {
        0 => Err(DeviceError::NotWholeBytes { element }),
        bytes => Ok(bytes),
    }
}

pub(crate) fn check_element<T: Element>(found: ElementType) -> Result<()> {
    if found == T::TYPE {
        Ok(())
    } else {
        Err(DeviceError::WrongElement { found, needed: T::TYPE })
    }
}

impl<'a, T: Element> MatrixRef<'a, T> {
    /// A view of memory that something else owns, whose first element is at `address`. An address
    /// that is not the device's is refused, here or by a launch.
    ///
    /// # Safety
    /// The elements are initialised. They stay allocated, and nothing writes them, until the work
    /// that uses the view is over. They stay allocated too for as long as a graph that has captured
    /// such work may be launched.
    pub unsafe fn from_raw_parts(device: &'a Device, address: u64, layout: Layout) -> Result<Self> {
        Self::unowned(device, address, layout, T::TYPE)
    }
}

impl<'a> AnyMatrixRef<'a> {
    /// As [`MatrixRef::from_raw_parts`], for this type of `element`.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn from_raw_parts_of(
        device: &'a Device,
        address: u64,
        layout: Layout,
        element: ElementType,
    ) -> Result<Self> {
        Self::unowned(device, address, layout, element)
    }

    /// The same view with its type, if that is `T`.
    pub fn downcast<T: Element>(self) -> Result<MatrixRef<'a, T>> {
        check_element::<T>(self.element).map(|()| self.retyped())
    }
}

impl<'a, T> MatrixRef<'a, T> {
    /// For a `layout` that fits, and an `element` that is `T`'s.
    pub(crate) fn new(region: Region<'a>, layout: Layout, element: ElementType) -> Self {
        Self { region, layout, element, typed: PhantomData }
    }

    /// A view into the `len` elements at `base`.
    pub(crate) fn within(
        base: Region<'a>,
        len: usize,
        offset: usize,
        layout: Layout,
        element: ElementType,
    ) -> Result<Self> {
        let size = element_bytes(element)?;
        if !base.address.is_multiple_of(size as u64) {
            return Err(DeviceError::Misaligned { address: base.address, needed: size });
        }
        if layout.span().and_then(|span| span.checked_add(offset)).is_none_or(|end| end > len) {
            return Err(DeviceError::ViewOutOfBounds { layout, offset, len });
        }
        Ok(Self::new(base, layout, element).advanced(offset))
    }

    fn unowned(
        device: &'a Device,
        address: u64,
        layout: Layout,
        element: ElementType,
    ) -> Result<Self> {
        let is_empty = layout.shape().is_empty();
        let owner = if is_empty { Owner::Unknown } else { Owner::of_pointer(device, address)? };
        let to_end_of_memory = (u64::MAX - address) as usize / element_bytes(element)?;
        Self::within(Region { device, address, owner }, to_end_of_memory, 0, layout, element)
    }

    fn retyped<U>(self) -> MatrixRef<'a, U> {
        MatrixRef::new(self.region, self.layout, self.element)
    }

    fn advanced(mut self, elements: usize) -> Self {
        self.region.address += (elements * (self.element.bits() / 8)) as u64;
        self
    }

    /// The same view, with its element type as a run-time value.
    pub fn erase(self) -> AnyMatrixRef<'a> {
        self.retyped()
    }

    /// The device that holds it.
    pub fn device(&self) -> &'a Device {
        self.region.device
    }

    /// The device address of its first element, for a kernel or another library.
    ///
    /// From now on, whatever waits to use or free its matrix also waits for the null stream, and so
    /// for every blocking one.
    pub fn address(&self) -> u64 {
        self.region.exposed_address()
    }

    /// Its memory, for a [`Submission`](crate::Submission).
    pub fn region(&self) -> Region<'a> {
        self.region
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.element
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
        let (columns, strides) =
            (resolve("columns", columns, shape.columns)?, self.layout.strides());
        let layout =
            self.layout.with_matrices([rows.len(), columns.len()], [strides.row, strides.column]);
        Ok(self.part(layout, [0, rows.start, columns.start]))
    }

    /// These matrices of the batch.
    pub fn slice_batch(self, matrices: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve("matrices", matrices, self.shape().batch)?;
        match self.layout.of_matrices(range.clone()) {
            Some(layout) => Ok(self.part(layout, [range.start, 0, 0])),
            None => Err(DeviceError::UnevenSlice { range, layout: self.layout }),
        }
    }

    /// Each matrix as so many `parts` of the batch, which lie side by side in it. So the tokens of a projection become
    /// a matrix for each head.
    pub fn split_columns(self, parts: usize) -> Result<Self> {
        let (Shape { rows, columns, .. }, Strides { row, column, .. }) =
            (self.shape(), self.layout.strides());
        let ([first, second, third], each) = (self.layout.batch_axes(), columns / parts.max(1));
        let axes = [
            first,
            second,
            third,
            BatchAxis { extent: parts, stride: each.saturating_mul(column) },
        ];
        match self.layout.with_matrices([rows, each], [row, column]).batched(&axes) {
            Some(layout) if parts > 0 && each * parts == columns => Ok(Self { layout, ..self }),
            _ => Err(DeviceError::UnevenColumns { parts, layout: self.layout }),
        }
    }

    /// The part of it that has this `layout`, from this matrix, row and column on.
    fn part(self, layout: Layout, [batch, row, column]: [usize; 3]) -> Self {
        if layout.shape().is_empty() {
            return Self { layout, ..self };
        }
        Self { layout, ..self }.advanced(self.layout.offset(batch, row, column))
    }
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

impl<'a, T: Element> MatrixMut<'a, T> {
    /// A view of memory that something else owns, whose first element is at `address`. An address
    /// that is not the device's is refused, here or by a launch.
    ///
    /// # Safety
    /// The elements stay allocated, and nothing else reads or writes them, until the work that uses
    /// the view is over. They stay allocated too for as long as a graph that has captured such work
    /// may be launched.
    pub unsafe fn from_raw_parts(device: &'a Device, address: u64, layout: Layout) -> Result<Self> {
        Self::new(MatrixRef::unowned(device, address, layout, T::TYPE)?)
    }
}

impl<'a> AnyMatrixMut<'a> {
    /// As [`MatrixMut::from_raw_parts`], for this type of `element`.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn from_raw_parts_of(
        device: &'a Device,
        address: u64,
        layout: Layout,
        element: ElementType,
    ) -> Result<Self> {
        Self::new(MatrixRef::unowned(device, address, layout, element)?)
    }

    /// The same view with its type, if that is `T`.
    pub fn downcast<T: Element>(self) -> Result<MatrixMut<'a, T>> {
        self.0.downcast().map(MatrixMut)
    }
}

impl<'a, T> MatrixMut<'a, T> {
    pub(crate) fn new(view: MatrixRef<'a, T>) -> Result<Self> {
        if !view.layout.is_disjoint() {
            return Err(DeviceError::Overlapping { layout: view.layout });
        }
        Ok(Self(view))
    }

    /// The same elements, to read.
    pub fn view(&self) -> MatrixRef<'_, T> {
        self.0
    }

    /// The same elements for a shorter time, so that slicing or splitting them leaves this view.
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut(self.0)
    }

    /// The same view, with its element type as a run-time value.
    pub fn erase(self) -> AnyMatrixMut<'a> {
        MatrixMut(self.0.erase())
    }

    /// As [`MatrixRef::address`].
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// Its memory, for a [`Submission`](crate::Submission).
    pub fn region(&self) -> Region<'a> {
        self.0.region
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.0.element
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

    /// As [`MatrixRef::split_columns`].
    pub fn split_columns(self, parts: usize) -> Result<Self> {
        self.0.split_columns(parts).map(Self)
    }

    /// The rows of each matrix before `row`, and the rest. Either part may be written or read while
    /// the other is, though launches on parts of one matrix still run one after another.
    pub fn split_at_row(self, row: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.slice(..row, ..)?), Self(self.0.slice(row.., ..)?)))
    }

    /// As [`split_at_row`](Self::split_at_row), for columns.
    pub fn split_at_column(self, column: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.slice(.., ..column)?), Self(self.0.slice(.., column..)?)))
    }
}

impl<'a, T> From<MatrixMut<'a, T>> for MatrixRef<'a, T> {
    fn from(view: MatrixMut<'a, T>) -> Self {
        view.0
    }
}

impl<'a, T> From<&'a MatrixMut<'_, T>> for MatrixRef<'a, T> {
    fn from(view: &'a MatrixMut<'_, T>) -> Self {
        view.0
    }
}

impl<'a, T> From<&'a mut MatrixMut<'_, T>> for MatrixMut<'a, T> {
    fn from(view: &'a mut MatrixMut<'_, T>) -> Self {
        view.view_mut()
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
