//! Brings A and B from their files to the device, in the form that the library multiplies.

use super::shapes::Stored;
use crate::{
    element::{self, with_type},
    failure::{Failure, OrFailure},
    files::{FromEntry, Input},
    uploaded::Uploaded,
};
use anyhow::anyhow;
use falchion::{
    Device, DeviceError, Element, ElementType, Layout, Matrix, MatrixRef, Multiplicand, Shape,
    SparseMatrix, SubByte, bf16, bin1, e4m3, e5m2, half_t, s4, u4,
};
use itertools::iproduct;
use std::marker::PhantomData;

/// Which of the two factors an operand is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    A,
    B,
}

/// A or B, still in its file.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) input: &'a Input,
    pub(super) stored: Stored,
    pub(super) side: Side,
    pub(super) element: ElementType,
}

impl Source<'_> {
    /// Uploads every element.
    pub(super) fn upload(self, device: &Device) -> Result<Box<dyn Uploaded>, Failure> {
        let element = element::stored(self.element);
        Ok(if element::is_packed(element) {
            with_type!(element, [s4, u4, bin1], |T| Box::new(self.packed::<T>(device)?))
        } else {
            with_type!(element, [half_t, bf16, f32, f64, e4m3, e5m2, i8, u8], |T| {
                Box::new(self.dense::<T>(device)?)
            })
        })
    }

    /// Uploads it as a 2:4 matrix, which it must be already unless it is to be pruned.
    pub(super) fn upload_sparse(
        self,
        device: &Device,
        prune: bool,
    ) -> Result<Box<dyn Uploaded>, Failure> {
        with_type!(self.element, [half_t, bf16, e4m3, e5m2, i8, u8], |T| {
            let dense = self.dense::<T>(device)?;
            let view = dense.view();
            let sparse =
                if prune { SparseMatrix::prune(view) } else { SparseMatrix::compress(view) };
            Ok(Box::new(sparse.map_err(|error| self.explain(error))?))
        })
    }

    fn dense<T: FromEntry + Element>(self, device: &Device) -> Result<Dense<T>, Failure> {
        let Stored { shape, transpose } = self.stored;
        let matrix = device.upload(&self.input.read().or_refuse()?, shape).or_fail()?;
        Ok(Dense { matrix, transpose })
    }

    fn packed<T: FromEntry + SubByte>(self, device: &Device) -> Result<Packed<T>, Failure> {
        let Stored { mut shape, transpose } = self.stored;
        let mut values = self.input.read::<T>().or_refuse()?;
        // Packing runs along rows, and must run along k.
        if transpose == (self.side == Side::A) {
            (values, shape) = (transposed(&values, shape), shape.transposed());
        }
        let k = shape.columns;
        let shape = Shape { columns: element::words(T::TYPE, k), ..shape };
        let words = device.upload(&falchion::pack(&values, k), shape).or_fail()?;
        Ok(Packed { words, k, side: self.side, element: PhantomData })
    }

    /// Says where a matrix is not 2:4 in the terms of its file and of this program's flags.
    fn explain(self, error: falchion::Error) -> Failure {
        let falchion::Error::NotSparse { batch, row, column, .. } = error else {
            return error.into();
        };
        let matrix = match self.input.extents() {
            [_, _, _] => format!("matrix {batch}, "),
            _ => String::new(),
        };
        Failure::Refused(anyhow!(
            "{}{} is not 2:4 sparse: the group of four at {matrix}row {row}, column {column} has \
             more than two non-zeros; --prune keeps the two largest of each group",
            self.input.label(),
            if self.stored.transpose { ", once transposed," } else { "" },
        ))
    }
}

/// The transpose of each matrix of a row-major batch.
fn transposed<T: Copy>(values: &[T], shape: Shape) -> Vec<T> {
    // An empty array's other extents can be too long to count through.
    if shape.is_empty() {
        return Vec::new();
    }
    let layout = Layout::row_major(shape);
    iproduct!(0..shape.batch, 0..shape.columns, 0..shape.rows)
        .map(|(batch, column, row)| values[layout.offset(batch, row, column)])
        .collect()
}

/// As it lies in its file.
struct Dense<T> {
    matrix: Matrix<T>,
    transpose: bool,
}

impl<T: Element> Dense<T> {
    fn view(&self) -> MatrixRef<'_, T> {
        if self.transpose { self.matrix.t() } else { self.matrix.view() }
    }
}

impl<T: Element> Uploaded for Dense<T> {
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        Ok(self.view().into())
    }
}

/// Each row of words is a row of A, or a column of B.
struct Packed<T> {
    words: Matrix<u32>,
    k: usize,
    side: Side,
    element: PhantomData<T>,
}

impl<T: SubByte> Uploaded for Packed<T> {
    fn multiplicand(&self) -> Result<Multiplicand<'_>, DeviceError> {
        let lines = self.words.view().packed::<T>(self.k)?;
        Ok(match self.side {
            Side::A => lines.into(),
            Side::B => lines.t().into(),
        })
    }
}
