//! A matrix that owns its memory.

use crate::{
    device::Device,
    driver::Transfer,
    error::{DeviceError, Result},
    memory::Allocation,
    region::Region,
    submission::{Encoder, Submission},
    view::{AnyElement, MatrixMut, MatrixRef, check_element, element_bytes},
};
use falchion_array::{Layout, Shape};
use falchion_numeric::{Element, ElementType};
use std::{marker::PhantomData, sync::Arc};

/// A row-major matrix on a device, or a batch of them. [Views](MatrixRef) give it other layouts.
///
/// Reading, writing or dropping it waits for the launches that it conflicts with, on any stream.
#[derive(Debug)]
pub struct Matrix<T> {
    allocation: Arc<Allocation>,
    device: Device,
    shape: Shape,
    element: ElementType,
    typed: PhantomData<T>,
}

/// A [`Matrix`] whose element type is a run-time value.
pub type AnyMatrix = Matrix<AnyElement>;

impl Device {
    /// A matrix of `shape`, `(rows, columns)` or `(batch, rows, columns)`, that holds these
    /// `elements` in row-major order.
    pub fn upload<T: Element>(&self, elements: &[T], shape: impl Into<Shape>) -> Result<Matrix<T>> {
        self.upload_bytes(bytemuck::cast_slice(elements), T::TYPE, shape).map(Matrix::retyped)
    }

    /// As [`upload`](Self::upload), for the `bytes` of elements of this type.
    pub fn upload_bytes(
        &self,
        bytes: &[u8],
        element: ElementType,
        shape: impl Into<Shape>,
    ) -> Result<AnyMatrix> {
        let shape = shape.into();
        check_length(shape, bytes.len() / element_bytes(element)?)?;
        let mut matrix = Matrix::allocate(self, element, shape)?;
        matrix.write_bytes_at(0, bytes).map(|()| matrix)
    }

    /// A matrix of zeros.
    pub fn zeros<T: Element>(&self, shape: impl Into<Shape>) -> Result<Matrix<T>> {
        self.zeros_of(T::TYPE, shape).map(Matrix::retyped)
    }

    /// A matrix of zeros of this type.
    pub fn zeros_of(&self, element: ElementType, shape: impl Into<Shape>) -> Result<AnyMatrix> {
        let matrix = Matrix::allocate(self, element, shape.into())?;
        let bytes = matrix.allocation.bytes;
        matrix.transfer(0, bytes, Transfer::Zero(bytes)).map(|()| matrix)
    }
}

impl<T: Element> Matrix<T> {
    /// Replaces its elements.
    pub fn write(&mut self, elements: &[T]) -> Result<()> {
        check_length(self.shape, elements.len())?;
        self.write_at(0, elements)
    }

    /// Replaces as many as there are `elements`, from `offset` on in row-major order.
    pub fn write_at(&mut self, offset: usize, elements: &[T]) -> Result<()> {
        self.write_bytes_at(offset, bytemuck::cast_slice(elements))
    }

    /// Its elements in row-major order.
    pub fn download(&self) -> Result<Vec<T>> {
        let no_room = |()| DeviceError::OutOfMemory { bytes: self.allocation.bytes };
        let mut elements = bytemuck::try_zeroed_vec(self.len()).map_err(no_room)?;
        self.read_at(0, &mut elements).map(|()| elements)
    }

    /// As [`download`](Self::download), for as many as fill `elements` from `offset` on.
    pub fn read_at(&self, offset: usize, elements: &mut [T]) -> Result<()> {
        self.read_bytes_at(offset, bytemuck::cast_slice_mut(elements))
    }
}

impl AnyMatrix {
    fn allocate(device: &Device, element: ElementType, shape: Shape) -> Result<Self> {
        let size = element_bytes(element)?;
        let bytes = shape.elements().and_then(|elements| elements.checked_mul(size));
        let allocation = device.allocate(bytes.ok_or(DeviceError::TooLarge { shape })?)?;
        Ok(Self { allocation, device: device.clone(), shape, element, typed: PhantomData })
    }

    /// The same matrix with its type, if that is `T`.
    pub fn downcast<T: Element>(self) -> Result<Matrix<T>> {
        check_element::<T>(self.element).map(|()| self.retyped())
    }
}

impl<T> Matrix<T> {
    fn retyped<U>(self) -> Matrix<U> {
        let Self { allocation, device, shape, element, .. } = self;
        Matrix { allocation, device, shape, element, typed: PhantomData }
    }

    /// The same matrix, with its element type as a run-time value.
    pub fn erase(self) -> AnyMatrix {
        self.retyped()
    }

    /// Its extents.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// As [`write_at`](Self::write_at), given the `bytes` of whole elements.
    pub fn write_bytes_at(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.transfer(offset, bytes.len(), Transfer::Write(bytes))
    }

    /// As [`read_at`](Self::read_at), into the `bytes` of whole elements.
    pub fn read_bytes_at(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.transfer(offset, bytes.len(), Transfer::Read(bytes))
    }

    /// For a `transfer` of this many `bytes`, from element `offset` on.
    fn transfer(&self, offset: usize, bytes: usize, transfer: Transfer) -> Result<()> {
        let size = element_bytes(self.element)?;
        if !bytes.is_multiple_of(size) {
            return Err(DeviceError::PartOfAnElement { bytes, element: self.element });
        }
        let region = self.view_as(offset, Layout::row_major((1, bytes / size)))?.region();
        if bytes == 0 {
            return Ok(());
        }
        let mut submission = Submission::new(&self.device);
        match transfer {
            Transfer::Read(_) => submission.read(region),
            Transfer::Write(_) | Transfer::Zero(_) => submission.write(region),
        };
        // SAFETY: the view shows that the bytes fit this allocation, and the submission has other
        // streams leave them alone.
        submission.run(|Encoder { driver, stream, .. }| unsafe {
            driver.transfer(*stream, region.address, transfer)
        })
    }

    /// All of it, to read.
    pub fn view(&self) -> MatrixRef<'_, T> {
        MatrixRef::new(self.region(), Layout::row_major(self.shape), self.element)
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
        MatrixRef::within(self.region(), self.len(), offset, layout, self.element)
    }

    /// As [`view_as`](Self::view_as), to write. The layout must not overlap itself.
    pub fn view_mut_as(&mut self, offset: usize, layout: Layout) -> Result<MatrixMut<'_, T>> {
        MatrixMut::new(self.view_as(offset, layout)?)
    }

    fn region(&self) -> Region<'_> {
        Region::of(&self.device, &self.allocation)
    }

    fn len(&self) -> usize {
        self.allocation.bytes / (self.element.bits() / 8)
    }
}

fn check_length(shape: Shape, found: usize) -> Result<()> {
    if shape.elements() == Some(found) {
        return Ok(());
    }
    Err(DeviceError::WrongLength { shape, found })
}

impl<'a, T> From<&'a Matrix<T>> for MatrixRef<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view()
    }
}

impl<'a, T> From<&'a mut Matrix<T>> for MatrixMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        matrix.view_mut()
    }
}
