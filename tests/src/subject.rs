//! One kernel of the catalogue on one device, whatever its element type.

use crate::harness::Outcome;
use falchion::{
    Backend, Device, ElementType, Float, Gemm, KernelInfo, Matrix, MatrixRef, Shape, TypeTraits,
    bf16, half_t,
};
use falchion_reference::Case;
use std::marker::PhantomData;

/// A type that operands are stored as.
pub(crate) trait Stored: Float {
    type Sum: Float;
}

impl Stored for half_t {
    type Sum = f32;
}

impl Stored for bf16 {
    type Sum = f32;
}

impl Stored for f32 {
    type Sum = f32;
}

impl Stored for f64 {
    type Sum = f64;
}

/// A kernel whose operands are of type `T`.
pub(crate) struct Subject<'a, T> {
    pub(crate) device: &'a Device,
    pub(crate) kernel: &'static KernelInfo,
    operand: PhantomData<T>,
}

impl<'a, T: Stored> Subject<'a, T> {
    pub(crate) fn new(device: &'a Device, kernel: &'static KernelInfo) -> Self {
        assert_eq!(kernel.operand_type().bits(), T::TYPE.bits());
        Self { device, kernel, operand: PhantomData }
    }

    pub(crate) fn is_tf32(&self) -> bool {
        self.kernel.operand_type() == ElementType::Tf32
    }

    /// The first on a GPU, and on the emulator the second.
    pub(crate) fn sized<S>(&self, full: S, shrunk: S) -> S {
        if self.device.info().backend == Backend::Cuda { full } else { shrunk }
    }

    /// Runs `case` against the oracle with an output of type `D`, and gives D in row-major order.
    pub(crate) fn run_to<D: Float>(&self, case: Case) -> Outcome<Vec<f32>> {
        let case = if self.is_tf32() { case.tf32() } else { case };
        let d = case.kernel(self.kernel.name()).run::<T, D>(self.device);
        let d = d.map_err(|failure| format!("{failure}\nwith D in {}, in {case:?}", D::TYPE))?;
        Ok(d.into_iter().map(D::as_f32).collect())
    }

    /// Checks `case` with an output of the operands' type, and of the sums' if that is another.
    pub(crate) fn check(&self, case: Case) -> Outcome<Vec<f32>> {
        if T::TYPE != T::Sum::TYPE {
            self.run_to::<T>(case)?;
        }
        self.run_to::<T::Sum>(case)
    }

    /// As `check`, and every element of D must be `value` before it is rounded.
    pub(crate) fn expect(&self, case: Case, value: f32) -> Outcome {
        assert_all(&self.check(case)?, value);
        Ok(())
    }

    pub(crate) fn gemm<'m>(
        &self,
        a: impl Into<MatrixRef<'m, T>>,
        b: impl Into<MatrixRef<'m, T>>,
    ) -> Gemm<'m> {
        let gemm = Gemm::new(a, b).kernel(self.kernel.name());
        if self.is_tf32() { gemm.tf32() } else { gemm }
    }

    pub(crate) fn filled(&self, value: f32, shape: impl Into<Shape>) -> Outcome<Matrix<T>> {
        let shape = shape.into();
        let elements = vec![T::round_from(value); shape.elements().ok_or("too large")?];
        Ok(self.device.upload(&elements, shape)?)
    }
}

#[track_caller]
pub(crate) fn assert_all<T: Float>(elements: &[T], value: f32) {
    assert!(!elements.is_empty());
    let wrong = elements.iter().enumerate().find(|(_, element)| element.as_f32() != value);
    assert_eq!(wrong, None, "every element should be {value}");
}
