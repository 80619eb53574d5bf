//! `falchion gemm`: multiplies arrays from files.

mod shapes;
mod types;

use crate::{
    backend, catalogue,
    element::{self, FromNumber, with_element},
    failure::{Failure, OrFailure, say},
    files::{Input, Output},
};
use anyhow::Result;
use falchion::{Device, ElementType, Gemm, Matrix, Shape};
use shapes::{Factor, Shapes};
use std::path::PathBuf;
use types::Types;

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
    /// Convert A and B to this type; tf32 keeps them as f32, and rounds as it multiplies [default: the files' type]
    #[arg(long = "type", value_name = "T", value_parser = element::parser())]
    operand_type: Option<ElementType>,
    /// The type of D [default: the operand type, or f32 if D's format lacks that]
    #[arg(long, value_name = "T", value_parser = element::parser())]
    out_type: Option<ElementType>,
    /// Where to compute
    #[arg(long, value_enum, default_value_t = backend::Choice::Auto)]
    backend: backend::Choice,
    #[command(flatten)]
    preference: catalogue::Preference,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("expected a finite number")
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let job = Job::check(arguments).or_refuse()?;
    with_element!(job.types.operand, |T| with_element!(job.types.output, |D| job.run::<T, D>()))
}

/// A request that has passed every check that headers allow.
struct Job<'a> {
    arguments: &'a Arguments,
    a: Input,
    b: Input,
    c: Option<Input>,
    d: Output,
    shapes: Shapes,
    types: Types,
    device: Device,
    why_no_gpu: Option<anyhow::Error>,
}

impl<'a> Job<'a> {
    fn check(arguments: &'a Arguments) -> Result<Self> {
        let Arguments { transpose_a, transpose_b, beta, .. } = *arguments;
        anyhow::ensure!(
            arguments.c.is_some() || beta.is_none_or(|beta| beta == 0.0),
            "--beta scales C, so it needs --c FILE"
        );
        let a = Input::open("A", &arguments.a)?;
        let b = Input::open("B", &arguments.b)?;
        let c = arguments.c.as_ref().map(|c| Input::open("C", c)).transpose()?;
        let d = Output::new(&arguments.output)?;

        let shapes = Shapes::of(
            Factor { extents: a.extents(), transpose: transpose_a },
            Factor { extents: b.extents(), transpose: transpose_b },
            c.as_ref().map(Input::extents),
        )?;
        let types = Types::choose(arguments.operand_type, arguments.out_type, [&a, &b], &d)?;
        arguments.preference.check(types.operand)?;

        let (device, why_no_gpu) = arguments.backend.open()?;
        let operands = [shapes.a.shape, shapes.b.shape].map(|shape| (shape, types.operand.bits()));
        let outputs = shapes.c.into_iter().chain([shapes.d]).map(|d| (d, types.output.bits()));
        let class = arguments.preference.fastest_class(types.operand)?;
        backend::check_duration(device.info(), types.operand, class, shapes.d, shapes.k())?;
        backend::check_memory(device.info(), operands.into_iter().chain(outputs))?;
        Ok(Self { arguments, a, b, c, d, shapes, types, device, why_no_gpu })
    }

    fn run<T: FromNumber, D: FromNumber>(&self) -> Result<(), Failure> {
        let Self { arguments, shapes, device, .. } = self;
        let a = self.upload::<T>(&self.a, shapes.a.shape)?;
        let b = self.upload::<T>(&self.b, shapes.b.shape)?;
        let c = self.c.as_ref().zip(shapes.c);
        let c = c.map(|(input, shape)| self.upload::<D>(input, shape)).transpose()?;
        let mut d = device.zeros::<D>(shapes.d).or_fail()?;

        let a = if shapes.a.transpose { a.t() } else { a.view() };
        let b = if shapes.b.transpose { b.t() } else { b.view() };
        let mut gemm = Gemm::new(a, b).alpha(arguments.alpha);
        if let Some(c) = &c {
            gemm = gemm.c(c.view()).beta(arguments.beta.unwrap_or(1.0));
        }
        let gemm = arguments.preference.apply(gemm, self.types.operand);
        let plan = gemm.plan(&d).map_err(|error| match error {
            falchion::Error::Device(_) => Failure::Failed(error.into()),
            _ => Failure::Refused(error.into()),
        })?;

        if let Some(reason) = &self.why_no_gpu {
            eprintln!("note: emulating a GPU on the CPU: {reason:#}");
        }
        let stream = device.default_stream();
        let mut workspace = plan.workspace(&stream).or_fail()?;
        plan.launch(&gemm, &mut d, &mut workspace).or_fail()?;
        stream.synchronize().or_fail()?;
        self.d.write(&shapes.result, &d.download().or_fail()?).or_fail()?;

        let info = device.info();
        say!("backend  {} ({})", info.backend, info.name)?;
        say!("kernel   {}", plan.kernel().map_or("none: D is empty", |kernel| kernel.name()))?;
        let extents = shapes::describe(&shapes.result);
        say!("wrote    {}: {extents}, {}", arguments.output.display(), D::TYPE)
    }

    fn upload<T: FromNumber>(&self, input: &Input, shape: Shape) -> Result<Matrix<T>, Failure> {
        self.device.upload(&input.read::<T>().or_refuse()?, shape).or_fail()
    }
}
