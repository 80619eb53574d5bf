//! A matrix that owns its memory.

use crate::{Device, DeviceError, MatrixMut, MatrixRef, buffer::Buffer, error::Result};
use falchion_array::{Layout, Shape};
use falchion_numeric::Element;
use std::marker::PhantomData;

/// A row-major matrix on a device, or a batch of them. [Views](MatrixRef) give it other layouts.
#[derive(Debug)]
pub struct Matrix<T> {
    buffer: Buffer,
    shape: Shape,
    element: PhantomData<T>,
}

impl Device {
    /// A matrix of `shape`, `(rows, columns)` or `(batch, rows, columns)`, that holds these
    /// `elements` in row-major order.
    pub fn upload<T: Element>(&self, elements: &[T], shape: impl Into<Shape>) -> Result<Matrix<T>> {
        let shape = shape.into();
        check_length(shape, elements.len())?;
        let mut matrix = Matrix::allocate(self, shape)?;
        matrix.write(elements)?;
        Ok(matrix)
    }

    /// A matrix of zeros.
    pub fn zeros<T: Element>(&self, shape: impl Into<Shape>) -> Result<Matrix<T>> {
        let matrix = Matrix::allocate(self, shape.into())?;
        if !matrix.shape.is_empty() {
            // SAFETY: this is the whole of a live allocation.
            unsafe { self.driver().zero(matrix.buffer.address, matrix.buffer.bytes) }?;
        }
        Ok(matrix)
    }
}

impl<T: Element> Matrix<T> {
    fn allocate(device: &Device, shape: Shape) -> Result<Self> {
        let bytes = shape.elements().and_then(|elements| elements.checked_mul(size_of::<T>()));
        let buffer = Buffer::new(device, bytes.ok_or(DeviceError::TooLarge { shape })?)?;
        Ok(Self { buffer, shape, element: PhantomData })
    }

    /// Its extents.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Replaces its elements, once the device's work is done.
    pub fn write(&mut self, elements: &[T]) -> Result<()> {
        check_length(self.shape, elements.len())?;
        self.write_at(0, elements)
    }

    /// As [`write`](Self::write), for as many elements as there are from `offset` on.
    pub fn write_at(&mut self, offset: usize, elements: &[T]) -> Result<()> {
        let address = self.view_as(offset, Layout::row_major((1, elements.len())))?.address();
        if elements.is_empty() {
            return Ok(());
        }
        // SAFETY: the view shows that the elements fit this live allocation.
        unsafe { self.buffer.device.driver().write(address, bytemuck::cast_slice(elements)) }
    }

    /// Its elements in row-major order, once the device's work is done.
    pub fn download(&self) -> Result<Vec<T>> {
        let no_room = |()| DeviceError::OutOfMemory { bytes: self.buffer.bytes };
        let mut elements = bytemuck::try_zeroed_vec(self.len()).map_err(no_room)?;
        self.read_at(0, &mut elements).map(|()| elements)
    }

    /// As [`download`](Self::download), for as many as fill `elements` from `offset` on.
    pub fn read_at(&self, offset: usize, elements: &mut [T]) -> Result<()> {
        let address = self.view_as(offset, Layout::row_major((1, elements.len())))?.address();
        if elements.is_empty() {
            return Ok(());
        }
        // SAFETY: the view shows that the elements fit this live allocation.
        unsafe { self.buffer.device.driver().read(address, bytemuck::cast_slice_mut(elements)) }
    }

    /// All of it, to read.
    pub fn view(&self) -> MatrixRef<'_, T> {
        MatrixRef::new(&self.buffer.device, self.buffer.address, Layout::row_major(self.shape))
    }

    /// All of it, to write.
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut(self.view())
    }

    /// Its transpose, to read.
    pub fn t(&self) -> MatrixRef<'_, T> {
        self.view().t()
    }

    /// Its memory from element `offset` on, in any `layout` that fits, to read.
    pub fn view_as(&self, offset: usize, layout: Layout) -> Result<MatrixRef<'_, T>> {
        MatrixRef::within(&self.buffer.device, self.buffer.address, self.len(), offset, layout)
    }

    /// As [`view_as`](Self::view_as), to write. The layout must not overlap itself.
    pub fn view_mut_as(&mut self, offset: usize, layout: Layout) -> Result<MatrixMut<'_, T>> {
        MatrixMut::new(self.view_as(offset, layout)?)
    }

    fn len(&self) -> usize {
        self.buffer.bytes / size_of::<T>()
    }
}

fn check_length(shape: Shape, found: usize) -> Result<()> {
    if shape.elements() == Some(found) {
        return Ok(());
    }
    Err(DeviceError::WrongLength { shape, found })
}

impl<'a, T: Element> From<&'a Matrix<T>> for MatrixRef<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view()
    }
}

impl<'a, T: Element> From<&'a mut Matrix<T>> for MatrixMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        matrix.view_mut()
    }
}
