//! What the caller asks for.

use crate::{Multiplicand, Plan, check::Scale, error::Result};
use falchion_gemm_kernel::{BitOp, OpClass, host::View};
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
        let view = View::dense(matrix.address(), matrix.layout(), T::TYPE);
        Self { device: matrix.device(), view }
    }
}

/// The inputs of D = alpha·A·B + beta·C.
///
/// A is m by k, B is k by n, and C and D are m by n, each in any layout. They may be batches; an
/// input that is one matrix serves the whole batch. Each element of D is rounded once.
///
/// | A and B | Sums | C and D |
/// |---|---|---|
/// | `half_t`, `bf16` or `f32` | `f32` | `half_t`, `bf16` or `f32` |
/// | `f64` | `f64` | `f64` |
/// | `e4m3` and `e5m2`, in any mix | `f32` | `half_t`, `bf16` or `f32` |
/// | `i8`, `u8`, and [packed](MatrixRef::packed) `s4` and `u4`, in any mix | `i32` | `i32`, `i8`, `u8`, `half_t`, `bf16` or `f32` |
/// | Packed `bin1` | `i32` | The same |
///
/// One of A and B may be a [`SparseMatrix`](crate::SparseMatrix), if neither is packed.
///
/// Integer sums are exact, and wrap if they pass `i32`. D is exact too, unless it saturates, if
/// it and C have integer types, there are no [scales](Self::row_scales), and alpha and beta are each
/// a whole number that fits `i32` or memory of an integer type. Otherwise it is computed in `f32`.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Gemm<'a> {
    pub(crate) a: Multiplicand<'a>,
    pub(crate) b: Multiplicand<'a>,
    pub(crate) c: Option<Argument<'a>>,
    pub(crate) accumulates: bool,
    pub(crate) alpha: Scale<Argument<'a>>,
    pub(crate) beta: Option<Scale<Argument<'a>>>,
    /// For rows, and for columns.
    pub(crate) scales: [Option<Argument<'a>>; 2],
    pub(crate) bit_op: Option<BitOp>,
    pub(crate) rounds_to_tf32: bool,
    pub(crate) allows_fast_accumulation: bool,
    pub(crate) op_class: Option<OpClass>,
    pub(crate) kernel: Option<&'a str>,
}

impl<'a> Gemm<'a> {
    /// D = A·B.
    pub fn new(a: impl Into<Multiplicand<'a>>, b: impl Into<Multiplicand<'a>>) -> Self {
        Self {
            a: a.into(),
            b: b.into(),
            c: None,
            accumulates: false,
            alpha: Scale::Value(1.0),
            beta: None,
            scales: [None; 2],
            bit_op: None,
            rounds_to_tf32: false,
            allows_fast_accumulation: false,
            op_class: None,
            kernel: None,
        }
    }

    /// Scales A·B. If it is zero, A and B are not read.
    pub fn alpha(self, alpha: impl Into<f64>) -> Self {
        Self { alpha: Scale::Value(alpha.into()), ..self }
    }

    /// Scales C, by 1 unless this is called. If it is zero, C is not read.
    pub fn beta(self, beta: impl Into<f64>) -> Self {
        Self { beta: Some(Scale::Value(beta.into())), ..self }
    }

    /// Scales A·B by what device memory holds when the kernel runs: a 1 by 1 matrix is one factor,
    /// 1 by n is one for each column, and m by 1 one for each row. It may have any type that C may.
    pub fn alpha_from<S: Element>(self, alpha: impl Into<MatrixRef<'a, S>>) -> Self {
        Self { alpha: Scale::Memory(Argument::new(alpha.into())), ..self }
    }

    /// Scales C by what device memory holds, as [`alpha_from`](Self::alpha_from) does A·B. Where
    /// that is zero, C does not reach D.
    pub fn beta_from<S: Element>(self, beta: impl Into<MatrixRef<'a, S>>) -> Self {
        Self { beta: Some(Scale::Memory(Argument::new(beta.into()))), ..self }
    }

    /// Scales A·B by A's quantisation scales too: 1 by 1 for the whole tensor, or m by 1 for each
    /// row. They may have any type that C may. It is for operands of 8 bits or fewer.
    pub fn row_scales<S: Element>(self, scales: impl Into<MatrixRef<'a, S>>) -> Self {
        Self { scales: [Some(Argument::new(scales.into())), self.scales[1]], ..self }
    }

    /// As [`row_scales`](Self::row_scales), for B: 1 by 1, or 1 by n for each column.
    pub fn column_scales<S: Element>(self, scales: impl Into<MatrixRef<'a, S>>) -> Self {
        Self { scales: [self.scales[0], Some(Argument::new(scales.into()))], ..self }
    }

    /// Adds C, whose type and layout need not be D's.
    pub fn c<C: Element>(self, c: impl Into<MatrixRef<'a, C>>) -> Self {
        Self { c: Some(Argument::new(c.into())), ..self }
    }

    /// Takes what D holds as C: D = alpha·A·B + beta·D.
    pub fn accumulate(self) -> Self {
        Self { accumulates: true, ..self }
    }

    /// Rounds `f32` operands to tf32, with its 10 fraction bits, and multiplies them on the tensor
    /// cores, several times faster. Without this, `f32` is multiplied in full.
    pub fn tf32(self) -> Self {
        Self { rounds_to_tf32: true, ..self }
    }

    /// Lets the sums of 8-bit floats stay in the tensor core, which is faster and keeps only 14 bits
    /// of them. Without this, they are added to an `f32` at least every 128 of k.
    pub fn fast_accumulation(self) -> Self {
        Self { allows_fast_accumulation: true, ..self }
    }

    /// Chooses what is summed of `bin1` operands. It is [`BitOp::Xor`] unless this is called.
    pub fn bit_op(self, op: BitOp) -> Self {
        Self { bit_op: Some(op), ..self }
    }

    /// Plans with a kernel of this class, even if the device has a faster one.
    pub fn op_class(self, op_class: OpClass) -> Self {
        Self { op_class: Some(op_class), ..self }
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
        let stream = self.a.argument().device.default_stream();
        let mut workspace = plan.workspace(&stream)?;
        plan.launch(self, &mut d, &mut workspace)?;
        Ok(stream.synchronize()?)
    }

    /// Checks the arguments, and chooses and loads the kernel. The plan borrows nothing.
    pub fn plan<'d, D: Element>(&self, d: impl Into<MatrixRef<'d, D>>) -> Result<Plan> {
        Plan::new(self, Argument::new(d.into()))
    }
}
