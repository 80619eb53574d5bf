//! The epilogue of each set of shipped kernels, made from checked arguments.

use crate::{
    Error, Operand,
    check::{Checked, Scale},
    error::Result,
};
use falchion_epilogue::{
    Epilogue, Factor, IntegerCombination, LinearCombination, Scalar, ScaleMode, ScaledCombination,
    Values,
};
use falchion_gemm_kernel::{
    BitOp,
    host::{GemmEntry, Problem, View},
};
use falchion_numeric::Real;

/// An epilogue that kernels are shipped with. Its inputs are the first few of [`Checked::inputs`].
pub(crate) trait Stock: Epilogue + Send + Sync {
    fn kernels() -> &'static [GemmEntry<Self>];

    fn new(checked: &Checked) -> Result<Self>;

    fn problem(checked: &Checked) -> Result<Problem<Self>> {
        Ok(Problem {
            a: checked.a,
            bt: checked.bt,
            inputs: Self::Inputs::each(|index| checked.inputs()[index]),
            outputs: Self::Outputs::each(|_| checked.d),
            epilogue: Self::new(checked)?,
            bit_counts: None,
        })
    }
}

fn linear<S: Scalar + Real>(checked: &Checked) -> Result<LinearCombination<S>> {
    let factor = |operand, scale| match scale {
        Scale::Value(value) => {
            let rounded = S::round_from_f64(value);
            let kind = |value: f64| (value.is_infinite(), value == 0.0);
            if kind(rounded.as_f64()) != kind(value) {
                return Err(Error::ScalarOutOfRange { operand, value, needed: S::TYPE });
            }
            Ok(Factor::Value(rounded))
        }
        Scale::Memory(_) => Ok(Factor::Memory),
    };
    let (alpha, beta) =
        (factor(Operand::Alpha, checked.alpha)?, factor(Operand::Beta, checked.beta)?);
    Ok(LinearCombination::with_mode(ScaleMode::Both(alpha, beta)))
}

impl Stock for LinearCombination<f32> {
    fn kernels() -> &'static [GemmEntry<Self>] {
        falchion_kernels::F32_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        linear(checked)
    }
}

impl Stock for LinearCombination<f64> {
    fn kernels() -> &'static [GemmEntry<Self>] {
        falchion_kernels::F64_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        linear(checked)
    }
}

impl Stock for ScaledCombination {
    fn kernels() -> &'static [GemmEntry<Self>] {
        falchion_kernels::FP8_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        Ok(Self::new(linear(checked)?, checked.scales.map(|scales| scales.is_some())))
    }
}

impl Stock for IntegerCombination {
    fn kernels() -> &'static [GemmEntry<Self>] {
        falchion_kernels::INTEGER_GEMMS
    }

    fn new(checked: &Checked) -> Result<Self> {
        let is_integer = |view: View| view.element.is_integer();
        let whole = |scale| match scale {
            Scale::Value(value) => {
                (f64::from(value as i32) == value).then_some(Factor::Value(value as i32))
            }
            Scale::Memory(view) => is_integer(view).then_some(Factor::Memory),
        };
        let only_integers = is_integer(checked.d)
            && checked.scales == [None; 2]
            && (checked.c.is_none_or(is_integer) || matches!(checked.beta, Scale::Value(0.0)));
        let epilogue = match whole(checked.alpha).zip(whole(checked.beta)) {
            Some((alpha, beta)) if only_integers => Self::exact(alpha, beta),
            _ => Self::rounded(Stock::new(checked)?),
        };
        let k = checked.a.layout.shape().columns as i32;
        Ok(if checked.bit_op == Some(BitOp::SignDot) { epilogue.of_signs(k) } else { epilogue })
    }
}
