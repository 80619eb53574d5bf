//! `falchion gemm`: multiplies arrays from files.

mod operands;
mod shapes;
mod types;

use crate::{
    backend,
    catalogue::{self, Preference},
    element::{self, with_output},
    failure::{Failure, OrFailure, remark, say},
    files::{Input, Output},
    limits,
    operation::{Activation, BitOp, Operation, Options},
    uploaded::Uploaded,
};
use anyhow::Result;
use falchion::{Device, Element, ElementType, Gemm, OpClass};
use operands::{Side, Source};
use shapes::{Factor, Shapes};
use std::path::PathBuf;

/// How many choices `--explain` prints.
const EXPLAINED: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The m x k operand: x.npy or model.safetensors:tensor.name
    a: PathBuf,
    /// The k x n operand
    b: PathBuf,
    /// The .npy or .safetensors file for the m x n result
    #[arg(short, long, value_name = "D")]
    output: PathBuf,
    /// An m x n array to add
    #[arg(long, value_name = "FILE")]
    c: Option<PathBuf>,
    /// A vector to add to each row: one value for each of the n columns
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// Apply this to each element, after C and the bias are added
    #[arg(long, value_name = "NAME", value_enum)]
    activation: Option<Activation>,
    /// The factor of A·B
    #[arg(long, value_name = "X", default_value_t = 1.0)]
    #[arg(allow_hyphen_values = true, value_parser = factor)]
    alpha: f64,
    /// The factor of C [default: 1]
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = factor)]
    beta: Option<f64>,
    /// The file holds A as k x m
    #[arg(long)]
    transpose_a: bool,
    /// The file holds B as n x k, as a linear layer's weights are stored
    #[arg(long)]
    transpose_b: bool,
    /// Convert A and B to this type; tf32 keeps them as f32, and rounds as it multiplies [default: the files' types]
    #[arg(long = "type", value_name = "T", value_parser = element::operand_parser())]
    operand_type: Option<ElementType>,
    /// The type of D [default: s32 for integers and b1, bf16 for fp8, or else the operand type; f32 if D's format lacks that]
    #[arg(long, value_name = "T", value_parser = element::output_parser())]
    out_type: Option<ElementType>,
    /// What b1 operands count [default: xor]
    #[arg(long, value_name = "OP", value_enum)]
    bit_op: Option<BitOp>,
    /// A is 2:4 sparse: each group of four along its rows has at most two non-zeros
    #[arg(long)]
    sparse: bool,
    /// Make A 2:4 sparse, by keeping the two largest magnitudes of each group; implies --sparse
    #[arg(long)]
    prune: bool,
    /// Let fp8 sums stay in the tensor core, which keeps about 14 bits of them
    #[arg(long)]
    fast_accumulation: bool,
    /// Where to compute
    #[arg(long, value_enum, default_value_t = backend::Choice::Auto)]
    backend: backend::Choice,
    /// Multiply with these instructions [default: the fastest that the GPU has]
    #[arg(long, value_name = "CLASS", value_parser = catalogue::op_class_parser())]
    op_class: Option<OpClass>,
    /// Use this kernel, one of `falchion kernels`
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Cut k into at most this many parts for each tile; 1 leaves it whole [default: the library chooses]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    split_k: Option<u32>,
    /// Also print the library's best choices, each with its estimate
    #[arg(long)]
    explain: bool,
}

pub(crate) fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("expected a finite number")
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    Job::check(arguments).or_refuse()?.run()
}

/// A request that has passed every check that headers allow.
struct Job<'a> {
    arguments: &'a Arguments,
    a: Input,
    b: Input,
    c: Option<Input>,
    bias: Option<Input>,
    d: Output,
    shapes: Shapes,
    operation: Operation,
    output: ElementType,
    preference: Preference,
    device: Device,
    why_no_gpu: Option<anyhow::Error>,
}

impl<'a> Job<'a> {
    fn check(arguments: &'a Arguments) -> Result<Self> {
        let Arguments { transpose_a, transpose_b, beta, bit_op, fast_accumulation, .. } =
            *arguments;
        anyhow::ensure!(
            arguments.c.is_some() || beta.is_none_or(|beta| beta == 0.0),
            "--beta scales C, so it needs --c FILE"
        );
        let a = Input::open("A", &arguments.a)?;
        let b = Input::open("B", &arguments.b)?;
        let c = arguments.c.as_ref().map(|c| Input::open("C", c)).transpose()?;
        let bias = arguments.bias.as_ref().map(|it| Input::open("the bias", it)).transpose()?;
        let d = Output::new(&arguments.output)?;

        let shapes = Shapes::of(
            Factor { extents: a.extents(), transpose: transpose_a },
            Factor { extents: b.extents(), transpose: transpose_b },
            c.as_ref().map(Input::extents),
        )?;
        bias.iter().try_for_each(|bias| shapes.check_bias(bias.extents()))?;
        let sparse = arguments.sparse || arguments.prune;
        let options =
            Options { sparse, bit_op, fast_accumulation, activation: arguments.activation };
        let operation = types::operation(arguments.operand_type, options, [&a, &b])?;
        let output = types::output(arguments.out_type, operation, &d)?;
        let kernel = arguments.kernel.as_deref().map(catalogue::find).transpose()?;
        let preference = Preference { op_class: arguments.op_class, kernel };
        let class = preference.check(operation)?;

        let (device, why_no_gpu) = arguments.backend.open()?;
        let operands = [(shapes.a.shape, operation.a.bits()), (shapes.b.shape, operation.b.bits())];
        let outputs = shapes.c.into_iter().chain([shapes.d]).map(|d| (d, output.bits()));
        limits::check_duration(device.info(), operation.a, class, shapes.d, shapes.k())?;
        limits::check_memory(device.info(), operands.into_iter().chain(outputs))?;
        Ok(Self {
            arguments,
            a,
            b,
            c,
            bias,
            d,
            shapes,
            operation,
            output,
            preference,
            device,
            why_no_gpu,
        })
    }

    fn run(&self) -> Result<(), Failure> {
        let Self { arguments, operation, .. } = *self;
        let [a, b] = self.upload_operands()?;
        let gemm = Gemm::new(a.multiplicand().or_fail()?, b.multiplicand().or_fail()?);
        let gemm = self.preference.apply(operation.apply(gemm)).alpha(arguments.alpha);
        let gemm = arguments.split_k.map_or(gemm, |parts| gemm.split_k(parts));
        let Some(bias) = &self.bias else { return self.add_c(gemm) };
        with_output!(types::bias(bias, operation, self.output), |S| {
            let values = bias.read::<S>().or_refuse()?;
            let bias = self.device.upload(&values, (1, values.len())).or_fail()?;
            self.add_c(gemm.bias(&bias))
        })
    }

    fn add_c(&self, gemm: Gemm<'_>) -> Result<(), Failure> {
        let finish = |gemm: Gemm<'_>| with_output!(self.output, |D| self.finish::<D>(&gemm));
        let Some((c, shape)) = self.c.as_ref().zip(self.shapes.c) else { return finish(gemm) };
        with_output!(types::addend(c, self.operation, self.output), |C| {
            let c = self.device.upload(&c.read::<C>().or_refuse()?, shape).or_fail()?;
            finish(gemm.c(&c).beta(self.arguments.beta.unwrap_or(1.0)))
        })
    }

    fn upload_operands(&self) -> Result<[Box<dyn Uploaded>; 2], Failure> {
        let Self { shapes, operation, device, .. } = self;
        let a = Source { input: &self.a, stored: shapes.a, side: Side::A, element: operation.a };
        let b = Source { input: &self.b, stored: shapes.b, side: Side::B, element: operation.b };
        let a = if operation.sparse {
            a.upload_sparse(device, self.arguments.prune)
        } else {
            a.upload(device)
        };
        Ok([a?, b.upload(device)?])
    }

    /// Computes D, writes it and reports.
    fn finish<D: Element>(&self, gemm: &Gemm<'_>) -> Result<(), Failure> {
        let Self { arguments, shapes, device, .. } = self;
        let mut d = device.zeros::<D>(shapes.d).or_fail()?;
        let plan = gemm.plan(&d)?;
        if let Some(reason) = &self.why_no_gpu {
            remark!("note: emulating a GPU on the CPU: {reason:#}");
        }
        let stream = device.default_stream();
        let mut workspace = plan.workspace(&stream).or_fail()?;
        plan.launch(gemm, &mut d, &mut workspace).or_fail()?;
        stream.synchronize().or_fail()?;
        self.d.write(&shapes.result, &d.download().or_fail()?).or_fail()?;

        let info = device.info();
        say!("backend  {} ({})", info.backend, info.name)?;
        say!("operands {}", self.operation)?;
        say!("kernel   {}", plan.kernel().map_or("none: D is empty", |kernel| kernel.name()))?;
        if let Some(choice) = plan.choice() {
            say!("schedule {}", catalogue::describe_choice(choice))?;
        }
        if arguments.explain {
            gemm.choices(&d)?
                .iter()
                .take(EXPLAINED)
                .try_for_each(|choice| say!("weighed  {choice}"))?;
        }
        let extents = shapes::describe(&shapes.result);
        say!("wrote    {}: {extents}, {}", arguments.output.display(), D::TYPE)
    }
}
