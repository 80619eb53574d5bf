//! From what the caller asked for to a problem that kernels can trust.

use crate::{
    Error, Gemm, Operand,
    arguments::{Argument, Scale},
    error::Result,
};
use falchion_arch::trace;
use falchion_array::{Layout, Shape};
use falchion_epilogue::{Factor, LinearCombination, Scalar, ScaleMode};
use falchion_gemm_kernel::host::{MAX_EXTENT, Problem, View, stored_types};
use falchion_numeric::ElementType;

/// The type that A and B are multiplied as, if they agree on one.
pub(crate) fn operand_type(gemm: &Gemm) -> Result<ElementType> {
    match (gemm.a.view.element, gemm.b.view.element, gemm.rounds_to_tf32) {
        (a, b, _) if a != b => Err(Error::MixedTypes { a, b }),
        (ElementType::F32, _, true) => Ok(ElementType::Tf32),
        (found @ ElementType::Tf32, ..) | (found, _, true) => Err(Error::Tf32NeedsF32 { found }),
        (element, _, false) => Ok(element),
    }
}

pub(crate) fn check<S: Scalar>(gemm: &Gemm, d: Argument) -> Result<Problem<LinearCombination<S>>> {
    let (a, b) = (gemm.a.view.layout.shape(), gemm.b.view.layout.shape());
    if a.columns != b.rows {
        return Err(Error::InnerExtents { a, b });
    }
    let c = match (gemm.c, gemm.accumulates) {
        (Some(_), true) => return Err(Error::TwoAddends),
        (None, true) => Some(d),
        (c, false) => c,
    };
    let beta = gemm.beta.unwrap_or(Scale::Value(if c.is_some() { 1.0 } else { 0.0 }));
    if c.is_none() && !matches!(beta, Scale::Value(0.0)) {
        return Err(Error::MissingC);
    }
    let has_no_terms = a.columns == 0;

    let product = Shape { batch: d.view.layout.shape().batch, rows: a.rows, columns: b.columns };
    let rules = Rules { d, product, stored: stored_types(gemm.a.view.element) };
    let (a, b) = (rules.admit(Operand::A, gemm.a)?, rules.admit(Operand::B, gemm.b)?);
    let d = rules.admit_like_d(Operand::D, d)?;
    let c = c.map(|c| rules.admit_like_d(Operand::C, c)).transpose()?;
    let (alpha, alphas) = rules.admit_scale(Operand::Alpha, gemm.alpha)?;
    // An empty sum adds nothing, even for an infinite alpha.
    let alpha = if has_no_terms { Factor::Value(S::ZERO) } else { alpha };
    let (beta, betas) = rules.admit_scale(Operand::Beta, beta)?;
    trace!(
        "checked: A is {} {}, B is {}, D is {} {}",
        a.element, a.layout, b.layout, d.element, d.layout
    );
    let epilogue = LinearCombination::with_mode(ScaleMode::Both(alpha, beta));
    Ok(Problem { a, bt: b.transposed(), inputs: [c, alphas, betas], outputs: [d], epilogue })
}

/// What each argument must agree with.
struct Rules<'a> {
    d: Argument<'a>,
    product: Shape,
    stored: &'static [ElementType],
}

impl Rules<'_> {
    fn admit(&self, operand: Operand, argument: Argument) -> Result<View> {
        let (found, needed) = (argument.view.layout.shape(), self.product);
        if argument.device != self.d.device {
            return Err(Error::WrongDevice { operand });
        }
        if found.batch != 1 && found.batch != needed.batch {
            return Err(Error::WrongBatch { operand, found: found.batch, needed: needed.batch });
        }
        if !needed.is_empty() && found.batch.max(found.rows).max(found.columns) > MAX_EXTENT {
            return Err(Error::ExtentTooLarge { operand, found, limit: MAX_EXTENT });
        }
        Ok(argument.view)
    }

    fn admit_like_d(&self, operand: Operand, argument: Argument) -> Result<View> {
        let view = self.admit(operand, argument)?;
        let (found, needed) = (view.layout.shape(), self.product);
        if (found.rows, found.columns) != (needed.rows, needed.columns) {
            return Err(Error::WrongShape { operand, found, needed });
        }
        if !self.stored.contains(&view.element) {
            return Err(Error::WrongType { operand, found: view.element, needed: self.stored });
        }
        Ok(view)
    }

    fn admit_scale<S: Scalar>(
        &self,
        operand: Operand,
        scale: Scale,
    ) -> Result<(Factor<S>, Option<View>)> {
        match scale {
            Scale::Value(value) => {
                let rounded = S::round_from_f64(value);
                let kind = |value: f64| (value.is_infinite(), value == 0.0);
                if kind(rounded.as_f64()) != kind(value) {
                    return Err(Error::ScalarOutOfRange { operand, value, needed: S::TYPE });
                }
                Ok((Factor::Value(rounded), None))
            }
            Scale::Memory(mut argument) => {
                let layout = argument.view.essential_layout();
                let (found, needed) = (layout.shape(), self.product);
                let spreads = |found, needed| found == 1 || found == needed;
                if !spreads(found.rows, needed.rows) || !spreads(found.columns, needed.columns) {
                    return Err(Error::WrongShape { operand, found, needed });
                }
                let spread = Shape { batch: found.batch, ..needed };
                argument.view.layout = Layout::strided(spread, layout.strides());
                Ok((Factor::Memory, Some(self.admit_like_d(operand, argument)?)))
            }
        }
    }
}
