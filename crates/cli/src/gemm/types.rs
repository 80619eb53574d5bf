//! Which element types a request means.

use crate::{
    catalogue, element,
    files::{Input, Output},
    operation::{Operation, Options},
};
use anyhow::{Result, bail, ensure};
use falchion::ElementType::{self, F32, F64, Tf32};

/// Takes the operands' types from the flag, or else from their files.
pub(super) fn operation(
    flag: Option<ElementType>,
    options: Options,
    operands: [&Input; 2],
) -> Result<Operation> {
    let types = flag.map_or_else(|| stored_types(operands, options.sparse), |it| Ok([it; 2]))?;
    options.check(&types)?;
    Ok(options.operation(types))
}

/// The types that the files hold. Precision is never lowered unasked, so they must have a kernel.
fn stored_types([a, b]: [&Input; 2], sparse: bool) -> Result<[ElementType; 2]> {
    let (scalar, flag) = (a.scalar(), catalogue::type_flag(sparse));
    if let (Some(a), Some(b)) = (scalar.element_type(), b.scalar().element_type())
        && Options::default().operation([a, b]).kernels().next().is_some()
    {
        return Ok([a, b]);
    }
    ensure!(
        scalar == b.scalar(),
        "{} holds {scalar} and {} holds {}; convert both with {flag}",
        a.label(),
        b.label(),
        b.scalar()
    );
    bail!("A and B hold {scalar}, which no kernel takes; convert them with {flag}")
}

/// Takes the type of D from the flag, or else from the operands and from what its file can hold.
pub(super) fn output(
    flag: Option<ElementType>,
    operation: Operation,
    d: &Output,
) -> Result<ElementType> {
    let natural = element::natural_output(operation.a);
    let output = flag.unwrap_or(if d.holds(natural) { natural } else { F32 });
    ensure!(output != Tf32, "tf32 is a way to multiply, not a type of D; use --out-type f32");
    operation.check_output(output)?;
    ensure!(
        d.holds(output),
        "the output's format has no {output}; write a .safetensors file, or use --out-type f32"
    );
    Ok(output)
}

/// The type that C is read as.
///
/// Beside integer sums it is as wide as the epilogue's arithmetic: C must not be cut to a narrow D's
/// range before the product is added, nor lose the fractions that a file of floats may have.
pub(super) fn addend(c: &Input, operation: Operation, output: ElementType) -> ElementType {
    if !operation.a.is_integer() {
        return output;
    }
    let is_whole = || c.scalar().is_integer() || c.read::<i32>().is_ok();
    if output.is_integer() && is_whole() { ElementType::S32 } else { F32 }
}

/// The type that the bias is read as. It is small, so it is never rounded to a narrow D's type.
pub(super) fn bias(bias: &Input, operation: Operation, output: ElementType) -> ElementType {
    match output {
        _ if operation.a.is_integer() => addend(bias, operation, output),
        F64 => F64,
        _ => F32,
    }
}
