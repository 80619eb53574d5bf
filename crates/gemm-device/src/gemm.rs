//! What the caller asks for.

use crate::{
    argument::Argument,
    choice::Choice,
    coefficient::Coefficient,
    multiplicand::Multiplicand,
    request::{Request, Sharing},
};
use falchion_epilogue::{Activation, Gating};
use falchion_gemm_kernel::{BitOp, OpClass, Schedule, Tiling, Triangle, ragged::Ragged};
use falchion_numeric::Complex;
use falchion_runtime::MatrixRef;

/// The inputs of D = activation(alpha·A·B + beta·C + bias).
///
/// A is m by k, B is k by n, and C and D are m by n, each in any layout. They may be batches; an
/// input that is one matrix serves the whole batch. Each element of D is rounded once.
///
/// | A and B | Sums | C and D |
/// |---|---|---|
/// | `half_t`, `bf16` or `f32` | `f32` | `half_t`, `bf16` or `f32` |
/// | `f64` | `f64` | `f64` |
/// | `Complex<f32>` or `Complex<f64>`, each perhaps [conjugated](MatrixRef::conj) | That type, or wider | That type |
/// | `e4m3` and `e5m2`, in any mix | `f32` | `half_t`, `bf16` or `f32` |
/// | `i8`, `u8`, and [packed](MatrixRef::packed) `s4` and `u4`, in any mix | Exact | `i32`, `i8`, `u8`, `half_t`, `bf16` or `f32`; or `i64`, if D is |
/// | Packed `bin1` | Exact | The same |
///
/// One of A and B may be a [`SparseMatrix`](crate::SparseMatrix), if neither is packed. Or one may be a
/// [`QuantisedMatrix`](crate::QuantisedMatrix), if the other is `half_t` or `bf16`. Or both may be a
/// [`BlockScaledMatrix`](crate::BlockScaledMatrix), as may D then.
///
/// Integer sums are exact at any k: past [`longest_i32_k`](crate::longest_i32_k), or for a D of
/// `i64`, every tile is cut along k and its parts are added in 64 bits. D is exact too, unless it
/// saturates, if nothing brings in a fraction: it, C and the bias have integer types; alpha and beta are each a
/// whole number that fits `i32`, or memory of an integer type; any [limits](Self::clamp) are whole;
/// and there are no [scales](Self::row_scales), and no activation but ReLU. Otherwise it is computed
/// in `f32`.
///
/// For anything else after the sums, give it an [`epilogue`](Self::epilogue) of your own.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Gemm<'a, F = StockEpilogue<'a>> {
    pub(crate) request: Request<'a>,
    pub(crate) epilogue: F,
}

/// alpha or beta.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scale<M> {
    Value(f64),
    /// Its imaginary part is not zero.
    Complex(Complex<f64>),
    Memory(M),
}

impl<M> Scale<M> {
    fn of(value: impl Coefficient) -> Self {
        let value = value.to_complex();
        if value.im == 0.0 { Self::Value(value.re) } else { Self::Complex(value) }
    }

    pub(crate) fn in_memory(self) -> Option<M> {
        if let Self::Memory(matrix) = self { Some(matrix) } else { None }
    }
}

/// The arguments of the epilogue that the shipped kernels have.
#[derive(Clone, Copy, Debug, Default)]
pub struct StockEpilogue<'a> {
    pub(crate) c: Option<Argument<'a>>,
    pub(crate) accumulates: bool,
    pub(crate) alpha: Option<Scale<Argument<'a>>>,
    pub(crate) beta: Option<Scale<Argument<'a>>>,
    /// For rows, and for columns.
    pub(crate) scales: [Option<Argument<'a>>; 2],
    pub(crate) bias: Option<Argument<'a>>,
    pub(crate) activation: Option<Activation>,
    pub(crate) limits: Option<[f64; 2]>,
}

impl StockEpilogue<'_> {
    /// The method that gave one of them, if any was given.
    pub(crate) fn first_given(&self) -> Option<&'static str> {
        let is_in_memory = |scale| matches!(scale, Some(Scale::Memory(_)));
        let given = [
            (is_in_memory(self.alpha), "alpha_from"),
            (is_in_memory(self.beta), "beta_from"),
            (self.alpha.is_some(), "alpha"),
            (self.beta.is_some(), "beta"),
            (self.c.is_some(), "c"),
            (self.accumulates, "accumulate"),
            (self.scales[0].is_some(), "row_scales"),
            (self.scales[1].is_some(), "column_scales"),
            (self.bias.is_some(), "bias"),
            (self.activation.is_some(), "activation"),
            (self.limits.is_some(), "clamp"),
        ];
        given.into_iter().find_map(|(is_given, method)| is_given.then_some(method))
    }
}

impl<'a> Gemm<'a> {
    /// D = A·B.
    pub fn new(a: impl Into<Multiplicand<'a>>, b: impl Into<Multiplicand<'a>>) -> Self {
        let request = Request {
            a: a.into(),
            b: b.into(),
            gate: None,
            zero_points: [None; 2],
            groups: None,
            gather_index: None,
            is_in_list: false,
            bit_op: None,
            rounds_to_tf32: false,
            allows_fast_accumulation: false,
            allows_fast_f32: false,
            triangle: None,
            is_batch_invariant: false,
            op_class: None,
            kernel: None,
            sharing: None,
            tiling: None,
            is_transposed: None,
        };
        Self { request, epilogue: StockEpilogue::default() }
    }

    /// Scales A·B. If it is zero, A and B are not read.
    pub fn alpha(mut self, alpha: impl Coefficient) -> Self {
        self.epilogue.alpha = Some(Scale::of(alpha));
        self
    }

    /// Scales C, by 1 unless this is called. If it is zero, C is not read.
    pub fn beta(mut self, beta: impl Coefficient) -> Self {
        self.epilogue.beta = Some(Scale::of(beta));
        self
    }

    /// Scales A·B by what device memory holds when the kernel runs: a 1 by 1 matrix is one factor,
    /// 1 by n is one for each column, and m by 1 one for each row. It may have any type that C may.
    pub fn alpha_from<S>(mut self, alpha: impl Into<MatrixRef<'a, S>>) -> Self {
        self.epilogue.alpha = Some(Scale::Memory(Argument::new(alpha.into())));
        self
    }

    /// Scales C by what device memory holds, as [`alpha_from`](Self::alpha_from) does A·B. Where
    /// that is zero, C does not reach D.
    pub fn beta_from<S>(mut self, beta: impl Into<MatrixRef<'a, S>>) -> Self {
        self.epilogue.beta = Some(Scale::Memory(Argument::new(beta.into())));
        self
    }

    /// Scales A·B by these too, such as A's quantisation scales: 1 by 1 for the whole tensor, or m
    /// by 1 for each row. They may have any type that C may.
    pub fn row_scales<S>(mut self, scales: impl Into<MatrixRef<'a, S>>) -> Self {
        self.epilogue.scales[0] = Some(Argument::new(scales.into()));
        self
    }

    /// As [`row_scales`](Self::row_scales), for B: 1 by 1, or 1 by n for each column.
    pub fn column_scales<S>(mut self, scales: impl Into<MatrixRef<'a, S>>) -> Self {
        self.epilogue.scales[1] = Some(Argument::new(scales.into()));
        self
    }

    /// Adds a vector, unscaled: 1 by n is one value for each column, and m by 1 one for each row. It
    /// may have any type that C may.
    pub fn bias<S>(mut self, bias: impl Into<MatrixRef<'a, S>>) -> Self {
        self.epilogue.bias = Some(Argument::new(bias.into()));
        self
    }

    /// Applies this to each element, after C and the bias are added.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.epilogue.activation = Some(activation);
        self
    }

    /// Keeps each element from `least` to `most`, after the activation. A NaN stays one.
    pub fn clamp(mut self, least: impl Into<f64>, most: impl Into<f64>) -> Self {
        self.epilogue.limits = Some([least.into(), most.into()]);
        self
    }

    /// Adds C, whose type and layout need not be D's.
    pub fn c<C>(mut self, c: impl Into<MatrixRef<'a, C>>) -> Self {
        self.epilogue.c = Some(Argument::new(c.into()));
        self
    }

    /// Takes what D holds as C: D = alpha·A·B + beta·D.
    pub fn accumulate(mut self) -> Self {
        self.epilogue.accumulates = true;
        self
    }
}

impl<'a, F> Gemm<'a, F> {
    /// Multiplies each sum of A·B by the activation of the same sum of A·`gate`, as a gated MLP does with its
    /// up and gate weights. The gate has B's type, shape and strides, and lies anywhere. The rest of the epilogue
    /// follows, but can neither have an alpha nor accumulate.
    ///
    /// On Hopper, 16-bit weights whose rows along k start on 16 bytes take one launch. Any other floats of 16 bits or more
    /// take two, as do block-scaled weights and quantised ones, whose formats may differ, and the gate's activation then passes through D, so it is rounded to D's type. An epilogue of your own needs
    /// gated kernels in its list instead. Those never cut k.
    pub fn gate(mut self, gate: impl Into<Multiplicand<'a>>, gating: Gating) -> Self {
        self.request.gate = Some((gate.into(), gating));
        self
    }

    /// Multiplies each group of A's rows by its own matrix of B, as a mixture of experts does. `ends` is a row or a column of `i32`,
    /// and group `g` has the rows from `ends[g - 1]`, or 0, up to `ends[g]`. A and D are one matrix each. A bias, or any other input,
    /// has a matrix for each group or one for all.
    ///
    /// Only the kernel reads the ends, so a [graph](falchion_runtime::Stream::capture) replays with other sizes. One that passes A's
    /// rows counts as the last row's, and one that falls as the highest before it. The rows of D that no group has become zeros,
    /// unless it [accumulates](Gemm::accumulate).
    ///
    /// A is `half_t` or `bf16`, and B has that type or is quantised; or both are block-scaled.
    ///
    /// ```
    /// # use falchion_gemm_device::Gemm;
    /// # use falchion_numeric::bf16;
    /// # let device = falchion_runtime::Device::emulator();
    /// let x = device.upload(&[bf16::ONE; 4], (4, 1))?;
    /// let experts = device.upload(&[2.0, 5.0, 3.0].map(bf16::from_f32), (3, 1, 1))?;
    /// let (ends, mut y) = (device.upload(&[2, 2, 3], (1, 3))?, device.zeros::<f32>((4, 1))?);
    /// Gemm::new(&x, experts.t()).ragged_rows(&ends).run(&mut y)?;
    /// assert_eq!(y.download()?, [2.0, 2.0, 3.0, 0.0]);
    /// # Ok::<(), falchion_gemm_device::Error>(())
    /// ```
    pub fn ragged_rows<I>(mut self, ends: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.groups = Some((Ragged::Rows, Argument::new(ends.into())));
        self
    }

    /// Sums each group of k into its own matrix of D, which gives the gradient of the B of [`ragged_rows`](Self::ragged_rows).
    /// The `ends` are as there. An empty group's sums are zeros.
    ///
    /// A and B are one matrix each, of `half_t` or `bf16`. One whose k is contiguous is copied first.
    pub fn ragged_k<I>(mut self, ends: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.groups = Some((Ragged::K, Argument::new(ends.into())));
        self
    }

    /// Takes these off A's `i8` or `u8` elements, exactly: 1 by 1 for the whole tensor, or m by 1 for each row. They have
    /// A's type. A pass over B then comes first, to sum its columns.
    pub fn a_zero_points<Z>(mut self, zero_points: impl Into<MatrixRef<'a, Z>>) -> Self {
        self.request.zero_points[0] = Some(Argument::new(zero_points.into()));
        self
    }

    /// As [`a_zero_points`](Self::a_zero_points), for B: 1 by 1, or 1 by n for each column.
    pub fn b_zero_points<Z>(mut self, zero_points: impl Into<MatrixRef<'a, Z>>) -> Self {
        self.request.zero_points[1] = Some(Argument::new(zero_points.into()));
        self
    }

    /// Rounds `f32` operands to tf32, with its 10 fraction bits, and multiplies them on the tensor
    /// cores, several times faster. Without this, `f32` is multiplied in full.
    pub fn tf32(mut self) -> Self {
        self.request.rounds_to_tf32 = true;
        self
    }

    /// Lets Hopper's tensor cores multiply `f32` operands, each as two tf32, where that is faster. The error is about that
    /// of plain `f32`, and infinities and NaNs come out in the same places. Elements below 2⁻¹¹², and sums below 2⁻¹²⁴, lose bits.
    ///
    /// Such a launch needs a workspace of twice the size of A and B.
    pub fn fast_f32(mut self) -> Self {
        self.request.allows_fast_f32 = true;
        self
    }

    /// Computes only this triangle of a square D, with its diagonal, in about half the time. The rest of D is left
    /// as it is, and that of C is not read. A and B are dense floats of 16 bits or more, or complex.
    ///
    /// With `a.t()` as B this is the BLAS's `syrk`. With `a.h()` it is `herk`, and the sums on the diagonal are real.
    ///
    /// ```
    /// # use falchion_gemm_device::{Gemm, Triangle};
    /// # let device = falchion_runtime::Device::emulator();
    /// let a = device.upload(&[1.0, 2.0, 3.0, 4.0], (2, 2))?;
    /// let mut gram = device.zeros::<f64>((2, 2))?;
    /// Gemm::new(&a, a.t()).triangle(Triangle::Lower).run(&mut gram)?;
    /// assert_eq!(gram.download()?, [5.0, 0.0, 11.0, 25.0]);
    /// # Ok::<(), falchion_gemm_device::Error>(())
    /// ```
    pub fn triangle(mut self, triangle: Triangle) -> Self {
        self.request.triangle = Some(triangle);
        self
    }

    /// Lets the sums of 8-bit floats stay in the tensor core, which is faster and keeps only 14 bits
    /// of them. Without this, they are added to an `f32` at least every 128 of k.
    pub fn fast_accumulation(mut self) -> Self {
        self.request.allows_fast_accumulation = true;
        self
    }

    /// Makes the bits of each row of D depend only on that row of A, on B and on the epilogue's values
    /// for that row: not on m, on the batch, or on where the row stands. They may still differ between
    /// generations of GPU, classes of instruction and releases.
    ///
    /// Every sum then runs along k in one piece, which is slower where D has few tiles and k is long.
    /// A schedule or a kernel that would cut k is an error.
    pub fn batch_invariant(mut self) -> Self {
        self.request.is_batch_invariant = true;
        self
    }

    /// Chooses what is summed of `bin1` operands. It is [`BitOp::Xor`] unless this is called.
    pub fn bit_op(mut self, op: BitOp) -> Self {
        self.request.bit_op = Some(op);
        self
    }

    /// Plans with a kernel of this class, even if the device has a faster one.
    pub fn op_class(mut self, op_class: OpClass) -> Self {
        self.request.op_class = Some(op_class);
        self
    }

    /// Plans with the kernel of this name, one of [`kernels`](crate::kernels) or of the
    /// epilogue's own, whatever would have been chosen.
    pub fn kernel(mut self, name: &'a str) -> Self {
        self.request.kernel = Some(name);
        self
    }

    /// Cuts k into at most this many `parts` for each tile. They are whole steps of the main loop, all
    /// but the last as long as each other, and their sums fit 32 MiB; so there may be fewer. With 1,
    /// no tile is cut; 0 is an error. Integer sums that could leave `i32` get as many as they need.
    pub fn split_k(mut self, parts: u32) -> Self {
        self.request.sharing = Some(Sharing::SplitK(parts));
        self
    }

    /// Shares out the tiles in this way, whatever would have been chosen.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.request.sharing = Some(Sharing::Schedule(schedule));
        self
    }

    /// Plans with a [dynamic](crate::KernelInfo::is_dynamic) kernel, if one may be used, and gives that
    /// the nearest tiling to this that it has.
    pub fn tiling(mut self, tiling: Tiling) -> Self {
        self.request.tiling = Some(tiling);
        self
    }

    /// Plans with the kernel, tiling, schedule and orientation of a [`Choice`], which may have been
    /// made for other matrices.
    pub fn choice(mut self, choice: &Choice) -> Self {
        self.request.is_transposed = Some(choice.is_transposed());
        self.request.tiling = choice.tiling();
        self.kernel(choice.kernel().name()).schedule(choice.schedule())
    }
}
