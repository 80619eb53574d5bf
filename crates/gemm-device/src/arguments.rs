//! What the caller asks for.

use crate::{Plan, error::Result};
use falchion_gemm_kernel::host::View;
use falchion_numeric::Element;
use falchion_runtime::{Device, MatrixMut, MatrixRef};

/// A view without its type parameter, so that all that follows is compiled once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument<'a> {
    pub(crate) device: &'a Device,
    pub(crate) view: View,
}

impl<'a> Argument<'a> {
    pub(crate) fn new<T: Element>(matrix: MatrixRef<'a, T>) -> Self {
        let view = View { address: matrix.address(), layout: matrix.layout(), element: T::TYPE };
        Self { device: matrix.device(), view }
    }
}

/// Where C comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Addend<'a> {
    Absent,
    Separate(Argument<'a>),
    SameAsD,
}

/// The inputs of D = alpha·A·B + beta·C.
///
/// A is m by k, B is k by n, and C and D are m by n, each in any layout. They may be batches; an
/// input that is one matrix serves the whole batch. Sums are kept in `f32`, and each element of D
/// is rounded once.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Gemm<'a> {
    pub(crate) a: Argument<'a>,
    pub(crate) b: Argument<'a>,
    pub(crate) c: Addend<'a>,
    pub(crate) alpha: f64,
    pub(crate) beta: Option<f64>,
    pub(crate) kernel: Option<&'a str>,
}

impl<'a> Gemm<'a> {
    /// D = A·B.
    pub fn new<A: Element, B: Element>(
        a: impl Into<MatrixRef<'a, A>>,
        b: impl Into<MatrixRef<'a, B>>,
    ) -> Self {
        let (a, b) = (Argument::new(a.into()), Argument::new(b.into()));
        Self { a, b, c: Addend::Absent, alpha: 1.0, beta: None, kernel: None }
    }

    /// Scales A·B. If it is zero, A and B are not read.
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: alpha.into(), ..self }
    }

    /// Scales C, by 1 unless this is called. If it is zero, C is not read.
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: Some(beta.into()), ..self }
    }

    /// Adds C, whose type and layout need not be D's.
    pub fn c<C: Element>(self, c: impl Into<MatrixRef<'a, C>>) -> Self {
        Self { c: Addend::Separate(Argument::new(c.into())), ..self }
    }

    /// Takes what D holds as C: D = alpha·A·B + beta·D.
    pub fn accumulate(self) -> Self {
        Self { c: Addend::SameAsD, ..self }
    }

    /// Plans with the kernel of this name, one of [`kernels`](crate::kernels), whatever would have
    /// been chosen.
    pub fn kernel(self, name: &'a str) -> Self {
        Self { kernel: Some(name), ..self }
    }

    /// Computes D, and waits for it. To repeat a GEMM or to queue it, make a [`plan`](Self::plan).
    pub fn run<'d, D: Element>(&self, d: impl Into<MatrixMut<'d, D>>) -> Result<()> {
        let mut d = d.into();
        let plan = self.plan(&d)?;
        let stream = self.a.device.default_stream();
        let mut workspace = plan.workspace(&stream)?;
        plan.launch(self, &mut d, &mut workspace)?;
        Ok(stream.synchronize()?)
    }

    /// Checks the arguments, and chooses and loads the kernel. The plan borrows nothing.
    pub fn plan<'d, D: Element>(&self, d: impl Into<MatrixRef<'d, D>>) -> Result<Plan> {
        Plan::new(self, Argument::new(d.into()))
    }
}
