//! From the rows of `falchion calibrate` to the planner's own choices.

use anyhow::{Context, Result, bail, ensure};
use falchion::{
    Activation, AnyMatrix, BlockScaledRef, Choice, Codes, Device, ElementType, EmulatorOptions,
    Gemm, Layout, OpClass, QuantisedRef, Scheme, Shape,
};
use itertools::Itertools;
use serde::Deserialize;

/// A choice, and the microseconds that it took.
pub(crate) type Timing = (Choice, f64);

/// The columns that say what was computed.
#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct Problem {
    sms: u32,
    operand: String,
    #[serde(default)]
    weights: String,
    #[serde(default)]
    fast_f32: u8,
    output: String,
    layout: String,
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
    bias: u8,
    activation: String,
    residual: u8,
}

/// The columns that say how.
#[derive(Deserialize)]
struct Timed {
    kernel: String,
    transposed: u8,
    tiling: Option<String>,
    schedule: String,
    microseconds: f64,
}

/// The timings of each shape, and how many rows are of a choice that the planner no longer has.
pub(crate) fn read(table: &str) -> Result<(Vec<Vec<Timing>>, usize)> {
    let reader = || csv::Reader::from_reader(table.as_bytes());
    let problems: Vec<Problem> = reader().into_deserialize().try_collect()?;
    let rows: Vec<Timed> = reader().into_deserialize().try_collect()?;
    let mut shapes = Vec::new();
    for (problem, rows) in &problems.iter().zip(&rows).chunk_by(|(problem, _)| *problem) {
        let choices = problem.choices().with_context(|| format!("{problem:?}"))?;
        let mut timings = Vec::new();
        for (_, row) in rows {
            let time = row.microseconds;
            ensure!(time.is_finite() && time > 0.0, "{problem:?} has a time of {time}");
            timings.extend(choices.iter().find(|it| row.is_of(it)).map(|it| (*it, time)));
        }
        shapes.extend((!timings.is_empty()).then_some(timings));
    }
    let skipped = rows.len() - shapes.iter().map(Vec::len).sum::<usize>();
    Ok((shapes, skipped))
}

impl Timed {
    fn is_of(&self, choice: &Choice) -> bool {
        self.kernel == choice.kernel().name()
            && self.transposed == u8::from(choice.is_transposed())
            && self.tiling == choice.tiling().map(|it| it.to_string())
            && self.schedule == choice.schedule().to_string()
    }
}

impl Problem {
    /// On an emulator that poses as the GPU.
    pub(crate) fn choices(&self) -> Result<Vec<Choice>> {
        let Self { batch, m, n, k, .. } = *self;
        // Hopper has eight GPCs, each of pairs of multiprocessors.
        let groups: [u32; 8] = std::array::from_fn(|it| (self.sms / 2 + it as u32) / 8 * 2);
        let device = Device::emulator_with(EmulatorOptions::default().processing_clusters(&groups));
        let zeros = |name: &str, shape: Shape| -> Result<AnyMatrix> {
            let element = ElementType::ALL.iter().find(|it| it.name() == name);
            Ok(device
                .zeros_of(*element.with_context(|| format!("no type is named {name}"))?, shape)?)
        };
        let order = |index: usize, matrix: &AnyMatrix| match self.layout.as_bytes().get(index) {
            Some(b'r') => Ok(Layout::row_major(matrix.shape())),
            Some(b'c') => Ok(Layout::column_major(matrix.shape())),
            _ => bail!("the layout must be rc, rr, cr or cc"),
        };
        let is_tf32 = self.operand == ElementType::Tf32.name();
        let stored = if is_tf32 { ElementType::F32.name() } else { &self.operand };
        let (a, b) = (zeros(stored, (batch, m, k).into())?, zeros(stored, (batch, k, n).into())?);
        let d = zeros(&self.output, (batch, m, n).into())?;
        let bias = zeros(&self.output, (1, n).into())?;
        let c = (self.residual != 0).then(|| zeros(&self.output, d.shape())).transpose()?;

        let quantised = match &*self.weights {
            "" | "block-fp8" => None,
            "int4" => {
                Some(Scheme::new(Codes::Int4).group(128).zero_points().layout((batch, n, k))?)
            }
            other => bail!("`falchion calibrate` times no weights that are named {other}"),
        };
        let words = device.zeros((1, quantised.map_or(0, |it| it.words())))?;
        let (a, b) = (a.view_as(0, order(0, &a)?)?, b.view_as(0, order(1, &b)?)?);
        let scale = device.zeros((1, 1))?;
        let gemm = match quantised {
            Some(layout) => Gemm::new(a, QuantisedRef::new(words.view(), layout)?.t()),
            None if self.weights.is_empty() => Gemm::new(a, b),
            None => Gemm::new(
                BlockScaledRef::new(a.downcast()?, &scale),
                BlockScaledRef::new(b.downcast()?, &scale),
            ),
        };
        let gemm = if is_tf32 { gemm.tf32() } else { gemm };
        let gemm = if self.fast_f32 != 0 { gemm.fast_f32() } else { gemm };
        let gemm = c.iter().fold(gemm, |gemm, c| gemm.c(c));
        let gemm = if self.bias != 0 { gemm.bias(&bias) } else { gemm };
        let gemm = match &*self.activation {
            "" => gemm,
            "gelu-tanh" => gemm.activation(Activation::GeluTanh),
            "silu" => gemm.activation(Activation::Silu),
            other => bail!("`falchion calibrate` times no activation that is named {other}"),
        };
        // A few short products are timed as a GPU without wgmma would do them.
        let by_mma = (m <= 128 && a.element().bits() < 32)
            .then(|| gemm.op_class(OpClass::Mma).choices(&d))
            .transpose()?;
        Ok(gemm.choices(&d)?.into_iter().chain(by_mma.into_iter().flatten()).collect())
    }
}
