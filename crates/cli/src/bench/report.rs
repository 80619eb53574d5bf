//! The results: a table that grows as they come, a summary by class, and JSON.

use super::{
    case::{Case, OperandOrders, as_fields},
    chart::{self, Bar, Point},
    models,
};
use crate::{
    failure::{Failure, say},
    operation::Operation,
    statistics::{Quartiles, geometric_mean, median},
    workload::Problem,
};
use anyhow::anyhow;
use falchion::KernelInfo;
use itertools::Itertools;
use serde::Serialize;

/// Something about a peer, under that library's name.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ByPeer<T> {
    Cublaslt(T),
    Cusparselt(T),
    /// Why there is none.
    NoPeer(String),
}

impl<T> ByPeer<T> {
    /// The library's name and the value, or why there is none.
    fn get(&self) -> Result<(&'static str, &T), &str> {
        match self {
            Self::Cublaslt(value) => Ok(("cuBLASLt", value)),
            Self::Cusparselt(value) => Ok(("cuSPARSELt", value)),
            Self::NoPeer(reason) => Err(reason),
        }
    }
}

/// What the figures were measured on.
#[derive(Debug, Serialize)]
pub(super) struct Setting {
    pub(super) card: String,
    /// The newest CUDA version that the driver supports.
    pub(super) driver: String,
    /// What the token counts of models were drawn from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seed: Option<u64>,
    /// The peer's version.
    #[serde(flatten)]
    pub(super) peer: ByPeer<String>,
}

/// The typical speed of one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Speed {
    microseconds: f64,
    tflops: f64,
}

impl Speed {
    /// From the seconds that a launch took in each round.
    pub(super) fn of(case: &Case, rounds: &[f64]) -> Self {
        let seconds = median(rounds.iter().copied());
        Self { microseconds: seconds * 1e6, tflops: case.operations() / seconds / 1e12 }
    }
}

/// The peer's side of a case.
#[derive(Debug, Serialize)]
pub(super) struct Comparison {
    #[serde(flatten)]
    pub(super) speed: Speed,
    /// Which of cuBLASLt's suggestions was fastest, or what cuSPARSELt's search chose, from 0.
    pub(super) heuristic: usize,
    /// Its time over ours, round by round: above 1, we are faster.
    pub(super) ratio: Quartiles,
    /// How its output failed the check that ours passed.
    pub(super) mismatch: Option<String>,
}

/// The fastest of all that the library weighs.
#[derive(Debug, Serialize)]
pub(super) struct Best {
    pub(super) kernel: &'static str,
    pub(super) schedule: String,
    /// The time of the library's choice over this one's.
    pub(super) slowdown: f64,
}

/// A case that ran, and whose output was right.
#[derive(Debug, Serialize)]
pub(super) struct Measurement {
    pub(super) kernel: &'static str,
    pub(super) schedule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) best: Option<Best>,
    #[serde(flatten)]
    pub(super) speed: Speed,
    /// What one planned launch costs the host.
    pub(super) host_microseconds: f64,
    pub(super) operand_sets: usize,
    pub(super) launches_per_round: usize,
    #[serde(flatten)]
    pub(super) peer: ByPeer<Comparison>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Outcome {
    Measured(Measurement),
    Failed { error: String },
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    case: Case,
    /// The one that `--kernel` asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    named_kernel: Option<&'static str>,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Row {
    fn group(&self) -> (&str, Operation, Option<OperandOrders>, Option<&str>) {
        let (operation, layout) = self.case.kind();
        (&self.case.problem.class, operation, layout, self.named_kernel)
    }

    fn ratio(&self) -> Option<f64> {
        match &self.outcome {
            Outcome::Measured(measured) => Some(measured.peer.get().ok()?.1.ratio.median),
            Outcome::Failed { .. } => None,
        }
    }

    fn slowdown(&self) -> Option<f64> {
        let Outcome::Measured(measured) = &self.outcome else { return None };
        Some(measured.best.as_ref()?.slowdown)
    }
}

/// The ratios of one class in one operation and layout, with one choice of kernel.
#[derive(Debug, Serialize)]
struct Summary<'a> {
    class: &'a str,
    #[serde(flatten, serialize_with = "as_fields")]
    operation: Operation,
    layout: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    named_kernel: Option<&'a str>,
    shapes: usize,
    /// How many of the shapes have a ratio.
    compared: usize,
    geometric_mean: f64,
    worst_ratio: f64,
    worst_shape: &'a Problem,
}

#[derive(Debug)]
pub(super) struct Report {
    setting: Setting,
    rows: Vec<Row>,
    class_width: usize,
    type_width: usize,
    shape_width: usize,
}

impl Report {
    /// Prints the setting and the head of the table.
    pub(super) fn start(setting: Setting, cases: &[Case]) -> Result<Self, Failure> {
        let width = |title: &str, cell: fn(&Case) -> String| {
            cases.iter().map(|case| cell(case).chars().count()).fold(title.len(), Ord::max)
        };
        let class_width = width("class", |case| case.problem.class.clone());
        let type_width = width("type", |case| case.operation.to_string());
        let shape_width = width("m x n x k", Case::label);
        let peer = match setting.peer.get() {
            Ok((name, version)) => format!("{name} {version}"),
            Err(reason) => format!("Falchion's rates alone: {reason}"),
        };
        let has_integers = cases.iter().any(|case| case.operation.a.is_integer());
        let unit = if has_integers { "TOP/s" } else { "TFLOP/s" };
        let seed = setting.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
        say!("{}, driver for CUDA {}, {peer}{seed}\n", setting.card, setting.driver)?;
        say!(
            "{:class_width$}  {:type_width$}  layout  {:shape_width$}         µs  {unit:>7}    \
             peer µs  {unit:>7}  ratio  spread  host µs  kernel",
            "class",
            "type",
            "m x n x k",
        )?;
        Ok(Self { setting, rows: Vec::new(), class_width, type_width, shape_width })
    }

    /// Records one row, and prints it at once: standard output is flushed at each line's end.
    pub(super) fn add(
        &mut self,
        case: &Case,
        named_kernel: Option<&KernelInfo>,
        result: anyhow::Result<Measurement>,
    ) -> Result<(), Failure> {
        let outcome = match result {
            Ok(measurement) => Outcome::Measured(measurement),
            Err(error) => Outcome::Failed { error: format!("{error:#}") },
        };
        let row =
            Row { case: case.clone(), named_kernel: named_kernel.map(KernelInfo::name), outcome };
        let Self { class_width, type_width, shape_width, .. } = *self;
        let Case { problem, operation, layout, .. } = case;
        let (class, label, figures) = (&problem.class, case.label(), self.figures(&row));
        self.rows.push(row);
        say!(
            "{class:class_width$}  {operation:type_width$}  {layout:6}  {label:shape_width$}  \
             {figures}"
        )
    }

    /// The columns that follow the shape.
    fn figures(&self, row: &Row) -> String {
        let Measurement { kernel, schedule, best, speed, host_microseconds, peer, .. } =
            match &row.outcome {
                Outcome::Measured(measurement) => measurement,
                Outcome::Failed { error } => {
                    return ["FAILED"].iter().chain(&row.named_kernel).join(" ") + ": " + error;
                }
            };
        let columns = |speed: &Speed| format!("{:9.2}  {:7.1}", speed.microseconds, speed.tflops);
        let theirs = match peer.get() {
            Ok((_, Comparison { speed, ratio, .. })) => {
                format!("{}  {:5.3}  ±{:5.3}", columns(speed), ratio.median, ratio.spread())
            }
            Err(_) => format!("{0:>9}  {0:>7}  {0:>5}  {0:>6}", "-"),
        };
        let remark = match peer.get() {
            Ok((name, Comparison { mismatch: Some(mismatch), .. })) => {
                format!("  ({name}'s output fails the check: {mismatch})")
            }
            // Without a peer at all, the first line has said why.
            Err(reason) if self.setting.peer.get().is_ok() => format!("  (no peer: {reason})"),
            _ => String::new(),
        };
        let best = best.iter().map(|Best { kernel, schedule, slowdown }| {
            format!("  ({slowdown:.3} times the time of {kernel}, {schedule})")
        });
        let best: String = best.collect();
        format!(
            "{}  {theirs}  {host_microseconds:7.2}  {kernel}, {schedule}{best}{remark}",
            columns(speed)
        )
    }

    /// Prints the summary, and fails if any case did.
    pub(super) fn finish(&self) -> Result<(), Failure> {
        let (summaries, Self { class_width, type_width, .. }) = (self.summaries(), self);
        if !summaries.is_empty() {
            say!(
                "\n{:class_width$}  {:type_width$}  layout  compared  geometric mean  worst",
                "class",
                "type"
            )?;
        }
        for summary in summaries {
            let Summary { class, operation, layout, geometric_mean, worst_ratio, .. } = &summary;
            let compared = format!("{} of {}", summary.compared, summary.shapes);
            say!(
                "{class:class_width$}  {operation:type_width$}  {layout:6}  {compared:>8}  \
                 {geometric_mean:14.3}  {worst_ratio:.3} at {}{}",
                summary.worst_shape,
                summary.named_kernel.map(|name| format!(" with {name}")).unwrap_or_default()
            )?;
        }
        let slowdowns = self.rows.iter().filter_map(Row::slowdown).collect_vec();
        if let Some(worst) = slowdowns.iter().copied().reduce(f64::max) {
            let mean = slowdowns.iter().sum::<f64>() / slowdowns.len() as f64;
            say!(
                "\nThe library's choice took {mean:.3} times as long as the best on average, and {worst:.3} at worst."
            )?;
        }
        match self.rows.iter().filter(|row| matches!(row.outcome, Outcome::Failed { .. })).count() {
            0 => Ok(()),
            failed => Err(Failure::Failed(anyhow!("{failed} of {} cases failed", self.rows.len()))),
        }
    }

    /// Models' layers against their tokens, or else a group of bars for each line of the summary.
    pub(super) fn chart(&self) -> svg::Document {
        let Setting { card, driver, peer, seed } = &self.setting;
        let peer =
            peer.get().map_or("no peer".into(), |(name, version)| format!("{name} {version}"));
        let titles = [
            format!("Falchion's speed over that of {peer}"),
            format!("{card}, driver for CUDA {driver}. Above 1, Falchion is faster."),
        ];
        let named = |kernel: Option<&str>| kernel.map(|it| format!(", {it}")).unwrap_or_default();
        if let Some(seed) = seed {
            let panels = self.grouped(|row| {
                let (_, operation, _, kernel) = row.group();
                let tokens = models::forward_tokens(&row.case);
                let point = row.ratio().map(|ratio| Point { tokens, ratio });
                (format!("Models' layers in {operation}{}, seed {seed}", named(kernel)), point)
            });
            return chart::against_tokens(&titles, &panels);
        }
        let groups = self.grouped(|row| {
            let (class, operation, layout, kernel) = row.group();
            let bar = Bar { label: row.case.problem.to_string(), ratio: row.ratio() };
            (format!("{class}: {operation}, {}{}", describe(layout), named(kernel)), Some(bar))
        });
        chart::bars(&titles, &groups)
    }

    /// The `item` of each row under its heading, in the order of their first rows.
    fn grouped<T>(&self, item: impl Fn(&Row) -> (String, Option<T>)) -> Vec<(String, Vec<T>)> {
        let under = |heading: String| {
            let own = self.rows.iter().map(&item).filter(|it| it.0 == heading);
            let items = own.filter_map(|it| it.1).collect();
            (heading, items)
        };
        self.rows.iter().map(|row| item(row).0).unique().map(under).collect()
    }

    pub(super) fn to_json(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Document<'a> {
            falchion: &'a str,
            #[serde(flatten)]
            setting: &'a Setting,
            results: &'a [Row],
            classes: Vec<Summary<'a>>,
        }
        let document = Document {
            falchion: env!("CARGO_PKG_VERSION"),
            setting: &self.setting,
            results: &self.rows,
            classes: self.summaries(),
        };
        Ok(serde_json::to_string_pretty(&document)? + "\n")
    }

    fn summaries(&self) -> Vec<Summary<'_>> {
        let summarise = |group @ (class, operation, layout, named_kernel)| {
            let rows = self.rows.iter().filter(|row| row.group() == group).collect_vec();
            let ratios = rows.iter().filter_map(|row| Some((row.ratio()?, &row.case.problem)));
            let ratios = ratios.collect_vec();
            let &(worst_ratio, worst_shape) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(Summary {
                class,
                operation,
                layout: describe(layout),
                named_kernel,
                shapes: rows.len(),
                compared: ratios.len(),
                geometric_mean: geometric_mean(ratios.iter().map(|&(ratio, _)| ratio)),
                worst_ratio,
                worst_shape,
            })
        };
        self.rows.iter().map(Row::group).unique().filter_map(summarise).collect()
    }
}

/// The layout of a group, which for a model's layers is each one's own.
fn describe(layout: Option<OperandOrders>) -> String {
    layout.map_or("any".into(), |layout| layout.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::Options;
    use falchion::ElementType;
    use serde_json::{Value, json};

    fn case(class: &str, m: usize) -> Case {
        let problem =
            Problem { class: class.into(), m, n: 1000, k: 1000, batch: 1, is_ragged: false };
        let operation = Options::default().operation([ElementType::Bf16; 2]);
        Case {
            problem,
            operation,
            layout: OperandOrders::Rc,
            has_scales: false,
            has_bias: false,
            c: None,
            layer: None,
        }
    }

    /// A launch takes us one second, and cuBLASLt `ratio` seconds.
    fn measured(case: &Case, ratio: Option<f64>) -> Measurement {
        let peer = |ratio| Comparison {
            speed: Speed::of(case, &[ratio]),
            heuristic: 0,
            ratio: Quartiles::of([ratio]),
            mismatch: None,
        };
        Measurement {
            kernel: "kernel",
            schedule: "whole tiles".into(),
            best: None,
            speed: Speed::of(case, &[1.0]),
            host_microseconds: 3.0,
            operand_sets: 2,
            launches_per_round: 20,
            peer: ratio.map(peer).map_or(ByPeer::NoPeer("it failed".into()), ByPeer::Cublaslt),
        }
    }

    fn report(results: impl IntoIterator<Item = (Case, Outcome)>) -> Report {
        let peer = ByPeer::Cublaslt("13.1.0".into());
        let row = |(case, outcome)| Row { case, named_kernel: None, outcome };
        Report {
            setting: Setting { card: "card".into(), driver: "13.0".into(), seed: None, peer },
            rows: results.into_iter().map(row).collect(),
            class_width: 0,
            type_width: 0,
            shape_width: 0,
        }
    }

    fn document(report: &Report) -> Value {
        serde_json::from_str(&report.to_json().unwrap()).unwrap()
    }

    #[test]
    fn a_class_is_summarised_over_its_shapes_that_have_a_ratio() {
        let rows = [("a", 1, Some(2.0)), ("b", 2, None), ("a", 3, Some(0.5)), ("a", 4, None)];
        let report = report(rows.map(|(class, m, ratio)| {
            (case(class, m), Outcome::Measured(measured(&case(class, m), ratio)))
        }));
        let expected = json!([{
            "class": "a", "type": "bf16", "sparse": false, "bit_op": null, "activation": null,
            "weights": null, "fast_accumulation": false, "fast_f32": false, "triangle": null,
            "layout": "rc", "shapes": 3, "compared": 2,
            "geometric_mean": 1.0, "worst_ratio": 0.5,
            "worst_shape": { "class": "a", "m": 3, "n": 1000, "k": 1000, "batch": 1 },
        }]);
        assert_eq!(document(&report)["classes"], expected);
    }

    #[test]
    fn a_multiply_add_counts_as_two_operations() {
        let case = case("a", 1_000_000);
        let outcome = Outcome::Measured(measured(&case, Some(4.0)));
        let report = report([(case, outcome)]);
        assert!(report.figures(&report.rows[0]).contains("4.000  ±0.000"));
        let result = &document(&report)["results"][0];
        assert_eq!((&result["tflops"], &result["cublaslt"]["tflops"]), (&json!(2.0), &json!(0.5)));
    }

    #[test]
    fn a_peer_that_fails_leaves_our_figure_and_its_reason() {
        let case = case("a", 1_000_000);
        let report = report([(case.clone(), Outcome::Measured(measured(&case, None)))]);
        let figures = report.figures(&report.rows[0]);
        assert!(
            figures.contains(" 2.0 ") && figures.ends_with("(no peer: it failed)"),
            "{figures}"
        );
        assert_eq!(document(&report)["results"][0]["no_peer"], "it failed");
        assert!(report.finish().is_ok());
    }

    #[test]
    fn named_kernels_are_summarised_apart() {
        let rows = [1.0, 4.0].map(|it| (case("a", 1), measured(&case("a", 1), Some(it))));
        let mut report = report(rows.map(|(case, it)| (case, Outcome::Measured(it))));
        [report.rows[0].named_kernel, report.rows[1].named_kernel] = [Some("one"), Some("other")];
        let means = report.summaries().into_iter().map(|it| (it.named_kernel, it.worst_ratio));
        itertools::assert_equal(means, [(Some("one"), 1.0), (Some("other"), 4.0)]);
    }

    #[test]
    fn a_failed_case_is_recorded_and_fails_the_run() {
        let report = report([(case("a", 1), Outcome::Failed { error: "wrong".into() })]);
        assert_eq!(document(&report)["results"][0]["error"], "wrong");
        assert!(matches!(report.finish(), Err(Failure::Failed(_))));
    }
}
