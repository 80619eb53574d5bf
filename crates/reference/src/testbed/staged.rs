//! A case whose matrices are on a device.

use super::{
    Case, Factors, Failure, Fill, Placement, Side,
    case::Role,
    guarded::{Guarded, Mirrored, Padding},
    multiplicand::StagedOperand,
};
use crate::Expected;
use falchion_arch::Launch;
use falchion_array::Shape;
use falchion_gemm_device::{Choice, Error, Gemm, Multiplicand, Plan};
use falchion_numeric::{ElementType, Number};
use falchion_runtime::{Device, Stream, Workspace};
use fastrand::Rng;

/// A [`Case`] whose matrices are on a device.
#[derive(Debug)]
pub struct StagedCase<'a> {
    inputs: Inputs<'a>,
    d: Mirrored,
}

/// Apart from D, so that a `Gemm` can borrow them while D is written.
#[derive(Debug)]
struct Inputs<'a> {
    case: Case<'a>,
    a: StagedOperand,
    b: StagedOperand,
    c: Option<Mirrored>,
    factors: Vec<(Role, Mirrored)>,
}

impl<'a> Case<'a> {
    /// Runs it with operands of type `T` and an output of type `D`, checks every element against
    /// the oracle, and returns D in row-major order.
    pub fn run<T: Number, D: Number>(&self, device: &Device) -> Result<Vec<D>, Failure> {
        let d = self.run_as(device, [T::TYPE, T::TYPE, D::TYPE])?;
        Ok(d.into_iter().map(f64::convert).collect())
    }

    /// As [`run`](Self::run), with the `types` of A, B and D given as values. A complex element is its two parts.
    pub fn run_as(&self, device: &Device, types: [ElementType; 3]) -> Result<Vec<f64>, Failure> {
        let mut staged = self.stage(device, types)?;
        staged.run()?;
        staged.check()
    }

    /// Puts its matrices on `device`, with these `types` of A, B and D, for a test that plans and
    /// launches in a way of its own.
    ///
    /// # Panics
    /// If no GEMM has a matrix of one of its types.
    pub fn stage(
        &self,
        device: &Device,
        types: [ElementType; 3],
    ) -> Result<StagedCase<'a>, Failure> {
        StagedCase::new(*self, device, types)
    }
}

impl<'a> StagedCase<'a> {
    fn new(
        case: Case<'a>,
        device: &Device,
        [type_a, type_b, type_d]: [ElementType; 3],
    ) -> Result<Self, Failure> {
        let ([m, n, _], mut random) = (case.extents, Rng::with_seed(case.seed));
        let a = StagedOperand::new(device, &case, Side::A, type_a, &mut random)?;
        let b = StagedOperand::new(device, &case, Side::B, type_b, &mut random)?;
        let mut upload = |element, [rows, columns]: [usize; 2], placement, padding, fill| {
            let shape = Shape { batch: case.batch, rows, columns };
            let mut host = Guarded::new(element, shape, placement, padding);
            if let Some(fill) = fill {
                host.fill(Fill::source(fill, host.format(), random.fork()));
            }
            host.upload(device)
        };

        let (c, fill_d) = match case.c {
            Some((fill, Some(placement))) => {
                let element = case.c_type.unwrap_or(type_d);
                (Some(upload(element, [m, n], placement, Padding::Poison, Some(fill))?), None)
            }
            Some((fill, None)) => (None, Some(fill)),
            None => (None, None),
        };
        let d = upload(type_d, [m, n], case.placements[2], Padding::Sentinel, fill_d)?;
        let mut factors = Vec::new();
        for role in Role::ALL {
            let (element, extents, fill) = match case.factors[role as usize] {
                Some(Factors::PerTensor(element, fill)) => (element, [1, 1], fill),
                Some(Factors::PerRow(element, fill)) => (element, [m, 1], fill),
                Some(Factors::PerColumn(element, fill)) => (element, [1, n], fill),
                None => continue,
            };
            let matrix = upload(element, extents, Placement::ROWS, Padding::Poison, Some(fill))?;
            factors.push((role, matrix));
        }
        Ok(Self { inputs: Inputs { case, a, b, c, factors }, d })
    }

    /// A or B.
    pub fn multiplicand(&self, side: Side) -> Result<Multiplicand<'_>, Error> {
        Ok(if side == Side::A { &self.inputs.a } else { &self.inputs.b }.multiplicand()?)
    }

    /// All that the case asks for, but D.
    pub fn gemm(&self) -> Result<Gemm<'_>, Error> {
        self.inputs.gemm()
    }

    /// As [`gemm`](Self::gemm), with other operands.
    pub fn gemm_of<'m>(
        &'m self,
        a: Multiplicand<'m>,
        b: Multiplicand<'m>,
    ) -> Result<Gemm<'m>, Error> {
        self.inputs.gemm_of(a, b)
    }

    /// Computes D, and waits for it.
    pub fn run(&mut self) -> Result<(), Error> {
        let gemm = self.inputs.gemm()?;
        gemm.run(self.d.view_mut()?)
    }

    /// Queues it on `stream`.
    pub fn launch_on(&mut self, stream: &Stream) -> Result<(), Error> {
        self.inputs.gemm()?.launch(self.d.view_mut()?, stream)
    }

    /// Plans it.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.gemm()?.plan(self.d.view()?)
    }

    /// Every way to compute it that a plan weighs.
    pub fn choices(&self) -> Result<Vec<Choice>, Error> {
        self.gemm()?.choices(self.d.view()?)
    }

    /// Every kernel that a GEMM of its types may launch.
    pub fn kernels(&self) -> Result<Vec<&'static Launch>, Error> {
        self.gemm()?.kernels(self.d.view()?)
    }

    /// Plans it by timing the likeliest of those.
    pub fn tune(&self) -> Result<Plan, Error> {
        self.gemm()?.tune(self.d.view()?)
    }

    /// Queues it under `plan`, which may be another case's.
    pub fn launch(&mut self, plan: &Plan, workspace: &mut Workspace) -> Result<(), Error> {
        let gemm = self.inputs.gemm()?;
        plan.launch(&gemm, self.d.view_mut()?, workspace)
    }

    /// Checks every element of D against the oracle, and all around them, and returns them in
    /// row-major order.
    pub fn check(&self) -> Result<Vec<f64>, Failure> {
        let d = self.d.download()?;
        self.expected().check(d.operand())?;
        d.into_elements()
    }

    fn expected(&self) -> Expected<'_> {
        let Inputs { case, a, b, c, factors } = &self.inputs;
        let mut expected = Expected::new(a.operand(), b.operand()).alpha(case.alpha);
        if case.c.is_some() {
            expected = expected.c(c.as_ref().unwrap_or(&self.d).host.operand(), case.beta);
        }
        for (role, matrix) in factors {
            let factors = matrix.host.operand();
            expected = match role {
                Role::Alpha => expected.alpha_from(factors),
                Role::Beta => expected.beta_from(factors),
                Role::RowScales => expected.row_scales(factors),
                Role::ColumnScales => expected.column_scales(factors),
                Role::Bias => expected.bias(factors),
            };
        }
        expected = case.activation.map_or(expected, |it| expected.activation(it));
        expected = case.limits.map_or(expected, |[least, most]| expected.clamp(least, most));
        if case.rounds_to_tf32 {
            expected = expected.tf32();
        }
        if case.is_fast_f32 {
            expected = expected.fast_f32();
        }
        expected =
            case.triangle.map_or(expected, |it| expected.triangle(it, self.d.host.operand()));
        if case.accumulates_fast {
            expected = expected.fast_accumulation();
        }
        case.bit_op.map_or(expected, |bit_op| expected.bit_op(bit_op))
    }
}

impl Inputs<'_> {
    fn gemm(&self) -> Result<Gemm<'_>, Error> {
        self.gemm_of(self.a.multiplicand()?, self.b.multiplicand()?)
    }

    fn gemm_of<'m>(&'m self, a: Multiplicand<'m>, b: Multiplicand<'m>) -> Result<Gemm<'m>, Error> {
        let case = &self.case;
        let mut gemm = Gemm::new(a, b).alpha(case.alpha);
        if case.c.is_some() {
            gemm = match &self.c {
                Some(c) => gemm.c(c.view()?),
                None => gemm.accumulate(),
            }
            .beta(case.beta);
        }
        for (role, matrix) in &self.factors {
            let factors = matrix.view()?;
            gemm = match role {
                Role::Alpha => gemm.alpha_from(factors),
                Role::Beta => gemm.beta_from(factors),
                Role::RowScales => gemm.row_scales(factors),
                Role::ColumnScales => gemm.column_scales(factors),
                Role::Bias => gemm.bias(factors),
            };
        }
        gemm = case.activation.map_or(gemm, |activation| gemm.activation(activation));
        gemm = case.limits.map_or(gemm, |[least, most]| gemm.clamp(least, most));
        if case.rounds_to_tf32 {
            gemm = gemm.tf32();
        }
        if case.is_fast_f32 {
            gemm = gemm.fast_f32();
        }
        gemm = case.triangle.map_or(gemm, |it| gemm.triangle(it));
        if case.accumulates_fast {
            gemm = gemm.fast_accumulation();
        }
        let gemm = case.bit_op.map_or(gemm, |bit_op| gemm.bit_op(bit_op));
        let gemm = case.kernel.map_or(gemm, |name| gemm.kernel(name));
        let gemm = case.schedule.map_or(gemm, |schedule| gemm.schedule(schedule));
        let gemm = case.tiling.map_or(gemm, |tiling| gemm.tiling(tiling));
        Ok(case.choice.map_or(gemm, |choice| gemm.choice(choice)))
    }
}
