//! From the flags to the cases, and the kernels to time on each.

use super::{
    Arguments,
    case::{Addend, Case},
    models, suite,
};
use crate::{
    catalogue::{self, Preference},
    operation::{Operation, Options},
    workload::{Order, check_orders},
};
use anyhow::{Result, bail, ensure};
use falchion::{ElementType, KernelInfo, OpClass};
use itertools::{Itertools, iproduct};

/// All that is to be timed.
pub(super) struct Agenda {
    pub(super) cases: Vec<Case>,
    /// What the token counts were drawn from, if they were.
    pub(super) seed: Option<u64>,
    /// All but its kernel.
    preference: Preference,
    /// If there are none, the library chooses.
    kernels: Vec<&'static KernelInfo>,
}

impl Agenda {
    pub(super) fn new(arguments: &Arguments) -> Result<Self> {
        let operations = arguments.operations()?;
        let kernels = arguments.kernel.iter().unique().map(|name| catalogue::find(name));
        let (op_class, is_batch_invariant) = (arguments.op_class, arguments.batch_invariant);
        let preference = Preference { op_class, kernel: None, is_batch_invariant };
        let mut agenda =
            Self { cases: Vec::new(), seed: None, preference, kernels: kernels.try_collect()? };
        agenda.check_kernels(&operations)?;

        let layouts = arguments.layout.iter().copied().unique();
        agenda.cases = if let Some(path) = &arguments.models {
            let (layers, seed) = (
                models::load(path.as_deref())?,
                arguments.seed.unwrap_or_else(|| fastrand::u64(..100_000)),
            );
            agenda.seed = Some(seed);
            operations.into_iter().flat_map(|it| models::cases(&layers, it, seed)).collect()
        } else {
            let all = iproduct!(operations, layouts, suite::load(arguments.shapes.as_deref())?);
            let (has_bias, c) =
                (arguments.activation.is_some(), arguments.residual.then_some(Addend::Residual));
            all.map(|(operation, layout, problem)| Case {
                problem,
                operation,
                layout,
                has_scales: false,
                has_bias,
                c,
                layer: None,
            })
            .collect()
        };
        agenda.select(&arguments.class)?;
        if arguments.triangle.is_some() {
            agenda
                .cases
                .retain(|Case { problem, .. }| problem.m == problem.n && !problem.is_ragged);
            ensure!(
                !agenda.cases.is_empty(),
                "only a square D has a triangle, and no shape has an m that is its n"
            );
        }
        agenda.check_groups(arguments.shapes.is_some() || !arguments.class.is_empty())?;
        agenda
            .cases
            .iter()
            .try_for_each(|case| check_orders(case.operation, case.layout.orders()))?;
        Ok(agenda)
    }

    /// Leaves out the cases whose groups no kernel can do, or refuses them if they `are_given` by a file or a class.
    fn check_groups(&mut self, are_given: bool) -> Result<()> {
        let lacks = |Case { problem, operation, layout, .. }: &Case| {
            let needs = [
                (matches!(operation.a, ElementType::F16 | ElementType::Bf16), "f16 or bf16"),
                (!operation.sparse, "a dense A"),
                (layout.orders()[0] == Order::RowMajor, "a row-major A"),
                (
                    matches!(self.preference.op_class, None | Some(OpClass::Wgmma | OpClass::Mma)),
                    "wgmma or mma",
                ),
                (self.kernels.is_empty(), "kernels of their own, and no --kernel"),
            ];
            needs.into_iter().find(|(is_met, _)| problem.is_ragged && !is_met).map(|it| it.1)
        };
        if let Some(needed) = self.cases.iter().find_map(lacks).filter(|_| are_given) {
            bail!("ragged groups need {needed}");
        }
        self.cases.retain(|case| lacks(case).is_none());
        Ok(())
    }

    /// Keeps the cases of these `classes`, or all if none is named.
    fn select(&mut self, classes: &[String]) -> Result<()> {
        let is_in =
            |case: &Case, class: &str| case.problem.class.eq_ignore_ascii_case(class.trim());
        for class in classes {
            ensure!(
                self.cases.iter().any(|case| is_in(case, class)),
                "no shape has the class `{class}`; the classes are {}",
                self.cases.iter().map(|case| &case.problem.class).unique().join(", ")
            );
        }
        self.cases
            .retain(|case| classes.is_empty() || classes.iter().any(|class| is_in(case, class)));
        Ok(())
    }

    /// Every operation must have a kernel, and every named kernel an operation.
    fn check_kernels(&self, operations: &[Operation]) -> Result<()> {
        let preference = |kernel| Preference { kernel, ..self.preference };
        for &operation in operations {
            let kernel = self.kernels.iter().find_or_first(|kernel| operation.suits(kernel));
            preference(kernel.copied()).check(operation)?;
        }
        for &kernel in &self.kernels {
            let operation = operations.iter().find_or_first(|operation| operation.suits(kernel));
            operation.map(|&operation| preference(Some(kernel)).check(operation)).transpose()?;
        }
        Ok(())
    }

    /// One for each row that a case of `operation` gets.
    pub(super) fn preferences(&self, operation: Operation) -> Vec<Preference> {
        let named = self.kernels.iter().filter(|kernel| operation.suits(kernel));
        let kernels = named.copied().map(Some).chain(self.kernels.is_empty().then_some(None));
        kernels.map(|kernel| Preference { kernel, ..self.preference }).collect()
    }
}

impl Arguments {
    /// Those of one type are neighbours, so that they share its random values.
    fn operations(&self) -> Result<Vec<Operation>> {
        let Self { sparse, fast_accumulation, fast_f32, triangle, activation, .. } = *self;
        let bit_ops = self.bit_op.iter().copied().map(Some).pad_using(1, |_| None);
        let weights = self.weights.iter().copied().map(Some).pad_using(1, |_| None);
        let options = iproduct!(bit_ops, weights).map(|(bit_op, weights)| Options {
            sparse,
            weights,
            bit_op,
            fast_accumulation,
            fast_f32,
            triangle,
            activation,
        });
        options.clone().try_for_each(|options| options.check(&self.types))?;
        let operations = iproduct!(&self.types, options).map(|(&tag, it)| it.operation([tag; 2]));
        Ok(operations.unique().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Command;
    use clap::Parser;

    /// Each operation that the flags ask for, with the kernels that they name for it.
    fn rows(flags: &str) -> Vec<(String, Vec<Option<&'static str>>)> {
        let line = ["falchion", "bench"].into_iter().chain(flags.split(' '));
        let Command::Bench(arguments) = crate::Arguments::parse_from(line).command else {
            unreachable!()
        };
        let agenda = Agenda::new(&arguments).unwrap();
        let row = |operation: Operation| {
            let kernels = agenda.preferences(operation).into_iter().map(|it| it.kernel);
            (operation.to_string(), kernels.map(|it| it.map(KernelInfo::name)).collect())
        };
        agenda.cases.iter().map(|case| case.operation).dedup().map(row).collect()
    }

    #[test]
    fn a_flag_applies_to_the_types_that_it_concerns() {
        let expected = ["s8", "b1 xor", "b1 and", "e4m3 fast"].map(|it| (it.into(), vec![None]));
        assert_eq!(rows("--type s8,b1,e4m3 --bit-op xor,and --fast-accumulation"), expected);
    }

    #[test]
    fn groups_are_left_out_where_no_kernel_has_them_unless_they_are_named() {
        let groups = |flags: &str| {
            let line = ["falchion", "bench"].into_iter().chain(flags.split(' '));
            let Command::Bench(arguments) = crate::Arguments::parse_from(line).command else {
                unreachable!()
            };
            let cases = Agenda::new(&arguments).map_err(|it| it.to_string())?.cases;
            Ok::<_, String>(cases.iter().filter(|it| it.problem.is_ragged).count())
        };
        assert_eq!(groups("--type bf16,f32"), Ok(4));
        assert_eq!(
            groups("--class grouped --layout cr"),
            Err("ragged groups need a row-major A".into())
        );
    }

    #[test]
    fn each_named_kernel_gets_the_cases_that_it_can_do() {
        let names = |tag| {
            let kernels = Options::default().operation([tag; 2]).kernels();
            kernels.map(|kernel| Some(kernel.name())).collect_vec()
        };
        let (f16, s8) = (names(falchion::ElementType::F16), names(falchion::ElementType::S8));
        let flags = format!("--type f16,s8 --kernel {}", s8.iter().chain(&f16).flatten().join(","));
        assert_eq!(rows(&flags), [("f16".into(), f16), ("s8".into(), s8)]);
    }
}
