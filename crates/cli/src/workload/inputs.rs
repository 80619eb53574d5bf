//! The A and B of each set, and their scales.

use super::{
    Job, Pool, Problem, Slots,
    block_scales::BlockScales,
    groups::Groups,
    values::{Values, Weights},
};
use crate::element;
use anyhow::Result;
use falchion::{
    AnyElement, Device, ElementType, Gemm, Layout, Matrix, Multiplicand, QuantisedMatrix,
    SparseMatrix,
};
use falchion_reference::{Expected, HostMatrix, Side};
use fastrand::Rng;
use itertools::Itertools;
use std::rc::Rc;

pub(super) struct Inputs {
    pub(super) job: Job,
    pub(super) values: [Rc<dyn Values>; 2],
    pub(super) slots: [Slots; 2],
    /// Each A, if it is sparse. Then its values are pruned, but not compressed.
    pub(super) compressed: Vec<SparseMatrix<AnyElement>>,
    /// The transpose of each B, if it is quantised. Then all have the same values, which are those of the codes.
    pub(super) quantised: Vec<QuantisedMatrix>,
    /// Of the rows and of the columns, for every set.
    pub(super) scales: Option<[Scales; 2]>,
    pub(super) block_scales: Option<BlockScales>,
    pub(super) groups: Option<Groups>,
}

/// The same values on the host and on the device.
pub(super) struct Scales(Vec<f32>, Matrix<f32>);

impl Scales {
    fn new(device: &Device, (rows, columns): (usize, usize), random: &mut Rng) -> Result<Self> {
        let host = (0..rows * columns).map(|_| 0.5 + random.f32()).collect_vec();
        let uploaded = device.upload(&host, (rows, columns))?;
        Ok(Self(host, uploaded))
    }
}

/// The bytes of the words that hold an `operand`.
pub(super) fn word_bytes(operand: ElementType) -> usize {
    if element::is_packed(operand) { size_of::<u32>() } else { element::stored(operand).bits() / 8 }
}

impl Inputs {
    pub(super) fn new(device: &Device, job: &Job, sets: usize, pool: &mut Pool) -> Result<Self> {
        let ([a, b, _], operation) = (job.layouts(), job.operation);
        let (a, mut b) =
            (Slots::new(a, word_bytes(operation.a)), Slots::new(b, word_bytes(operation.b)));
        b.first = a.offset(sets).next_multiple_of(Slots::ALIGNMENT_BYTES);
        // A triangle is of A by its own conjugate transpose.
        b.first = if operation.triangle.is_some() { 0 } else { b.first };
        let end = b.offset(if operation.is_quantised { 1 } else { sets });
        let mut values = pool.at_least(end, [operation.a, operation.b], device)?;
        let (mut compressed, mut quantised) = (Vec::new(), Vec::new());
        if let Some(scheme) = operation.scheme() {
            (values[1], quantised) = values[1].quantise(b, sets, scheme)?;
            (b.first, b.step) = (0, 0);
        }
        if operation.sparse {
            Weights { pruned: values[0], compressed } = values[0].prune(a, sets, job.problem.k)?;
        }
        let (Problem { m, n, .. }, random) = (job.problem.clone(), &mut Rng::with_seed(1));
        let scales = match job.has_scales {
            true => {
                Some([Scales::new(device, (m, 1), random)?, Scales::new(device, (1, n), random)?])
            }
            false => None,
        };
        let block_scales = operation
            .is_block_scaled
            .then(|| BlockScales::new(device, &job.problem))
            .transpose()?;
        Ok(Self {
            job: job.clone(),
            values,
            slots: [a, b],
            compressed,
            quantised,
            scales,
            block_scales,
            groups: job.problem.is_ragged.then(|| Groups::new(device, &job.problem)).transpose()?,
        })
    }

    /// All of the job that does not depend on D's type.
    pub(super) fn gemm(&self, set: usize) -> Result<Gemm<'_>> {
        let dense = |index: usize, side| {
            let (values, slots) = (
                &self.values[index],
                self.slots[index].stacked_if(index == 0 && self.groups.is_some()),
            );
            match &self.block_scales {
                Some(scales) => Ok(scales.attach(index, values.words(slots, set)?)?.into()),
                None => values.multiplicand((slots, set), side, self.job.problem.k),
            }
        };
        let a = match self.compressed.get(set) {
            Some(sparse) => sparse.into(),
            None => dense(0, Side::A)?,
        };
        let b = match self.quantised.get(set) {
            Some(weights) => weights.t().into(),
            None => dense(1, Side::B)?,
        };
        let b = if self.job.operation.triangle.is_some() { Multiplicand::conj(b) } else { b };
        let gemm = self.job.operation.apply(Gemm::new(a, b)).alpha(self.job.alpha);
        let gemm = self.groups.as_ref().map_or(gemm, |it| gemm.ragged_rows(&it.on_device));
        Ok(match &self.scales {
            Some([rows, columns]) => gemm.row_scales(&rows.1).column_scales(&columns.1),
            None => gemm,
        })
    }

    pub(super) fn scale_addresses(&self) -> Option<[u64; 2]> {
        let of_lines =
            self.scales.as_ref().map(|both| both.each_ref().map(|it| it.1.view().address()));
        of_lines.or(self.block_scales.as_ref().map(BlockScales::addresses))
    }

    pub(super) fn addresses(&self, set: usize) -> Result<[u64; 2]> {
        let address =
            |index: usize| self.values[index].words(self.slots[index], set).map(|it| it.address());
        Ok([address(0)?, address(1)?])
    }

    /// Calls `then` with the oracle's form of some `rows` of one matrix of A times some `columns` of one of B.
    pub(super) fn expect(
        &self,
        (set, [of_a, of_b]): (usize, [usize; 2]),
        [rows, columns]: [&[usize]; 2],
        then: &mut dyn FnMut(Expected),
    ) {
        let Job { operation, alpha, problem: Problem { k, .. }, .. } = self.job;
        let [a, b] = self.slots;
        let transposed = Slots { layout: b.layout.transposed(), ..b };
        let of_lines = self.scales.as_ref().map(|both| both.each_ref().map(|it| &it.0));
        let factors = of_lines.or(self.block_scales.as_ref().map(|it| it.factors.each_ref()));
        let pick = |all: &[f32], indices: &[usize]| indices.iter().map(|&it| all[it]).collect_vec();
        let scales = factors.map(|[down, across]| [pick(down, rows), pick(across, columns)]);
        self.values[0].gather((a, set), (of_a, rows), k, &mut |a| {
            self.values[1].gather((transposed, set), (of_b, columns), k, &mut |b| {
                let b = if operation.triangle.is_some() { b.conj() } else { b };
                let mut expected = Expected::new(a, b.t()).alpha(alpha);
                if let Some([down, across]) = &scales {
                    expected = expected
                        .row_scales(HostMatrix::new(down, Layout::row_major((down.len(), 1))))
                        .column_scales(HostMatrix::new(
                            across,
                            Layout::row_major((1, across.len())),
                        ));
                }
                if operation.a == ElementType::Tf32 {
                    expected = expected.tf32();
                }
                if operation.fast_f32 {
                    expected = expected.fast_f32();
                }
                if operation.fast_accumulation {
                    expected = expected.fast_accumulation();
                }
                if let Some(op) = operation.bit_op {
                    expected = expected.bit_op(op.into());
                }
                then(operation.activation.map_or(expected, |it| expected.activation(it.into())));
            });
        });
    }
}
