//! From what the caller asked for to a problem that kernels can trust.

use crate::{
    Error, Gemm, Operand,
    arguments::{Addend, Argument},
    error::Result,
};
use falchion_array::Shape;
use falchion_epilogue::LinearCombination;
use falchion_gemm_kernel::host::{MAX_EXTENT, Problem};
use falchion_numeric::ElementType;

pub(crate) fn check(gemm: &Gemm, d: Argument) -> Result<Problem<LinearCombination>> {
    let (a, b) = (gemm.a, gemm.b);
    let c = match gemm.c {
        Addend::Absent => None,
        Addend::Separate(c) => Some(c),
        Addend::SameAsD => Some(d),
    };
    let shape = |argument: Argument| argument.view.layout.shape();
    if shape(a).columns != shape(b).rows {
        return Err(Error::InnerExtents { a: shape(a), b: shape(b) });
    }
    let needed = Shape { batch: shape(d).batch, rows: shape(a).rows, columns: shape(b).columns };
    let all =
        [(Operand::A, Some(a)), (Operand::B, Some(b)), (Operand::D, Some(d)), (Operand::C, c)];
    for (operand, argument) in all {
        let Some(argument) = argument else { continue };
        let found = shape(argument);
        if argument.device != d.device {
            return Err(Error::WrongDevice { operand });
        }
        if found.batch != 1 && found.batch != needed.batch {
            return Err(Error::WrongBatch { operand, found: found.batch, needed: needed.batch });
        }
        if matches!(operand, Operand::C | Operand::D)
            && (Shape { batch: needed.batch, ..found }) != needed
        {
            return Err(Error::WrongShape { operand, found, needed });
        }
        if !needed.is_empty() && found.batch.max(found.rows).max(found.columns) > MAX_EXTENT {
            return Err(Error::ExtentTooLarge { operand, found, limit: MAX_EXTENT });
        }
    }
    let beta = gemm.beta.unwrap_or(if c.is_some() { 1.0 } else { 0.0 });
    if c.is_none() && beta != 0.0 {
        return Err(Error::MissingC { beta });
    }
    Ok(Problem {
        a: a.view,
        b: b.view,
        inputs: [c.map(|c| c.view)],
        outputs: [d.view],
        epilogue: LinearCombination {
            alpha: narrow("alpha", gemm.alpha)?,
            beta: narrow("beta", beta)?,
        },
    })
}

/// Rounds a scalar, unless that would turn it into zero or an infinity.
fn narrow(name: &'static str, value: f64) -> Result<f32> {
    let narrow = value as f32;
    if narrow.is_infinite() != value.is_infinite() || (narrow == 0.0) != (value == 0.0) {
        return Err(Error::ScalarOutOfRange { name, value, needed: ElementType::F32 });
    }
    Ok(narrow)
}
