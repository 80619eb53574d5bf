//! The flags of `falchion bench`.

use super::case::OperandOrders;
use crate::{
    catalogue, element,
    operation::{Activation, BitOp, Triangle, Weights},
};
use falchion::{ElementType, OpClass};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only the shapes of these classes [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) class: Vec<String>,
    /// The types of the operands; D is s32 for integers and b1, bf16 for fp8, or else the same
    #[arg(long = "type", value_name = "T", value_delimiter = ',', default_value = "bf16")]
    #[arg(value_parser = element::operand_parser())]
    pub(super) types: Vec<ElementType>,
    /// What b1 operands count [default: xor]
    #[arg(long, value_name = "OP", value_enum, value_delimiter = ',')]
    pub(super) bit_op: Vec<BitOp>,
    /// A is 2:4 sparse, and is compressed before the timing; the peer is cuSPARSELt
    #[arg(long)]
    pub(super) sparse: bool,
    /// B is quantised to this before the timing; only block-fp8 has a peer, and there is no training
    #[arg(long, value_name = "FORM", value_enum, value_delimiter = ',', conflicts_with = "sparse")]
    pub(super) weights: Vec<Weights>,
    /// Let fp8 sums stay in the tensor core, for the peer too
    #[arg(long)]
    pub(super) fast_accumulation: bool,
    /// Let the tensor cores multiply f32 by split products; the peer has only plain f32
    #[arg(long)]
    pub(super) fast_f32: bool,
    /// Write this triangle of A by its own conjugate transpose, in the shapes that are square; the peer is syrk or herk
    #[arg(long, value_enum, conflicts_with_all = ["models", "residual", "activation"])]
    pub(super) triangle: Option<Triangle>,
    /// Add a bias to each row, and apply this; the peer fuses relu and gelu-tanh
    #[arg(long, value_name = "NAME", value_enum)]
    pub(super) activation: Option<Activation>,
    /// Add a C that is like D
    #[arg(long, conflicts_with_all = ["models", "sparse"])]
    pub(super) residual: bool,
    /// Whether A and B are row-major or column-major; D is row-major
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rc")]
    pub(super) layout: Vec<OperandOrders>,
    /// A table with the columns class, m, n, k, batch and ragged [default: the built-in suite]
    #[arg(long, value_name = "FILE.csv")]
    pub(super) shapes: Option<PathBuf>,
    /// Time models' layers in decode, prefill and training, from a table with the columns model, layer, n, k, bias, activation and residual [default: six models]
    #[arg(long, value_name = "FILE.csv", conflicts_with_all = ["shapes", "layout", "activation", "sparse", "burst"])]
    pub(super) models: Option<Option<PathBuf>>,
    /// Draw the models' token counts from this [default: a new one]
    #[arg(long, value_name = "N", requires = "models")]
    pub(super) seed: Option<u64>,
    /// Multiply with these instructions [default: the fastest that the GPU has]
    #[arg(long, value_name = "CLASS", value_parser = catalogue::op_class_parser())]
    pub(super) op_class: Option<OpClass>,
    /// Time each of these kernels, from `falchion kernels`, on the cases that it can do
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(super) kernel: Vec<String>,
    /// Give each row of D the same bits, whatever other rows A has; the peer does not
    #[arg(long)]
    pub(super) batch_invariant: bool,
    /// Run a small kernel before each launch, as models and the class `everyday` always do
    #[arg(long)]
    pub(super) between: bool,
    /// Time Falchion alone
    #[arg(long)]
    pub(super) no_peer: bool,
    /// Time bursts of 20 launches, each after an idle second, which shows peak rates
    #[arg(long)]
    pub(super) burst: bool,
    /// Also time every kernel and schedule that the library weighs, to see how well it chose
    #[arg(long, conflicts_with = "burst")]
    pub(super) all_choices: bool,
    /// Also draw the ratio to the peer: shape by shape, or for models against the tokens
    #[arg(long, value_name = "FILE.svg", conflicts_with = "no_peer")]
    pub(super) chart: Option<PathBuf>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    pub(super) json: Option<PathBuf>,
    /// Print the cases and time nothing, which needs no GPU
    #[arg(long, conflicts_with_all = ["json", "chart"])]
    pub(super) list: bool,
}
