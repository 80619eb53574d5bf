//! Checks a request against the library's kernels before any large array is touched.

use crate::{
    element,
    operation::{self, Operation, Options},
};
use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use falchion::{Choice, Gemm, KernelInfo, OpClass};
use itertools::Itertools;

/// The flag that names a type with kernels, as in "--type f16|bf16".
pub(crate) fn type_flag(sparse: bool) -> String {
    let options = Options { sparse, ..Options::default() };
    let has_kernel = |&operand: &_| options.operation([operand; 2]).kernels().next().is_some();
    format!("--type {}", element::OPERANDS.into_iter().filter(has_kernel).join("|"))
}

/// The kernel that `--kernel` names.
pub(crate) fn find(name: &str) -> Result<&'static KernelInfo> {
    falchion::kernels()
        .find(|kernel| kernel.name() == name)
        .with_context(|| format!("no kernel is named `{name}`; `falchion kernels` lists them"))
}

/// Parses the value of `--op-class`.
pub(crate) fn op_class_parser() -> impl TypedValueParser<Value = OpClass> {
    let classes = || falchion::kernels().map(KernelInfo::op_class).sorted().dedup();
    PossibleValuesParser::new(classes().map(OpClass::name))
        .try_map(move |name| classes().find(|class| class.name() == name).ok_or("unknown class"))
}

/// All of a choice but its kernel.
pub(crate) fn describe_choice(choice: &Choice) -> String {
    let transposed = choice.is_transposed().then(|| "transposed".to_owned());
    let tiling = choice.tiling().map(|it| it.to_string());
    transposed.into_iter().chain(tiling).chain([choice.schedule().to_string()]).join(", ")
}

/// What narrows the library's choice of kernel.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Preference {
    pub(crate) op_class: Option<OpClass>,
    pub(crate) kernel: Option<&'static KernelInfo>,
    pub(crate) is_batch_invariant: bool,
}

impl Preference {
    /// Checks that some kernel for `operation` meets it, and gives the class that it leads to on a
    /// device that runs every kernel, as the emulator does.
    pub(crate) fn check(self, operation: Operation) -> Result<OpClass> {
        let classes = operation.kernels().map(KernelInfo::op_class).unique().collect_vec();
        let &fastest = classes.iter().max().with_context(|| {
            format!("no kernel takes {operation} operands; use {}", type_flag(operation.sparse))
        })?;
        if let Some(class) = self.op_class {
            let work = operation.triangle.map_or("", |_| " to a triangle");
            let operation = Operation { triangle: None, ..operation };
            ensure!(
                classes.contains(&class),
                "no {class} kernel takes {operation} operands{work}; use {}",
                classes.iter().join(" or ")
            );
        }
        let Some(kernel) = self.kernel else { return Ok(self.op_class.unwrap_or(fastest)) };
        let (name, class) = (kernel.name(), kernel.op_class());
        match operation.triangle {
            Some(_) => {
                ensure!(kernel.writes_triangle(), "kernel `{name}` does not write a triangle")
            }
            None => ensure!(!kernel.needs_triangle(), "kernel `{name}` needs --triangle"),
        }
        ensure!(
            Operation { fast_accumulation: true, fast_f32: true, ..operation }.suits(kernel),
            "kernel `{name}` takes {} operands, not {operation}",
            operation::abilities(kernel)
        );
        let flag = if kernel.is_fast_f32() { "--fast-f32" } else { "--fast-accumulation" };
        ensure!(operation.suits(kernel), "kernel `{name}` needs {flag}");
        ensure!(
            self.op_class.is_none_or(|wanted| wanted == class),
            "kernel `{name}` is of class {class}"
        );
        Ok(class)
    }

    /// Whether `kernel` meets it.
    pub(crate) fn allows(self, kernel: &KernelInfo) -> bool {
        self.op_class.is_none_or(|class| class == kernel.op_class())
            && self.kernel.is_none_or(|named| named.name() == kernel.name())
    }

    /// Makes `gemm` plan with a kernel that meets it.
    pub(crate) fn apply(self, gemm: Gemm<'_>) -> Gemm<'_> {
        let gemm = self.op_class.map_or(gemm, |class| gemm.op_class(class));
        let gemm = if self.is_batch_invariant { gemm.batch_invariant() } else { gemm };
        self.kernel.map_or(gemm, |kernel| gemm.kernel(kernel.name()))
    }
}
