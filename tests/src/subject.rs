//! One kernel of the catalogue, in one of the ways in which it can be used.

use crate::harness::Outcome;
use falchion::{
    Activation, Backend, BitOp, Device, ElementType, ElementType::*, KernelInfo, Number, Schedule,
};
use falchion_reference::{Case, Fill, Placement, Side, StagedCase};
use fastrand::Rng;

pub(crate) const ROWS: Placement = Placement::ROWS;
pub(crate) const COLUMNS: Placement = Placement::COLUMNS;

/// The kinds of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Float,
    Complex,
    Float8,
    Integer,
    Bits,
}

/// A kernel, with a choice made wherever it offers one.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) kernel: &'static KernelInfo,
    /// What A and B are stored as.
    pub(crate) operands: [ElementType; 2],
    pub(crate) bit_op: Option<BitOp>,
    pub(crate) sparse: Option<Side>,
    /// If there is none, the cost model chooses.
    pub(crate) schedule: Option<Schedule>,
}

impl Usage {
    /// With the first of each choice.
    pub(crate) fn of(kernel: &'static KernelInfo) -> Self {
        let stored = match kernel.operand_types()[0] {
            Tf32 => F32,
            element => element,
        };
        let (bit_op, sparse) = (kernel.bit_ops().first(), kernel.is_sparse().then_some(Side::A));
        let schedule = Some(Schedule::Whole);
        Self { kernel, operands: [stored; 2], bit_op: bit_op.copied(), sparse, schedule }
    }

    /// Each pair of operand types, or each way of combining bits.
    pub(crate) fn variants(self) -> Vec<Self> {
        match (self.kernel.operand_types(), self.kernel.bit_ops()) {
            ([_], []) => vec![self],
            (types, []) => {
                let pairs = types.iter().flat_map(|&a| types.iter().map(move |&b| [a, b]));
                pairs.map(|operands| Self { operands, ..self }).collect()
            }
            (_, bit_ops) => bit_ops.iter().map(|&op| Self { bit_op: Some(op), ..self }).collect(),
        }
    }

    pub(crate) fn family(self) -> Family {
        match self.operands[0] {
            F16 | Bf16 | F32 | F64 => Family::Float,
            C32 | C64 => Family::Complex,
            E4m3 | E5m2 => Family::Float8,
            S8 | U8 | S4 | U4 => Family::Integer,
            B1 => Family::Bits,
            other => panic!("no test runs {} on its {other} operands", self.kernel.name()),
        }
    }

    pub(crate) fn sums_integers(self) -> bool {
        matches!(self.family(), Family::Integer | Family::Bits)
    }

    pub(crate) fn is_packed(self) -> bool {
        self.operands[0].bits() < 8
    }

    pub(crate) fn is_tf32(self) -> bool {
        self.kernel.operand_types() == [Tf32]
    }

    /// Every type that C and D may have.
    pub(crate) fn outputs(self) -> &'static [ElementType] {
        match self.operands[0] {
            F64 => &[F64],
            C32 => &[C32],
            C64 => &[C64],
            _ if self.sums_integers() => &[S32, S8, U8, F16, Bf16, F32],
            _ => &[F16, Bf16, F32],
        }
    }

    /// `element`, if an output may have that type, and otherwise the one that it may have.
    pub(crate) fn stored(self, element: ElementType) -> ElementType {
        if self.outputs().contains(&element) { element } else { self.outputs()[0] }
    }

    /// The output that is most like the operands.
    pub(crate) fn narrow(self) -> ElementType {
        match self.family() {
            Family::Float | Family::Complex => self.operands[0],
            Family::Float8 => Bf16,
            Family::Integer | Family::Bits => S8,
        }
    }

    /// The output that holds every sum.
    pub(crate) fn wide(self) -> ElementType {
        if self.sums_integers() { S32 } else { self.float() }
    }

    /// The narrow output and the wide one, or the one that is both.
    pub(crate) fn narrow_and_wide(self) -> Vec<ElementType> {
        let mut outputs = vec![self.narrow(), self.wide()];
        outputs.dedup();
        outputs
    }

    /// The output that most callers take, and so the one with the writer's fastest path.
    pub(crate) fn usual(self) -> ElementType {
        if self.sums_integers() { self.wide() } else { self.narrow() }
    }

    /// The widest float that it reads or writes.
    pub(crate) fn float(self) -> ElementType {
        if self.operands[0].bits() > 32 { self.operands[0] } else { F32 }
    }

    /// The elements in 16 bytes of an operand.
    pub(crate) fn unit(self) -> usize {
        128 / self.operands[0].bits()
    }

    /// The k of one step of the main loop.
    pub(crate) fn step(self) -> usize {
        self.kernel.tile()[2] as usize
    }

    /// The k that fills every stage, and then the first again.
    pub(crate) fn past_the_pipeline(self) -> usize {
        self.step() * (self.kernel.stages() as usize + 1)
    }

    /// The value whose term with x is x.
    pub(crate) fn identity(self) -> f64 {
        if self.bit_op == Some(BitOp::Xor) { 0.0 } else { 1.0 }
    }

    /// `value`, wrapped round to a whole number that the operands hold.
    pub(crate) fn wrapped(self, value: usize) -> f64 {
        let bits = self.operands[0].bits();
        (value % if bits > 8 { 256 } else { 1 << bits.min(3) }) as f64
    }

    /// A GEMM whose terms are all 1, but for those that a sparse operand drops.
    pub(crate) fn ones(self, m: usize, n: usize, k: usize) -> Case<'static> {
        Case::new(m, n, k).fill(Fill::Constant(1.0), Fill::Constant(self.identity()))
    }

    /// Whether [`ones`](Self::ones) has a term at this place along k.
    pub(crate) fn has_term(self, place: usize) -> bool {
        self.sparse.is_none() || matches!(place % 4, 0 | 3)
    }

    pub(crate) fn sum_of_ones(self, k: usize) -> f64 {
        (0..k).filter(|&place| self.has_term(place)).count() as f64
    }

    /// A k at which [`ones`](Self::ones) sums to `terms`.
    pub(crate) fn depth_for(self, terms: usize) -> usize {
        if self.sparse.is_some() { 2 * terms } else { terms }
    }

    /// Random numbers of the kernel's own.
    pub(crate) fn random(self) -> Rng {
        let mix = |seed: u64, byte| seed.rotate_left(7) ^ u64::from(byte);
        Rng::with_seed(self.kernel.name().bytes().fold(0, mix))
    }

    fn pin(self, case: Case) -> Case {
        let case = case.kernel(self.kernel.name());
        let case = if self.is_tf32() { case.tf32() } else { case };
        let case =
            if self.kernel.has_fast_accumulation() { case.fast_accumulation() } else { case };
        let case = if self.kernel.is_fast_f32() { case.fast_f32() } else { case };
        let case = self.bit_op.map_or(case, |bit_op| case.bit_op(bit_op));
        let case = self.schedule.map_or(case, |schedule| case.schedule(schedule));
        self.sparse.map_or(case, |side| case.sparse(side))
    }

    /// `case` with an `activation`, if the operands can have one.
    pub(crate) fn activated(self, case: Case, activation: Activation) -> Case {
        if self.family() == Family::Complex { case } else { case.activation(activation) }
    }
}

/// A usage of a kernel, on one device.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) device: &'a Device,
    pub(crate) usage: Usage,
}

impl std::ops::Deref for Subject<'_> {
    type Target = Usage;

    fn deref(&self) -> &Usage {
        &self.usage
    }
}

impl Subject<'_> {
    pub(crate) fn with(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    pub(crate) fn scheduled(self, schedule: Schedule) -> Self {
        self.with(Usage { schedule: Some(schedule), ..self.usage })
    }

    /// The first on a GPU, and on the emulator the second.
    pub(crate) fn sized<S>(self, full: S, shrunk: S) -> S {
        if self.device.info().backend == Backend::Cuda { full } else { shrunk }
    }

    /// `rows`, or for an emulated `gemv` the few that it is meant for. Each costs it a pass of the whole block.
    pub(crate) fn rows(self, rows: usize) -> usize {
        if self.kernel.name().contains("gemv") { self.sized(rows, 4) } else { rows }
    }

    /// All the `cases` on a GPU, or with `FALCHION_TEST_ALL` set. Otherwise a third of them, to
    /// save the emulator's time: another third for each kernel, so that none goes untried.
    pub(crate) fn share<T>(self, cases: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut cases = Vec::from_iter(cases);
        if self.sized(false, std::env::var_os("FALCHION_TEST_ALL").is_none()) {
            self.random().shuffle(&mut cases);
            cases.truncate(cases.len().div_ceil(3));
        }
        cases
    }

    /// An m and n that take a second tile, or a second block of the cluster, each with an edge.
    pub(crate) fn two_tiles(self) -> (usize, usize) {
        let [m, n, _] = self.kernel.tile().map(|extent| extent as usize + 16);
        (m, n)
    }

    pub(crate) fn stage(self, case: Case, output: ElementType) -> Outcome<StagedCase> {
        let [a, b] = self.operands;
        Ok(self.pin(case).stage(self.device, [a, b, output])?)
    }

    /// Runs `case` against the oracle, and gives the real parts of D in row-major order.
    pub(crate) fn run(self, case: Case, output: ElementType) -> Outcome<Vec<f64>> {
        let ([a, b], case) = (self.operands, self.pin(case));
        let d = case.run_as(self.device, [a, b, output]);
        let d =
            d.map_err(|failure| format!("{failure}\nwith {a} by {b} to {output}, in {case:?}"))?;
        Ok(real_parts(d, output))
    }

    /// Runs `case` with the narrow output, and with the wide one, which it gives.
    pub(crate) fn check(self, case: Case) -> Outcome<Vec<f64>> {
        if self.narrow() != self.wide() {
            self.run(case, self.narrow())?;
        }
        self.run(case, self.wide())
    }

    /// As `check`, and every element of D must be `value` before it is rounded.
    #[track_caller]
    pub(crate) fn expect(self, case: Case, value: f64) -> Outcome {
        assert_all(&self.check(case)?, value);
        Ok(())
    }
}

pub(crate) fn real_parts(parts: Vec<f64>, element: ElementType) -> Vec<f64> {
    if element.is_complex() { parts.into_iter().step_by(2).collect() } else { parts }
}

pub(crate) fn split_k(parts: u32) -> Schedule {
    Schedule::SplitK(parts.try_into().expect("there is at least one part"))
}

/// Each of `first` with each of `second`.
pub(crate) fn crossed<A: Copy, B: Copy>(
    first: impl IntoIterator<Item = A>,
    second: impl IntoIterator<Item = B> + Clone,
) -> impl Iterator<Item = (A, B)> {
    first.into_iter().flat_map(move |a| second.clone().into_iter().map(move |b| (a, b)))
}

#[track_caller]
pub(crate) fn assert_all<T: Number>(elements: &[T], value: f64) {
    assert!(!elements.is_empty());
    let wrong = elements.iter().enumerate().find(|(_, element)| element.convert::<f64>() != value);
    assert_eq!(wrong, None, "every element should be {value}");
}
