//! Problems drawn at random from all that a kernel takes, against the oracle and amid guard bytes.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, Family, ROWS, Subject, Usage, split_k},
};
use falchion::{
    Activation::*, Backend, Complex, Device, ElementType, EmulatorOptions, Schedule, Triangle,
};
use falchion_reference::{Case, Factors, Fill::SmallIntegers, Placement, Side};
use fastrand::Rng;
use std::env;

/// For each kernel. The first makes over 20,000 for the catalogue.
const CASES_ON_A_GPU: u64 = 330;
const CASES_ON_THE_EMULATOR: u64 = 10;

pub(super) fn any_problem_agrees_with_the_oracle(subject: Subject) -> Outcome {
    agrees_with_the_oracle(subject, subject.sized(CASES_ON_A_GPU, CASES_ON_THE_EMULATOR), &[None])
}

/// In the `usual` number of problems, each of which writes one of `triangles`.
pub(super) fn agrees_with_the_oracle(
    subject: Subject,
    usual: u64,
    triangles: &[Option<Triangle>],
) -> Outcome {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>()).transpose();
    let first = number("FALCHION_TEST_SEED")?.unwrap_or(0);
    for seed in first..first + number("FALCHION_TEST_CASES")?.unwrap_or(usual) {
        // Each kernel gets problems of its own, so that between them they try many more.
        let mut draw = Draw { random: Rng::with_seed(subject.random().u64(..) ^ seed), subject };
        let triangle = draw.one_of(triangles);
        let (device, usage, case) = (draw.device(), draw.usage(), draw.case(triangle));
        let any_output = draw.one_of(subject.outputs());
        let output = draw.one_of(&[subject.usual(), subject.wide(), any_output]);
        let subject = Subject { device: &device, usage };
        let outcome = match draw.one_in(2) {
            true => subject.run(case, output).map(drop),
            false => launch_on_other_matrices(subject, case, output),
        };
        outcome.map_err(|error| format!("with FALCHION_TEST_SEED={seed}: {error}"))?;
    }
    Ok(())
}

/// The planned matrices hold other values, and are freed before the launch.
fn launch_on_other_matrices(subject: Subject, case: Case, output: ElementType) -> Outcome {
    let mut staged = subject.stage(case, output)?;
    let plan = subject.stage(case.seed(0), output)?.plan()?;
    staged.launch(&plan, &mut plan.workspace(&subject.device.default_stream())?)?;
    Ok(staged.check().map(drop).map_err(|failure| format!("{failure}\nin {case:?}"))?)
}

struct Draw<'a> {
    random: Rng,
    subject: Subject<'a>,
}

impl Draw<'_> {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// The emulator poses as any GPU that runs the kernel, with any order of threads.
    fn device(&mut self) -> Device {
        if self.subject.device.info().backend == Backend::Cuda {
            return self.subject.device.clone();
        }
        loop {
            let (major, minor) = self.one_of(&[(7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (12, 0)]);
            let options = EmulatorOptions::default().capability(major, minor);
            let options = options.multiprocessors(self.random.u32(2..=7));
            let device = Device::emulator_with(options.seed(self.random.u64(..)));
            if self.subject.kernel.runs_on(device.info()) {
                return device;
            }
        }
    }

    fn usage(&mut self) -> Usage {
        let sparse = self.subject.sparse.map(|_| self.one_of(&[Side::A, Side::B]));
        let (whole, split) = (Some(Schedule::Whole), Some(split_k(self.random.u32(2..=5))));
        let schedule = self.one_of(&[None, whole, Some(Schedule::StreamK), split]);
        Usage { sparse, schedule, ..self.one_of(&self.subject.variants()) }
    }

    fn case(&mut self, triangle: Option<Triangle>) -> Case<'static> {
        let [rows, columns, step] = self.subject.kernel.tile().map(|extent| extent as usize);
        let m = self.extent(360, rows);
        let n = if triangle.is_some() { m } else { self.extent(360, columns) };
        let k = self.extent(self.subject.sized(8, 3) * step.max(60), step);
        // The oracle's time grows with all four.
        let batch = if m * n * k > 1 << 22 { 1 } else { self.one_of(&[1, 1, 2, 3]) };
        let (a, b, d) = (self.input([m, k]), self.input([k, n]), self.placement([m, n]));
        let case = Case::new(m, n, k).batch(batch).place(a, b, d).seed(self.random.u64(..));
        let case = triangle.map_or(case, |it| case.triangle(it));
        let case = case.conjugate(self.has_imaginary_part(), self.has_imaginary_part());
        if self.one_in(4) { case } else { self.epilogue(case, [m, n]) }
    }

    /// Half of the time, for complex operands.
    fn has_imaginary_part(&mut self) -> bool {
        self.subject.family() == Family::Complex && self.one_in(2)
    }

    fn factor(&mut self, reals: &[f64]) -> Complex<f64> {
        let im = if self.has_imaginary_part() { self.one_of(reals) } else { 0.0 };
        Complex::new(self.one_of(reals), im)
    }

    /// Log-uniform up to `most`, or else at the edge of a `tile`, or of a vector, or zero.
    fn extent(&mut self, most: usize, tile: usize) -> usize {
        let any = (most as f32).powf(self.random.f32()) as usize;
        match self.random.u32(..40) {
            0 => 0,
            1..8 if tile <= most => {
                any.next_multiple_of(tile).min(most / tile * tile) + self.random.usize(..3) - 1
            }
            8..24 => any.next_multiple_of(16),
            _ => any,
        }
    }

    /// One in which no two elements share a place.
    fn placement(&mut self, [rows, columns]: [usize; 2]) -> Placement {
        let offset = self.one_of(&[0, 0, 0, 1, 4, 16]);
        if !self.subject.is_packed() && self.one_in(8) {
            let (near, gap) = (self.random.usize(1..=3), self.random.usize(..20));
            let across =
                Placement::strided(rows * (near * columns + gap), near * columns + gap, near);
            let down = Placement::strided(columns * (near * rows + gap), near, near * rows + gap);
            return self.one_of(&[across, down]).offset(offset);
        }
        let order = self.one_of(&[ROWS, COLUMNS, ROWS.in_bytes(), COLUMNS.in_bytes()]);
        order.padded_to(self.one_of(&[1, 4, 16, 64])).offset(offset)
    }

    fn input(&mut self, extents: [usize; 2]) -> Placement {
        let placement = self.placement(extents);
        if self.one_in(5) { placement.broadcast() } else { placement }
    }

    fn epilogue(&mut self, case: Case<'static>, extents: [usize; 2]) -> Case<'static> {
        let (beta, c) = (self.factor(&[0.0, 1.0, 3.0, -0.5]), self.input(extents));
        let (own, c_type) = (case.c(beta, SmallIntegers, c), self.stored_type());
        let mut case = match self.random.u32(..6) {
            0 => own.c_type(c_type),
            1 => own.beta_from(self.factors()),
            2 => case.accumulate(beta, SmallIntegers),
            _ => case,
        };
        case = match self.one_in(6) {
            true => case.alpha_from(self.factors()),
            false => case.alpha(self.factor(&[1.0, 1.0, -2.0, 0.25, 0.0])),
        };
        if self.one_in(4) {
            case = case.row_scales(Factors::PerRow(self.stored_type(), SmallIntegers));
        }
        if self.one_in(4) {
            case = case.column_scales(Factors::PerColumn(self.stored_type(), SmallIntegers));
        }
        if self.one_in(2) {
            case = case.bias(self.factors());
        }
        if self.subject.family() == Family::Complex {
            return case;
        }
        if self.one_in(2) {
            let curves = [Relu, Relu, LeakyRelu(0.25), Gelu, GeluTanh, Sigmoid, Silu, Tanh];
            case = case.activation(self.one_of(&curves));
        }
        if self.one_in(5) { case.clamp(-6.0, 100.0) } else { case }
    }

    fn stored_type(&mut self) -> ElementType {
        self.one_of(self.subject.outputs())
    }

    fn factors(&mut self) -> Factors<'static> {
        let kinds = [Factors::PerTensor, Factors::PerRow, Factors::PerColumn];
        self.one_of(&kinds)(self.stored_type(), SmallIntegers)
    }
}
