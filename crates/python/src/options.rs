//! The keywords of a call.

use crate::{
    Object,
    array::Loans,
    errors::{type_error, value_error},
    job::{Job, Role},
    operand::Operand,
};
use falchion::{Activation, BitOp, Complex, Gating, Gemm, OpClass, Schedule, Tiling, Triangle};
use pyo3::{
    prelude::*,
    types::{PyComplex, PyFloat, PyInt},
};

const ACTIVATIONS: [(&str, Activation); 7] = [
    ("relu", Activation::Relu),
    ("leaky-relu", Activation::LeakyRelu(0.01)),
    ("gelu", Activation::Gelu),
    ("gelu-tanh", Activation::GeluTanh),
    ("sigmoid", Activation::Sigmoid),
    ("silu", Activation::Silu),
    ("tanh", Activation::Tanh),
];
const GATINGS: [(&str, Gating); 3] =
    [("silu", Gating::Silu), ("gelu", Gating::Gelu), ("gelu-tanh", Gating::GeluTanh)];
const BIT_OPS: [(&str, BitOp); 3] =
    [("xor", BitOp::Xor), ("and", BitOp::And), ("sign-dot", BitOp::SignDot)];
const TRIANGLES: [(&str, Triangle); 2] = [("lower", Triangle::Lower), ("upper", Triangle::Upper)];
const OP_CLASSES: [(&str, OpClass); 4] = [
    ("simt", OpClass::Simt),
    ("wmma", OpClass::Wmma),
    ("mma", OpClass::Mma),
    ("wgmma", OpClass::Wgmma),
];

/// Those that are not arrays.
#[derive(Default)]
pub(crate) struct Options {
    alpha: Option<Complex<f64>>,
    beta: Option<Complex<f64>>,
    /// Of A, and of B.
    pub(crate) conjugates: [bool; 2],
    pub(crate) triangle: Option<Triangle>,
    activation: Option<Activation>,
    gating: Option<Gating>,
    clamp: Option<[f64; 2]>,
    tf32: bool,
    fast_f32: bool,
    fast_accumulation: bool,
    batch_invariant: bool,
    bit_op: Option<BitOp>,
    op_class: Option<OpClass>,
    kernel: Option<String>,
    split_k: Option<u32>,
    schedule: Option<Schedule>,
    tiling: Option<Tiling>,
}

pub(crate) fn one_of<T: Copy>(choices: &[(&str, T)], key: &str, value: &Object) -> PyResult<T> {
    let found = choices.iter().find(|(name, _)| value.extract().is_ok_and(|it: &str| it == *name));
    found.map(|it| it.1).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|it| it.0)).join("', '");
        value_error!("`{key}` is {value:?}, and needs to be one of '{names}'")
    })
}

fn parsed<'py, T: FromPyObjectOwned<'py>>(
    key: &str,
    value: &Object<'py>,
    needed: &str,
) -> PyResult<T> {
    value.extract().map_err(|_| type_error!("`{key}` is {value:?}, and needs to be {needed}"))
}

/// Gives `job` the `value` of one keyword.
pub(crate) fn set<'py>(
    job: &mut Job,
    key: &str,
    value: &Object<'py>,
    loans: &mut Loans<'py>,
) -> PyResult<()> {
    let complex = value.cast::<PyComplex>().ok().map(|it| Complex::new(it.real(), it.imag()));
    let is_number =
        value.is_instance_of::<PyFloat>() || value.is_instance_of::<PyInt>() || complex.is_some();
    let (number, flag) = (|| parsed(key, value, "a number"), || parsed(key, value, "a bool"));
    let factor = || complex.map_or_else(|| number().map(|it: f64| it.into()), Ok);
    let mut input = |role, name| loans.borrow(value, name).map(|it| job.inputs.push((role, it)));
    let options = &mut job.options;
    match key {
        _ if value.is_none() => (),
        "alpha" if is_number => options.alpha = Some(factor()?),
        "beta" if is_number => options.beta = Some(factor()?),
        "alpha" => input(Role::Alpha, "alpha")?,
        "beta" => input(Role::Beta, "beta")?,
        "row_scales" => input(Role::RowScales, "row_scales")?,
        "column_scales" => input(Role::ColumnScales, "column_scales")?,
        "a_zero_points" => input(Role::AZeroPoints, "a_zero_points")?,
        "b_zero_points" => input(Role::BZeroPoints, "b_zero_points")?,
        "gate" => job.gate = Some(Operand::of(value, "gate", loans)?),
        "gating" => options.gating = Some(one_of(&GATINGS, key, value)?),
        "slope" => match &mut options.activation {
            Some(Activation::LeakyRelu(slope)) => *slope = number()?,
            _ => return Err(value_error!("`slope` needs the `activation` 'leaky-relu'")),
        },
        "clamp" => options.clamp = Some(parsed(key, value, "the least and the most")?),
        "conjugate_a" => options.conjugates[0] = flag()?,
        "conjugate_b" => options.conjugates[1] = flag()?,
        "triangle" => options.triangle = Some(one_of(&TRIANGLES, key, value)?),
        "fast_f32" => options.fast_f32 = flag()?,
        "tf32" => options.tf32 = flag()?,
        "fast_accumulation" => options.fast_accumulation = flag()?,
        "batch_invariant" => options.batch_invariant = flag()?,
        "bit_op" => options.bit_op = Some(one_of(&BIT_OPS, key, value)?),
        "op_class" => options.op_class = Some(one_of(&OP_CLASSES, key, value)?),
        "kernel" => options.kernel = Some(parsed(key, value, "a name")?),
        "stream_k" if !flag()? => (),
        "split_k" | "cluster_split_k" | "stream_k"
            if options.split_k.is_some() || options.schedule.is_some() =>
        {
            return Err(value_error!(
                "only one of `split_k`, `cluster_split_k` and `stream_k` can be given"
            ));
        }
        "split_k" => options.split_k = Some(parsed(key, value, "a count")?),
        "cluster_split_k" => {
            options.schedule = Some(Schedule::ClusterSplitK(parsed(key, value, "a count from 1")?))
        }
        "stream_k" => options.schedule = Some(Schedule::StreamK),
        "tiling" => {
            let [columns, down, across, stages] =
                parsed(key, value, "(columns, down, across, stages)")?;
            options.tiling = Some(Tiling::new(columns, [down, across]).stages(stages));
        }
        _ => return Err(type_error!("there is no option `{key}`")),
    }
    Ok(())
}

impl Options {
    pub(crate) fn with_activation(name: Option<&Object>) -> PyResult<Self> {
        let activation = name.map(|it| one_of(&ACTIVATIONS, "activation", it)).transpose()?;
        Ok(Self { activation, ..Self::default() })
    }

    pub(crate) fn gating(&self) -> Gating {
        self.gating.unwrap_or(Gating::Silu)
    }

    pub(crate) fn apply<'a>(&'a self, mut gemm: Gemm<'a>) -> Gemm<'a> {
        macro_rules! given {
            ($($option:ident),*; $($flag:ident),*) => {
                $(if let Some(value) = self.$option { gemm = gemm.$option(value); })*
                $(if self.$flag { gemm = gemm.$flag(); })*
            };
        }
        given!(alpha, beta, triangle, activation, bit_op, op_class, split_k, schedule, tiling; tf32, fast_f32, fast_accumulation, batch_invariant);
        if let Some([least, most]) = self.clamp {
            gemm = gemm.clamp(least, most);
        }
        self.kernel.as_deref().map_or(gemm, |name| gemm.kernel(name))
    }
}
