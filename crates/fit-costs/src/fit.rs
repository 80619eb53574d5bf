//! Least squares on the logarithms of times, over the logarithms of the constants.

use crate::timings::Timing;
use anyhow::{Result, ensure};
use falchion_gemm_device::Constants;
use itertools::Itertools;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt, TerminationReason};
use nalgebra::{DMatrix, DVector, Dyn, Owned};
use std::fmt;

/// A choice that is r times as slow as its shape's best has a weight of 1 / r to this power.
const FOCUS: i32 = 3;
/// The share that counts of an error which all of a shape's choices have, since that changes no rank.
const COMMON_ERROR: f64 = 0.3;
/// Holds a constant near its old value where the timings say little. At 0.05, a factor of e in it
/// costs what an error of 5% in one timing does.
const INERTIA: f64 = 0.05;
/// The step of a finite difference.
const STEP: f64 = 1e-5;

struct Fit<'a> {
    shapes: &'a [Vec<Timing>],
    /// The names of the constants that may change.
    free: &'a [&'a str],
    /// The logarithm of each of those over its old value.
    changes: DVector<f64>,
}

/// The constants that best explain these timings, to three digits, if only the `free` ones change.
pub(crate) fn fit(shapes: &[Vec<Timing>], free: &[&str]) -> Result<Constants> {
    let changes = DVector::zeros(free.len());
    let solver = LevenbergMarquardt::new().with_tol(1e-6).with_scale_diag(false);
    let (fitted, report) = solver.minimize(Fit { shapes, free, changes });
    let ending = report.termination;
    // The model has steps, on which the solver may come to rest without converging.
    let is_at_rest = matches!(ending, TerminationReason::NoImprovementPossible(_));
    ensure!(ending.was_successful() || is_at_rest, "the fit failed: {ending:?}");
    let mut constants = changed(free, &fitted.changes);
    for (_, value) in constants.each_mut() {
        *value = format!("{value:.2e}").parse()?;
    }
    Ok(constants)
}

fn changed(free: &[&str], changes: &DVector<f64>) -> Constants {
    let mut constants = Constants::HOPPER;
    let values = constants.each_mut().filter(|(name, _)| free.contains(name));
    values.zip(changes).for_each(|((_, value), change)| *value *= change.exp());
    constants
}

fn fastest(timings: &[Timing]) -> f64 {
    timings.iter().map(|&(_, time)| time).fold(f64::INFINITY, f64::min)
}

fn log_error((choice, time): &Timing, constants: &Constants) -> f64 {
    // A trial step of the solver may make an estimate negative.
    (choice.estimate_with(constants) / time).max(1e-3).ln()
}

impl Fit<'_> {
    fn residuals_at(&self, changes: &DVector<f64>) -> DVector<f64> {
        let (constants, mut residuals) = (changed(self.free, changes), Vec::new());
        for timings in self.shapes {
            let best = fastest(timings);
            let weighted = |it: &Timing| ((best / it.1).powi(FOCUS), log_error(it, &constants));
            let errors = timings.iter().map(weighted).collect_vec();
            let mean = errors.iter().map(|(weight, error)| weight * error).sum::<f64>()
                / errors.iter().map(|(weight, _)| weight).sum::<f64>();
            let forgiven = (1.0 - COMMON_ERROR) * mean;
            residuals
                .extend(errors.iter().map(|(weight, error)| weight.sqrt() * (error - forgiven)));
        }
        residuals.extend(changes.iter().map(|change| INERTIA * change));
        residuals.into()
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Fit<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, changes: &DVector<f64>) {
        self.changes.copy_from(changes);
    }

    fn params(&self) -> DVector<f64> {
        self.changes.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        Some(self.residuals_at(&self.changes))
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let here = self.residuals_at(&self.changes);
        let column = |index: usize| {
            let mut changes = self.changes.clone();
            changes[index] += STEP;
            (self.residuals_at(&changes) - &here) / STEP
        };
        Some(DMatrix::from_columns(&(0..self.changes.len()).map(column).collect_vec()))
    }
}

/// How well some constants do. A regret is the time of the model's pick over that of the fastest.
#[derive(Debug)]
pub(crate) struct Score {
    mean_regret: f64,
    worst_regret: f64,
    /// The root mean square of the estimates' log errors.
    error: f64,
}

impl Score {
    pub(crate) fn of(shapes: &[Vec<Timing>], constants: &Constants) -> Self {
        let regret = |timings: &Vec<Timing>| {
            let estimates = timings.iter().map(|(it, time)| (it.estimate_with(constants), time));
            let pick = estimates.min_by(|one, other| one.0.total_cmp(&other.0));
            pick.map_or(1.0, |(_, time)| time / fastest(timings))
        };
        let squares = shapes.iter().flatten().map(|it| log_error(it, constants).powi(2));
        Self {
            mean_regret: shapes.iter().map(regret).sum::<f64>() / shapes.len() as f64,
            worst_regret: shapes.iter().map(regret).fold(1.0, f64::max),
            error: (squares.sum::<f64>() / shapes.iter().flatten().count() as f64).sqrt(),
        }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mean_regret, worst_regret, error } = self;
        let error = 100.0 * error;
        write!(f, "regret {mean_regret:.3} mean, {worst_regret:.3} worst; error {error:.1}%")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timings::{self, Problem};
    use falchion::Choice;
    use fastrand::Rng;

    const PROBLEM: &str = "sms,operand,output,layout,batch,m,n,k,bias,activation,residual";

    fn choices(cells: &str) -> Vec<Choice> {
        let text = format!("{PROBLEM}\n{cells}");
        let mut rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize::<Problem>();
        rows.next().unwrap().unwrap().choices().unwrap()
    }

    /// The table of a GPU that follows the model with these constants, give or take 1%.
    fn table(truth: &Constants, random: &mut Rng) -> String {
        let mut table = format!("{PROBLEM},kernel,transposed,tiling,schedule,microseconds\n");
        for _ in 0..100 {
            let [m, n, k] = [(); 3].map(|()| 16 * 256f64.powf(random.f64()) as usize);
            let [bias, residual] = [random.u8(..2), random.u8(..2)];
            let cells = format!("132,bf16,bf16,rc,1,{m},{n},{k},{bias},,{residual}");
            for it in choices(&cells).iter().take(16) {
                let time = it.estimate_with(truth) * (0.99 + 0.02 * random.f64());
                let (kernel, transposed) = (it.kernel().name(), u8::from(it.is_transposed()));
                let tiling = it.tiling().iter().join("");
                table +=
                    &format!("{cells},{kernel},{transposed},{tiling},{},{time}\n", it.schedule());
            }
        }
        table + "132,bf16,bf16,rc,1,64,64,64,0,,0,withdrawn,0,,whole,1.0\n"
    }

    #[test]
    fn a_fit_does_not_see_the_factors_of_a_sustained_load() {
        let planned_over_fitted = |extents: &str| {
            let choices = choices(&format!("132,bf16,bf16,rc,1,{extents},0,,0"));
            let it = choices.iter().find(|it| it.kernel().name().contains("pingpong")).unwrap();
            it.estimate().as_secs_f64() * 1e6 / it.estimate_with(&Constants::HOPPER)
        };
        let [one_wave, many] = ["1024,1024,4096", "8192,8192,4096"].map(planned_over_fitted);
        assert!((one_wave - 1.0).abs() < 1e-3 && many < 0.995, "{one_wave}, {many}");
    }

    #[test]
    fn it_learns_a_gpu_whose_constants_are_all_different() {
        let (mut truth, mut random) = (Constants::HOPPER, Rng::with_seed(1));
        truth.each_mut().for_each(|(_, value)| *value *= 2f64.powf(2.0 * random.f64() - 1.0));
        let (shapes, skipped) = timings::read(&table(&truth, &mut random)).unwrap();
        assert_eq!((shapes.len(), skipped), (100, 1));

        let (training, held_out) = shapes.split_at(70);
        let all = truth.each_mut().map(|(name, _)| name).collect_vec();
        let mut fitted = fit(training, &all).unwrap();
        let [before, after] = [Constants::HOPPER, fitted].map(|it| Score::of(held_out, &it));
        println!("{before}\n{after}");
        assert!(before.error > 0.05 && after.error < 0.02, "{before}, and then {after}");
        assert!(after.mean_regret < 1.01 && after.worst_regret < 1.05, "{after}");

        let unseen =
            |it: &mut Constants| it.each_mut().find(|it| it.0 == "wmma_rate").map(|it| *it.1);
        assert_eq!(unseen(&mut fitted), unseen(&mut { Constants::HOPPER }));
    }
}
