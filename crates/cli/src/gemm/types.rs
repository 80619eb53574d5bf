//! Which element types a request means.

use crate::{
    catalogue, element,
    files::{Input, Output},
};
use anyhow::{Context, Result, ensure};
use falchion::ElementType;

#[derive(Clone, Copy, Debug)]
pub(super) struct Types {
    /// Of A and B.
    pub(super) operand: ElementType,
    /// Of C and D.
    pub(super) output: ElementType,
}

impl Types {
    /// Takes each type from its flag, or else from the files.
    pub(super) fn choose(
        operand_flag: Option<ElementType>,
        output_flag: Option<ElementType>,
        operands: [&Input; 2],
        d: &Output,
    ) -> Result<Self> {
        let operand = operand_flag.map_or_else(|| stored_type(operands), Ok)?;
        let stored = element::stored(operand);
        let output = output_flag.unwrap_or(if d.holds(stored) { stored } else { ElementType::F32 });
        ensure!(
            output != ElementType::Tf32,
            "tf32 is a way to multiply, not a type of D; use --out-type f32"
        );
        ensure!(
            (operand == ElementType::F64) == (output == ElementType::F64),
            "D is f64 when the operands are, and only then; here it is {output}, and they are {operand}"
        );
        ensure!(
            d.holds(output),
            "the output's format has no {output}; write a .safetensors file, or use --out-type f32"
        );
        Ok(Self { operand, output })
    }
}

/// The type that both files hold. Precision is never lowered unasked, so it must have a kernel.
fn stored_type([a, b]: [&Input; 2]) -> Result<ElementType> {
    let (scalar, flags) = (a.scalar(), catalogue::type_flags());
    ensure!(
        scalar == b.scalar(),
        "{} holds {scalar} and {} holds {}; convert both with {flags}",
        a.label(),
        b.label(),
        b.scalar()
    );
    scalar.element_type().filter(|&element| catalogue::has_kernel(element)).with_context(|| {
        format!("A and B hold {scalar}, which no kernel takes; convert them with {flags}")
    })
}
