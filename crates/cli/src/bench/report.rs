//! The results: a table that grows as they come, a summary by class, and JSON.

use super::{
    case::{Case, OperandOrders, Problem, as_text},
    statistics::{Quartiles, geometric_mean, median},
};
use crate::failure::{Failure, say};
use anyhow::anyhow;
use falchion::ElementType;
use itertools::Itertools;
use serde::Serialize;

/// What the figures were measured on.
#[derive(Debug, Serialize)]
pub(super) struct Setting {
    pub(super) card: String,
    /// The newest CUDA version that the driver supports.
    pub(super) driver: String,
    /// The version of cuBLASLt, if it could be loaded.
    pub(super) cublaslt: Option<String>,
}

/// The typical speed of one side.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Speed {
    microseconds: f64,
    tflops: f64,
}

impl Speed {
    /// From the seconds that a launch took in each round.
    pub(super) fn of(problem: &Problem, rounds: &[f64]) -> Self {
        let seconds = median(rounds.iter().copied());
        Self { microseconds: seconds * 1e6, tflops: problem.operations() / seconds / 1e12 }
    }
}

/// cuBLASLt's side of a case.
#[derive(Debug, Serialize)]
pub(super) struct Peer {
    #[serde(flatten)]
    pub(super) speed: Speed,
    /// Which of its suggestions was fastest, from 0.
    pub(super) heuristic: usize,
    /// Its time over ours, round by round: above 1, we are faster.
    pub(super) ratio: Quartiles,
    /// How its output failed the check that ours passed.
    pub(super) mismatch: Option<String>,
}

/// A case that ran, and whose output was right.
#[derive(Debug, Serialize)]
pub(super) struct Measurement {
    pub(super) kernel: &'static str,
    #[serde(flatten)]
    pub(super) speed: Speed,
    /// What one planned launch costs the host.
    pub(super) host_microseconds: f64,
    pub(super) operand_sets: usize,
    pub(super) launches_per_round: usize,
    pub(super) cublaslt: Option<Peer>,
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
    #[serde(flatten)]
    outcome: Outcome,
}

impl Row {
    fn group(&self) -> (&str, ElementType, OperandOrders) {
        (&self.case.problem.class, self.case.element, self.case.layout)
    }

    fn ratio(&self) -> Option<f64> {
        match &self.outcome {
            Outcome::Measured(measured) => Some(measured.cublaslt.as_ref()?.ratio.median),
            Outcome::Failed { .. } => None,
        }
    }
}

/// The ratios of one class in one type and layout.
#[derive(Debug, Serialize)]
struct Summary<'a> {
    class: &'a str,
    #[serde(rename = "type", serialize_with = "as_text")]
    element: ElementType,
    #[serde(serialize_with = "as_text")]
    layout: OperandOrders,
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
    shape_width: usize,
}

impl Report {
    /// Prints the setting and the head of the table.
    pub(super) fn start(setting: Setting, cases: &[Case]) -> Result<Self, Failure> {
        let width = |title: &str, cell: fn(&Problem) -> String| {
            cases.iter().map(|case| cell(&case.problem).chars().count()).fold(title.len(), Ord::max)
        };
        let class_width = width("class", |problem| problem.class.clone());
        let shape_width = width("m x n x k", Problem::to_string);
        let peer = match &setting.cublaslt {
            Some(version) => format!("cuBLASLt {version}"),
            None => "cuBLASLt could not be loaded, so these are Falchion's rates alone".into(),
        };
        say!("{}, driver for CUDA {}, {peer}\n", setting.card, setting.driver)?;
        say!(
            "{:class_width$}  type  layout  {:shape_width$}         µs  TFLOP/s  \
             cuBLASLt µs  TFLOP/s  ratio  spread  host µs  kernel",
            "class",
            "m x n x k",
        )?;
        Ok(Self { setting, rows: Vec::new(), class_width, shape_width })
    }

    /// Records and prints one case.
    pub(super) fn add(
        &mut self,
        case: &Case,
        result: anyhow::Result<Measurement>,
    ) -> Result<(), Failure> {
        let outcome = match result {
            Ok(measurement) => Outcome::Measured(measurement),
            Err(error) => Outcome::Failed { error: format!("{error:#}") },
        };
        let Self { class_width, shape_width, .. } = *self;
        let Case { problem, element, layout } = case;
        let (class, figures) = (&problem.class, figures(&outcome));
        self.rows.push(Row { case: case.clone(), outcome });
        say!("{class:class_width$}  {element:4}  {layout:6}  {problem:shape_width$}  {figures}")
    }

    /// Prints the summary, and fails if any case did.
    pub(super) fn finish(&self) -> Result<(), Failure> {
        let (summaries, width) = (self.summaries(), self.class_width);
        if !summaries.is_empty() {
            say!("\n{:width$}  type  layout  compared  geometric mean  worst", "class")?;
        }
        for summary in summaries {
            let Summary { class, element, layout, geometric_mean, worst_ratio, .. } = summary;
            let compared = format!("{} of {}", summary.compared, summary.shapes);
            say!(
                "{class:width$}  {element:4}  {layout:6}  {compared:>8}  {geometric_mean:14.3}  \
                 {worst_ratio:.3} at {}",
                summary.worst_shape
            )?;
        }
        match self.rows.iter().filter(|row| matches!(row.outcome, Outcome::Failed { .. })).count() {
            0 => Ok(()),
            failed => Err(Failure::Failed(anyhow!("{failed} of {} cases failed", self.rows.len()))),
        }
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
        let summarise = |group @ (class, element, layout)| {
            let rows = self.rows.iter().filter(|row| row.group() == group).collect_vec();
            let ratios = rows.iter().filter_map(|row| Some((row.ratio()?, &row.case.problem)));
            let ratios = ratios.collect_vec();
            let &(worst_ratio, worst_shape) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(Summary {
                class,
                element,
                layout,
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

/// The columns that follow the shape.
fn figures(outcome: &Outcome) -> String {
    let Measurement { kernel, speed, host_microseconds, cublaslt, .. } = match outcome {
        Outcome::Measured(measurement) => measurement,
        Outcome::Failed { error } => return format!("FAILED: {error}"),
    };
    let ours = format!("{:9.2}  {:7.1}", speed.microseconds, speed.tflops);
    let theirs = match cublaslt {
        Some(Peer { speed: Speed { microseconds, tflops }, ratio, .. }) => {
            let (ratio, spread) = (ratio.median, ratio.spread());
            format!("{microseconds:11.2}  {tflops:7.1}  {ratio:5.3}  ±{spread:5.3}")
        }
        None => format!("{0:>11}  {0:>7}  {0:>5}  {0:>6}", "-"),
    };
    let remark = match cublaslt.as_ref().and_then(|peer| peer.mismatch.as_ref()) {
        Some(mismatch) => format!("  (cuBLASLt's output fails the check: {mismatch})"),
        None => String::new(),
    };
    format!("{ours}  {theirs}  {host_microseconds:7.2}  {kernel}{remark}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn case(class: &str, m: usize) -> Case {
        let problem = Problem { class: class.into(), m, n: 1000, k: 1000, batch: 1 };
        Case { problem, element: ElementType::Bf16, layout: OperandOrders::Rc }
    }

    /// A launch takes us one second, and cuBLASLt `ratio` seconds.
    fn measured(case: &Case, ratio: Option<f64>) -> Measurement {
        let peer = |ratio| Peer {
            speed: Speed::of(&case.problem, &[ratio]),
            heuristic: 0,
            ratio: Quartiles::of([ratio]),
            mismatch: None,
        };
        Measurement {
            kernel: "kernel",
            speed: Speed::of(&case.problem, &[1.0]),
            host_microseconds: 3.0,
            operand_sets: 2,
            launches_per_round: 20,
            cublaslt: ratio.map(peer),
        }
    }

    fn report(results: impl IntoIterator<Item = (Case, Outcome)>) -> Report {
        Report {
            setting: Setting { card: "card".into(), driver: "13.0".into(), cublaslt: None },
            rows: results.into_iter().map(|(case, outcome)| Row { case, outcome }).collect(),
            class_width: 0,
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
            "class": "a", "type": "bf16", "layout": "rc", "shapes": 3, "compared": 2,
            "geometric_mean": 1.0, "worst_ratio": 0.5,
            "worst_shape": { "class": "a", "m": 3, "n": 1000, "k": 1000, "batch": 1 },
        }]);
        assert_eq!(document(&report)["classes"], expected);
    }

    #[test]
    fn a_multiply_add_counts_as_two_operations() {
        let case = case("a", 1_000_000);
        let outcome = Outcome::Measured(measured(&case, Some(4.0)));
        assert!(figures(&outcome).contains("4.000  ±0.000"));
        let result = &document(&report([(case, outcome)]))["results"][0];
        assert_eq!((&result["tflops"], &result["cublaslt"]["tflops"]), (&json!(2.0), &json!(0.5)));
    }

    #[test]
    fn a_failed_case_is_recorded_and_fails_the_run() {
        let report = report([(case("a", 1), Outcome::Failed { error: "wrong".into() })]);
        assert_eq!(document(&report)["results"][0]["error"], "wrong");
        assert!(matches!(report.finish(), Err(Failure::Failed(_))));
    }
}
