//! Checks a request against the library's kernels before any large array is touched.

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use falchion::{ElementType, Gemm, KernelInfo, OpClass};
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

/// The flags that narrow the library's choice of kernel.
#[derive(clap::Args)]
pub(crate) struct Preference {
    /// Multiply with these instructions [default: the fastest that the GPU has]
    #[arg(long, value_name = "CLASS", value_parser = op_class_parser())]
    op_class: Option<OpClass>,
    /// Use this kernel, one of `falchion kernels`
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
}

fn op_class_parser() -> impl TypedValueParser<Value = OpClass> {
    let classes = || falchion::kernels().map(KernelInfo::op_class).sorted().dedup();
    PossibleValuesParser::new(classes().map(OpClass::name))
        .try_map(move |name| classes().find(|class| class.name() == name).ok_or("unknown class"))
}

impl Preference {
    /// Checks that some kernel for this type meets it.
    pub(crate) fn check(&self, operand: ElementType) -> Result<()> {
        ensure!(has_kernel(operand), "no kernel takes {operand} operands; use {}", type_flags());
        if let Some(class) = self.op_class {
            let of_type = falchion::kernels().filter(|kernel| kernel.operand_type() == operand);
            let classes = of_type.map(KernelInfo::op_class).unique().collect_vec();
            let others = classes.iter().join(" or ");
            ensure!(
                classes.contains(&class),
                "no {class} kernel takes {operand} operands; use {others}"
            );
        }
        let Some(name) = &self.kernel else { return Ok(()) };
        let Some(kernel) = falchion::kernels().find(|kernel| kernel.name() == name) else {
            bail!("no kernel is named `{name}`; `falchion kernels` lists them");
        };
        let (takes, class) = (kernel.operand_type(), kernel.op_class());
        ensure!(takes == operand, "kernel `{name}` takes {takes} operands, not {operand}");
        ensure!(
            self.op_class.is_none_or(|wanted| wanted == class),
            "kernel `{name}` is of class {class}"
        );
        Ok(())
    }

    /// The class that it leads to on a device that runs every kernel, as the emulator does.
    pub(crate) fn fastest_class(&self, operand: ElementType) -> Result<OpClass> {
        let meets = |kernel: &&KernelInfo| {
            kernel.operand_type() == operand
                && self.op_class.is_none_or(|class| class == kernel.op_class())
                && self.kernel.as_ref().is_none_or(|name| name == kernel.name())
        };
        let classes = falchion::kernels().filter(meets).map(KernelInfo::op_class);
        classes.max().context("no kernel meets the request")
    }

    /// Makes `gemm` multiply as `operand`, with a kernel that meets it.
    pub(crate) fn apply<'a>(&'a self, gemm: Gemm<'a>, operand: ElementType) -> Gemm<'a> {
        let gemm = if operand == ElementType::Tf32 { gemm.tf32() } else { gemm };
        let gemm = self.op_class.into_iter().fold(gemm, Gemm::op_class);
        self.kernel.as_deref().into_iter().fold(gemm, Gemm::kernel)
    }
}
