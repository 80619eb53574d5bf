//! The flags of `falchion gemm`.

use crate::{
    backend, catalogue, element,
    operation::{Activation, BitOp, Triangle},
};
use falchion::{Complex, ElementType, OpClass};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The m x k operand: x.npy, or PATH:NAME in a .npz, safetensors or GGUF file, an index of shards or a folder. It may be quantised
    pub(super) a: PathBuf,
    /// The k x n operand
    pub(super) b: PathBuf,
    /// The .npy or .safetensors file for the m x n result
    #[arg(short, long, value_name = "D")]
    pub(super) output: PathBuf,
    /// An array to add, which broadcasts to D
    #[arg(long, value_name = "FILE")]
    pub(super) c: Option<PathBuf>,
    /// A vector to add to each row: one value for each of the n columns
    #[arg(long, value_name = "FILE")]
    pub(super) bias: Option<PathBuf>,
    /// Take this off an A of s8 or u8, exactly: one value, or one for each of the m rows
    #[arg(long, value_name = "FILE")]
    pub(super) a_zero_point: Option<PathBuf>,
    /// The same for B: one value, or one for each of the n columns
    #[arg(long, value_name = "FILE")]
    pub(super) b_zero_point: Option<PathBuf>,
    /// Apply this to each element, after C and the bias are added
    #[arg(long, value_name = "NAME", value_enum)]
    pub(super) activation: Option<Activation>,
    /// The factor of A·B, which may be complex, as in 1-2i
    #[arg(long, value_name = "X", default_value = "1")]
    #[arg(allow_hyphen_values = true, value_parser = complex_factor)]
    pub(super) alpha: Complex<f64>,
    /// The factor of C [default: 1]
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = complex_factor)]
    pub(super) beta: Option<Complex<f64>>,
    /// The file holds A as k x m
    #[arg(long)]
    pub(super) transpose_a: bool,
    /// The file holds B as n x k, as a linear layer's weights are stored
    #[arg(long)]
    pub(super) transpose_b: bool,
    /// Multiply by the complex conjugate of A; with --transpose-a that is its conjugate transpose
    #[arg(long)]
    pub(super) conjugate_a: bool,
    /// The same for B
    #[arg(long)]
    pub(super) conjugate_b: bool,
    /// Compute only this triangle of a square D; the rest of the file is zeros
    #[arg(long, value_enum)]
    pub(super) triangle: Option<Triangle>,
    /// Convert A and B to this type; tf32 keeps them as f32, and rounds as it multiplies [default: the narrowest that holds both]
    #[arg(long = "type", value_name = "T", value_parser = element::operand_parser())]
    pub(super) operand_type: Option<ElementType>,
    /// The type of D [default: the operand type; bf16 for fp8; s32 or s64 where it is exact; or else f32]
    #[arg(long, value_name = "T", value_parser = element::output_parser())]
    pub(super) out_type: Option<ElementType>,
    /// Multiply bools or b1 as bits, and count these [default with --type b1: xor]
    #[arg(long, value_name = "OP", value_enum)]
    pub(super) bit_op: Option<BitOp>,
    /// A is 2:4 sparse: each group of four along its rows has at most two non-zeros
    #[arg(long)]
    pub(super) sparse: bool,
    /// Make A 2:4 sparse, by keeping the two largest magnitudes of each group; implies --sparse
    #[arg(long)]
    pub(super) prune: bool,
    /// Let fp8 sums stay in the tensor core, which keeps about 14 bits of them
    #[arg(long)]
    pub(super) fast_accumulation: bool,
    /// Let Hopper's tensor cores multiply f32 by split products, with about the error of plain f32
    #[arg(long)]
    pub(super) fast_f32: bool,
    /// Give each row of D the same bits, whatever other rows A has
    #[arg(long)]
    pub(super) batch_invariant: bool,
    /// Where to compute
    #[arg(long, value_enum, default_value_t = backend::Choice::Auto)]
    pub(super) backend: backend::Choice,
    /// Multiply with these instructions [default: the fastest that the GPU has]
    #[arg(long, value_name = "CLASS", value_parser = catalogue::op_class_parser())]
    pub(super) op_class: Option<OpClass>,
    /// Use this kernel, one of `falchion kernels`
    #[arg(long, value_name = "NAME")]
    pub(super) kernel: Option<String>,
    /// Cut k into at most this many parts for each tile; 1 leaves it whole [default: the library chooses]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) split_k: Option<u32>,
    /// Also print the library's best choices, each with its estimate
    #[arg(long)]
    pub(super) explain: bool,
}

pub(crate) fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("expected a finite number")
}

/// Python prints one within brackets.
fn complex_factor(text: &str) -> Result<Complex<f64>, &'static str> {
    let value = text.trim_matches(['(', ')']).parse().ok();
    value.filter(|it: &Complex<f64>| it.is_finite()).ok_or("expected a finite number")
}
