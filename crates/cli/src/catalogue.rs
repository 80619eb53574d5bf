//! Checks a request against the library's kernels before any large array is touched.

use anyhow::{Result, bail, ensure};
use falchion::{ElementType, KernelInfo};
use itertools::Itertools;

/// Whether some kernel multiplies operands of this type.
pub(crate) fn has_kernel(operand: ElementType) -> bool {
    falchion::kernels().any(|kernel| kernel.operand_type() == operand)
}

/// The flags that name a type with kernels, as in "--type f16 or --type bf16".
pub(crate) fn type_flags() -> String {
    let types = falchion::kernels().map(KernelInfo::operand_type).unique();
    types.map(|operand| format!("--type {operand}")).join(" or ")
}

/// Checks that the type has a kernel, and that the one named by `--kernel` is for that type.
pub(crate) fn check(operand: ElementType, name: Option<&str>) -> Result<()> {
    ensure!(has_kernel(operand), "no kernel takes {operand} operands; use {}", type_flags());
    let Some(name) = name else { return Ok(()) };
    let Some(kernel) = falchion::kernels().find(|kernel| kernel.name() == name) else {
        bail!("no kernel is named `{name}`; `falchion kernels` lists them");
    };
    let takes = kernel.operand_type();
    ensure!(takes == operand, "kernel `{name}` takes {takes} operands, not {operand}");
    Ok(())
}
