//! Why a GEMM was refused.

use falchion_arch::{Capability, Target};
use falchion_array::Shape;
use falchion_gemm_kernel::{OpClass, quantised::Codes, ragged::Ragged};
use falchion_numeric::ElementType;
use falchion_runtime::DeviceError;
use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// One of the arguments of a GEMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Operand {
    A,
    B,
    Gate,
    C,
    D,
    Alpha,
    Beta,
    RowScales,
    ColumnScales,
    Bias,
    AZeroPoints,
    BZeroPoints,
    Ends,
    /// Of a custom epilogue, counting from 0.
    Input(usize),
    /// The same, where the first is D.
    Output(usize),
}

impl Operand {
    pub(crate) fn output(index: usize) -> Self {
        if index == 0 { Self::D } else { Self::Output(index) }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alpha => f.write_str("alpha"),
            Self::Beta => f.write_str("beta"),
            Self::RowScales => f.write_str("`row_scales`"),
            Self::ColumnScales => f.write_str("`column_scales`"),
            Self::AZeroPoints => f.write_str("`a_zero_points`"),
            Self::BZeroPoints => f.write_str("`b_zero_points`"),
            Self::Ends => f.write_str("`ends`"),
            Self::Gate => f.write_str("the gate"),
            Self::Bias => f.write_str("the bias"),
            Self::Input(index) => write!(f, "input {index}"),
            Self::Output(index) => write!(f, "output {index}"),
            matrix => fmt::Debug::fmt(matrix, f),
        }
    }
}

/// Why a GEMM or attention was refused, or failed. Its [`kind`](Self::kind) says what can be done about that.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("A is {a} and B is {b}: A needs as many columns as B has rows")]
    #[non_exhaustive]
    InnerExtents { a: Shape, b: Shape },
    #[error("{operand} is {found}, and the result is {needed}")]
    #[non_exhaustive]
    WrongShape { operand: Operand, found: Shape, needed: Shape },
    #[error("{operand} is a batch of {found}, and D of {needed}: it needs as many, or just one")]
    #[non_exhaustive]
    WrongBatch { operand: Operand, found: usize, needed: usize },
    #[error("{operand} is {found}, and with these operands it needs to be {}", list(needed))]
    #[non_exhaustive]
    WrongType { operand: Operand, found: ElementType, needed: &'static [ElementType] },
    #[error("{operand} is on another device than D")]
    #[non_exhaustive]
    WrongDevice { operand: Operand },
    #[error("{operand} is {found}, and no extent may be above {limit}")]
    #[non_exhaustive]
    ExtentTooLarge { operand: Operand, found: Shape, limit: usize },
    #[error("D is {found}, which is more tiles than the {limit} of one launch: split the batch")]
    #[non_exhaustive]
    TooManyTiles { found: Shape, limit: u64 },
    #[error(
        "the kernel cannot read {operand} at its address and strides, and a dense copy of it would \
         be above {limit} bytes: split it, or make it dense and aligned to 16 bytes"
    )]
    #[non_exhaustive]
    TooLargeToCopy { operand: Operand, limit: usize },
    #[error("k is to be split into 0 parts: give at least 1, which leaves it whole")]
    NoSplits,
    #[error(
        "{cause} cuts k into pieces, so the result would not be batch-invariant: drop one of the two options"
    )]
    #[non_exhaustive]
    NotBatchInvariant { cause: String },
    #[error(
        "sums for a D of s64, or over so long a k, are added up from pieces, and kernel `{kernel}` cuts no tile: name another, or none"
    )]
    #[non_exhaustive]
    NeedsWideSums { kernel: &'static str },
    #[error("the gate is {found}, and B is {b}: they need the same type, shape and strides")]
    #[non_exhaustive]
    GateUnlikeB { found: String, b: String },
    #[error("`Gemm::{option}` cannot go with a gate")]
    #[non_exhaustive]
    NotWithGate { option: &'static str },
    #[error("a sparse operand cannot go with a gate")]
    SparseWithGate,
    #[error(
        "`ends` is {found}, and needs to be one row or one column, with an end for each of one or more groups"
    )]
    #[non_exhaustive]
    WrongEnds { found: Shape },
    #[error(
        "{operand} is {found}, and with {axis} in {groups} groups it needs to be a batch of {needed}"
    )]
    #[non_exhaustive]
    WrongGroups { operand: Operand, found: Shape, axis: Ragged, groups: usize, needed: usize },
    #[error(
        "no kernel multiplies {product}: groups need f16 or bf16, or for ragged rows a quantised B or block-scaled operands"
    )]
    #[non_exhaustive]
    NoGroupedKernel { product: String },
    #[error(
        "no kernel multiplies {product}: those need dense f16, bf16, f32 or f64, and no gate or groups"
    )]
    #[non_exhaustive]
    NoListKernel { product: String },
    #[error("D is {found}, and only a square one has a triangle")]
    #[non_exhaustive]
    TriangleNotSquare { found: Shape },
    #[error(
        "no kernel multiplies {product}: a triangle needs dense floats of 16 bits or more, and no gate, groups or list"
    )]
    #[non_exhaustive]
    NoTriangleKernel { product: String },
    #[error("the result is complex, and D is {found}, which is real: make it {needed}")]
    #[non_exhaustive]
    ComplexIntoReal { found: ElementType, needed: ElementType },
    #[error("{what} is for real numbers, and A and B are complex")]
    #[non_exhaustive]
    NotForComplex { what: &'static str },
    #[error("{operand} is complex, and A and B are {found}, which is real")]
    #[non_exhaustive]
    ComplexFactor { operand: Operand, found: ElementType },
    #[error("`Gemm::tf32` and `Gemm::fast_f32` are two ways to multiply f32: choose one")]
    Tf32WithFastF32,
    #[error("in problem {index} of the list: {cause}")]
    #[non_exhaustive]
    InList { index: usize, cause: Box<Error> },
    #[error("an epilogue that reduces cannot go with ragged rows: store what it would reduce")]
    ReductionOfRaggedRows,
    #[error("`{name}` is {found}, and needs to be {needed}")]
    #[non_exhaustive]
    WrongShapeOf { name: &'static str, found: Shape, needed: String },
    #[error("`{name}` is {found}, and needs to be {needed}")]
    #[non_exhaustive]
    WrongTypeOf { name: &'static str, found: String, needed: String },
    #[error("`{name}` is {found}, and needs to be {needed}")]
    #[non_exhaustive]
    WrongValueOf { name: &'static str, found: String, needed: String },
    #[error("`{name}` is {found}, and needs to be {needed}")]
    #[non_exhaustive]
    TooLargeOf { name: &'static str, found: String, needed: &'static str },
    #[error("`q` is {found} wide, and needs to be 8 to {most} wide, in steps of 8")]
    #[non_exhaustive]
    UnsupportedWidth { found: usize, most: usize },
    #[error("`{first}` cannot go with `{second}`")]
    #[non_exhaustive]
    Exclusive { first: &'static str, second: &'static str },
    #[error("beta is given, and there is no C for it to scale")]
    MissingC,
    #[error("C is given, and D is to be accumulated into: only one of them can be added")]
    TwoAddends,
    #[error("{operand} is {value:e}, which is outside the range of {needed}")]
    #[non_exhaustive]
    ScalarOutOfRange { operand: Operand, value: f64, needed: ElementType },
    #[error("{operand} is {value}, which does not fit i32: give it as an i64, by `{operand}_from`")]
    #[non_exhaustive]
    FactorTooWide { operand: Operand, value: f64 },
    #[error(
        "A is {a} and B is {b}: they need the same type, or to be both integers or both 8-bit floats"
    )]
    #[non_exhaustive]
    MixedTypes { a: ElementType, b: ElementType },
    #[error("A and B are {found}: to multiply as tf32 they need to be f32, with `Gemm::tf32` set")]
    #[non_exhaustive]
    Tf32NeedsF32 { found: ElementType },
    #[error("`Gemm::{option}` is for operands of {needed}, and A is {found}")]
    #[non_exhaustive]
    NotForType { option: &'static str, found: ElementType, needed: &'static str },
    #[error("{operand} is not packed along k: pack the rows of A, and give B as a transpose")]
    #[non_exhaustive]
    NotPackedAlongK { operand: Operand },
    #[error("{operand} is not sparse along k: a sparse matrix is A, or its transpose is B")]
    #[non_exhaustive]
    NotSparseAlongK { operand: Operand },
    #[error("the matrix is {found}, and a sparse one needs to be {}", list(needed))]
    #[non_exhaustive]
    NoSparseForm { found: ElementType, needed: &'static [ElementType] },
    #[error("A and B are both sparse, and only one of them can be: expand the other")]
    BothSparse,
    #[error("one operand is sparse and the other has 4 bits: it needs to be s8 or u8")]
    SparseByPacked,
    #[error("{operand} is not quantised along k: a quantised matrix is A, or its transpose is B")]
    #[non_exhaustive]
    NotQuantisedAlongK { operand: Operand },
    #[error(
        "one operand is quantised, so the other needs to be dense f16 or bf16, and it is {found}"
    )]
    #[non_exhaustive]
    WrongActivations { found: String },
    #[error("a quantised matrix is made from, and expands to, {}: not {found}", list(needed))]
    #[non_exhaustive]
    NoQuantisedForm { found: ElementType, needed: &'static [ElementType] },
    #[error("a group has {found} columns, and needs at least 16, or the whole row")]
    #[non_exhaustive]
    GroupTooSmall { found: usize },
    #[error("only integers have zero points, and the codes are {codes}")]
    #[non_exhaustive]
    ZeroPointsOfFloats { codes: Codes },
    #[error(
        "a quantised matrix has at most 2^27 columns and 2^31 - 1024 rows in all: this is {found}"
    )]
    #[non_exhaustive]
    TooLargeToQuantise { found: Shape },
    #[error("the weight's {what} {reason}")]
    #[non_exhaustive]
    BadStoredWeight { what: &'static str, reason: &'static str },
    #[error(
        "the quantised matrix has {needed} words in a row that starts on 16 bytes, and these are {found}"
    )]
    #[non_exhaustive]
    WrongWords { found: Shape, needed: usize },
    #[error("{operand} needs to be block-scaled, since another matrix of the product is")]
    #[non_exhaustive]
    NotBlockScaled { operand: Operand },
    #[error("the scales of {operand} are {found}, and need to be {}", list(needed))]
    #[non_exhaustive]
    WrongBlockScales { operand: Operand, found: Shape, needed: Vec<Shape> },
    #[error(
        "a block-scaled D cannot go with a gate: compute the gate's activation first, and give it to `alpha_from`"
    )]
    BlockScaledDWithGate,
    #[error("zero points need dense operands of s8 or u8, and one is {found}")]
    #[non_exhaustive]
    ZeroPointsNeedBytes { found: String },
    #[error("{operand} is {found}, and needs the type of its operand, which is {needed}")]
    #[non_exhaustive]
    WrongZeroPointType { operand: Operand, found: ElementType, needed: ElementType },
    #[error("{operand} is {found}, and needs to be {needed} or 1x1")]
    #[non_exhaustive]
    WrongScales { operand: Operand, found: Shape, needed: Shape },
    #[error(
        "the bias is {found}, and needs to be 1x{columns} for each column or {rows}x1 for each row"
    )]
    #[non_exhaustive]
    WrongBias { found: Shape, rows: usize, columns: usize },
    #[error("no value lies from {least} to {most}: `clamp` takes the least, and then the most")]
    #[non_exhaustive]
    EmptyClamp { least: f64, most: f64 },
    #[error("the slope of the leaky ReLU is {slope:e}, and needs to be within the range of f32")]
    #[non_exhaustive]
    WrongSlope { slope: f64 },
    #[error("`Gemm::{option}` needs the stock epilogue: do that in your own, which replaces it")]
    #[non_exhaustive]
    StockOnly { option: &'static str },
    #[error(
        "B has {found} columns, and needs a multiple of {sums}: the epilogue takes that many sums"
    )]
    #[non_exhaustive]
    UnevenColumns { found: usize, sums: usize },
    #[error(
        "B has {found} columns, and needs a multiple of {group}: twice the distance to a neighbour"
    )]
    #[non_exhaustive]
    UnevenNeighbours { found: usize, group: usize },
    #[error(
        "{operand} takes the reduction and is {found}: it needs to be {needed} for a result from each \
         row, or 1x1 for a result from each matrix"
    )]
    #[non_exhaustive]
    WrongReduction { operand: Operand, found: Shape, needed: Shape },
    #[error("{operand} is {found}, and needs to be {needed}, the type of the reduction's results")]
    #[non_exhaustive]
    WrongResultType { operand: Operand, found: ElementType, needed: ElementType },
    #[error("D is {found}, so there is nothing to reduce")]
    #[non_exhaustive]
    NothingToReduce { found: Shape },
    #[error("D is {found}, and a reduction takes about 2^35 elements at most: split it")]
    #[non_exhaustive]
    TooLargeToReduce { found: Shape },
    #[error("the operands are {product}, and the epilogue's kernels are for {}", list(available))]
    #[non_exhaustive]
    NotAmongKernels { product: String, available: Vec<String> },
    #[error("the product is {found}, and was planned as {planned}: make a new plan")]
    #[non_exhaustive]
    AnotherProduct { found: String, planned: String },
    #[error(
        "the matrix is not 2:4 sparse: row {row}{} has more than two values that are not zero in \
         the four from column {column} on",
        if *batch > 0 { format!(" of matrix {batch}") } else { String::new() }
    )]
    #[non_exhaustive]
    NotSparse { batch: usize, row: usize, column: usize },
    #[error(
        "a sparse matrix has at most 2^27 columns and 2^31 - 1024 rows, in 1 TiB: this is {found}"
    )]
    #[non_exhaustive]
    TooLargeToCompress { found: Shape },
    #[error("{operand} has too many rows to keep their sums in {limit} bytes: split the batch")]
    #[non_exhaustive]
    TooLargeToCount { operand: Operand, limit: usize },
    #[error(
        "no kernel multiplies {element}; there are kernels for {}{}",
        list(available),
        if *element == ElementType::U32 { ". To multiply what words hold, call `packed`" } else { "" }
    )]
    #[non_exhaustive]
    UnsupportedType { element: ElementType, available: Vec<ElementType> },
    #[error("no {op_class} kernel multiplies {product}; use {}", list(available))]
    #[non_exhaustive]
    UnsupportedOpClass { op_class: OpClass, product: String, available: Vec<OpClass> },
    #[error(
        "no {product} kernel runs on compute capability {found}; they are built for {}",
        list(needed)
    )]
    #[non_exhaustive]
    UnsupportedArchitecture { product: String, found: Capability, needed: Vec<Target> },
    #[error("no kernel for {product} is named {name:?}; there is {}", list(available))]
    #[non_exhaustive]
    UnknownKernel { name: String, product: String, available: Vec<&'static str> },
    #[error("{operand} is {found}, and was planned as {planned}: make a new plan")]
    #[non_exhaustive]
    NotAsPlanned { operand: Operand, found: String, planned: String },
    #[error("the workspace has {found} bytes, and the plan needs {needed}")]
    #[non_exhaustive]
    WorkspaceTooSmall { found: usize, needed: usize },
    #[error(transparent)]
    Device(#[from] DeviceError),
}

impl Error {
    pub(crate) fn not_as_planned(
        operand: Operand,
        found: impl ToString,
        planned: impl ToString,
    ) -> Self {
        Self::NotAsPlanned { operand, found: found.to_string(), planned: planned.to_string() }
    }
}

fn list(items: &[impl fmt::Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
