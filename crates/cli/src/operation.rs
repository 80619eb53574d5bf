//! What is multiplied and how: all of a request but its arrays and their factors.

use crate::element;
use anyhow::{Result, ensure};
use falchion::{Codes, ElementType, Gemm, KernelInfo, Scheme};
use itertools::Itertools;
use serde::Serialize;
use std::fmt;

/// The value of `--bit-op`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BitOp {
    /// Count the bits that differ: the Hamming distance
    #[default]
    Xor,
    /// Count the bits that are set in both
    And,
}

impl From<BitOp> for falchion::BitOp {
    fn from(op: BitOp) -> Self {
        match op {
            BitOp::Xor => Self::Xor,
            BitOp::And => Self::And,
        }
    }
}

/// The value of `--triangle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Triangle {
    /// The diagonal and what is below it
    Lower,
    /// The diagonal and what is above it
    Upper,
}

impl From<Triangle> for falchion::Triangle {
    fn from(triangle: Triangle) -> Self {
        match triangle {
            Triangle::Lower => Self::Lower,
            Triangle::Upper => Self::Upper,
        }
    }
}

/// The value of `--activation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Activation {
    /// Zero in place of what is negative
    Relu,
    /// 0.01 times what is negative
    LeakyRelu,
    /// GELU, by the error function
    Gelu,
    /// GELU, by its approximation with tanh
    GeluTanh,
    /// 1 / (1 + exp(-x))
    Sigmoid,
    /// x times its sigmoid
    Silu,
    /// The hyperbolic tangent
    Tanh,
}

impl From<Activation> for falchion::Activation {
    fn from(activation: Activation) -> Self {
        match activation {
            Activation::Relu => Self::Relu,
            Activation::LeakyRelu => Self::LeakyRelu(0.01),
            Activation::Gelu => Self::Gelu,
            Activation::GeluTanh => Self::GeluTanh,
            Activation::Sigmoid => Self::Sigmoid,
            Activation::Silu => Self::Silu,
            Activation::Tanh => Self::Tanh,
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

/// The value of `--weights`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Weights {
    /// 4-bit integers, with a scale and a zero point for each 128, as GPTQ and AWQ have
    Int4,
    /// 4-bit integers, with a scale for each 32, as GGUF's Q4_0 has
    Int4G32,
    /// 4-bit floats, with a scale for each 32
    Mxfp4,
    /// 8-bit integers, with a scale for each 128
    Int8,
    /// e4m3, with a scale for each 128
    Fp8,
    /// e4m3 in squares of 128, by e4m3 activations with a scale for each 128
    BlockFp8,
}

impl Weights {
    /// Unless they are for block-scaled activations.
    pub(crate) fn scheme(self) -> Option<Scheme> {
        Some(match self {
            Self::Int4 => Scheme::new(Codes::Int4).group(128).zero_points(),
            Self::Int4G32 => Scheme::new(Codes::Int4).group(32),
            Self::Mxfp4 => Scheme::new(Codes::E2m1).group(32),
            Self::Int8 => Scheme::new(Codes::Int8).group(128),
            Self::Fp8 => Scheme::new(Codes::E4m3).group(128),
            Self::BlockFp8 => return None,
        })
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub(crate) a: ElementType,
    pub(crate) b: ElementType,
    /// Whether A is 2:4 sparse.
    pub(crate) sparse: bool,
    /// Whether A or B is quantised. Its type is then what it is decoded to.
    pub(crate) is_quantised: bool,
    /// Whether both are block-scaled.
    pub(crate) is_block_scaled: bool,
    /// What a random B is quantised to.
    pub(crate) weights: Option<Weights>,
    /// For b1, and only for it.
    pub(crate) bit_op: Option<BitOp>,
    /// Only for fp8.
    pub(crate) fast_accumulation: bool,
    /// Only for f32.
    pub(crate) fast_f32: bool,
    pub(crate) triangle: Option<Triangle>,
    pub(crate) activation: Option<Activation>,
}

/// The flags that say how to multiply, some of which concern only certain types.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) sparse: bool,
    pub(crate) weights: Option<Weights>,
    pub(crate) bit_op: Option<BitOp>,
    pub(crate) fast_accumulation: bool,
    pub(crate) fast_f32: bool,
    pub(crate) triangle: Option<Triangle>,
    pub(crate) activation: Option<Activation>,
}

impl Options {
    /// Refuses a flag that would mean nothing to any of `types`.
    pub(crate) fn check(self, types: &[ElementType]) -> Result<()> {
        let found = types.iter().unique().join(" or ");
        ensure!(
            self.bit_op.is_none() || types.contains(&ElementType::B1),
            "--bit-op is for b1 operands, not {found}"
        );
        ensure!(
            !self.fast_accumulation || types.iter().copied().any(element::is_fp8),
            "--fast-accumulation is for e4m3 and e5m2 operands, not {found}"
        );
        ensure!(
            !self.fast_f32 || types.contains(&ElementType::F32),
            "--fast-f32 is for f32 operands, not {found}"
        );
        ensure!(
            self.activation.is_none() || !types.iter().any(|it| it.is_complex()),
            "an activation is for real numbers, and the operands are complex"
        );
        let is_dense_float =
            |it: &ElementType| it.bits() >= 16 && !self.sparse && self.weights.is_none();
        ensure!(
            self.triangle.is_none() || types.iter().all(is_dense_float),
            "--triangle is for dense floats of 16 bits or more, and for complex numbers"
        );
        if let Some(weights) = self.weights {
            let (needed, fits): (_, &[_]) = match weights.scheme() {
                Some(_) => ("f16 and bf16", &[ElementType::F16, ElementType::Bf16]),
                None => ("e4m3", &[ElementType::E4m3]),
            };
            let are_fit = types.iter().all(|it| fits.contains(it));
            ensure!(are_fit, "--weights {weights} is for {needed} activations, not {found}");
        }
        Ok(())
    }

    /// Multiplies these types with those of the options that concern them.
    pub(crate) fn operation(self, [a, b]: [ElementType; 2]) -> Operation {
        Operation {
            a,
            b,
            sparse: self.sparse,
            is_quantised: self.weights.and_then(Weights::scheme).is_some(),
            is_block_scaled: self.weights == Some(Weights::BlockFp8),
            weights: self.weights,
            bit_op: (a == ElementType::B1).then(|| self.bit_op.unwrap_or_default()),
            fast_accumulation: self.fast_accumulation && element::is_fp8(a),
            fast_f32: self.fast_f32 && a == ElementType::F32,
            triangle: self.triangle,
            activation: self.activation,
        }
    }
}

impl Operation {
    /// What a random B is quantised by, for the kernel to decode.
    pub(crate) fn scheme(self) -> Option<Scheme> {
        self.weights?.scheme()
    }

    /// The real operations in each of its multiply-adds.
    pub(crate) fn operations_per_product(self) -> u32 {
        if self.a.is_complex() { 8 } else { 2 }
    }

    /// Whether `kernel` can do it.
    pub(crate) fn suits(self, kernel: &KernelInfo) -> bool {
        [self.a, self.b].iter().all(|operand| kernel.operand_types().contains(operand))
            && kernel.is_sparse() == self.sparse
            && kernel.is_quantised() == self.is_quantised
            && kernel.is_block_scaled() == self.is_block_scaled
            && self.bit_op.is_none_or(|op| kernel.bit_ops().contains(&op.into()))
            && (self.fast_accumulation || !kernel.has_fast_accumulation())
            && (self.fast_f32 || !kernel.is_fast_f32())
            && if self.triangle.is_some() {
                kernel.writes_triangle()
            } else {
                !kernel.needs_triangle()
            }
    }

    /// Refuses a type that D cannot have.
    pub(crate) fn check_output(self, output: ElementType) -> Result<()> {
        ensure!(
            output.is_complex() || !self.a.is_complex(),
            "the result is complex, and D is {output}, which is real; make it {}",
            self.a
        );
        ensure!(
            !output.is_complex() || output == self.a,
            "D is {output} only when the operands are, and they are {self}"
        );
        ensure!(
            (self.a == ElementType::F64) == (output == ElementType::F64),
            "D is f64 when the operands are, and only then; here it is {output}, and they are {self}"
        );
        ensure!(
            self.a.is_integer() || !output.is_integer(),
            "D can be {output} only when the operands are integers or bits, and they are {self}"
        );
        Ok(())
    }

    /// The kernels that can do it.
    pub(crate) fn kernels(self) -> impl Iterator<Item = &'static KernelInfo> {
        falchion::kernels().filter(move |kernel| self.suits(kernel))
    }

    /// Tells `gemm` what its operands do not.
    pub(crate) fn apply(self, gemm: Gemm<'_>) -> Gemm<'_> {
        let gemm = if self.a == ElementType::Tf32 { gemm.tf32() } else { gemm };
        let gemm = if self.fast_accumulation { gemm.fast_accumulation() } else { gemm };
        let gemm = if self.fast_f32 { gemm.fast_f32() } else { gemm };
        let gemm = self.triangle.map_or(gemm, |it| gemm.triangle(it.into()));
        let gemm = self.activation.map_or(gemm, |it| gemm.activation(it.into()));
        self.bit_op.map_or(gemm, |op| gemm.bit_op(op.into()))
    }
}

/// As in "2:4 e4m3 fast", "s8 by u8", "b1 xor" or "bf16 + gelu".
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = [self.a, self.b].iter().dedup().join(" by ");
        let types = match self.weights {
            _ if self.is_block_scaled => format!("{types} in blocks"),
            Some(weights) => format!("{types} by {weights}"),
            None if self.is_quantised => format!("{types} by quantised"),
            None => types,
        };
        let product = words(
            self.sparse,
            &types,
            self.bit_op.map(Into::into),
            self.fast_accumulation || self.fast_f32,
        );
        let product = self
            .triangle
            .iter()
            .fold(product, |text, &it| format!("{text} {}", falchion::Triangle::from(it)));
        f.pad(&self.activation.iter().fold(product, |text, it| format!("{text} + {it}")))
    }
}

/// What `kernel` can do, in the words of an [`Operation`], with commas between alternatives.
pub(crate) fn abilities(kernel: &KernelInfo) -> String {
    let (types, bit_ops) = (kernel.operand_types().iter().join(","), kernel.bit_ops());
    let types = match (kernel.is_quantised(), kernel.is_block_scaled()) {
        (true, _) => types + " by quantised",
        (_, true) => types + " in blocks",
        _ => types,
    };
    words(
        kernel.is_sparse(),
        &types,
        bit_ops.iter().copied(),
        kernel.has_fast_accumulation() || kernel.is_fast_f32(),
    )
}

fn words(
    sparse: bool,
    types: &str,
    bit_ops: impl IntoIterator<Item = falchion::BitOp>,
    fast: bool,
) -> String {
    let bit_ops = bit_ops.into_iter().join(",");
    let words = [(sparse, "2:4"), (true, types), (!bit_ops.is_empty(), &bit_ops), (fast, "fast")];
    words.into_iter().filter_map(|(applies, word)| applies.then_some(word)).join(" ")
}
