//! The A and B of each set.

use super::{
    Job, Pool, Problem, Slots,
    values::{Values, Weights},
};
use crate::element;
use anyhow::Result;
use falchion::{AnyElement, Device, ElementType, Gemm, SparseMatrix};
use falchion_reference::{Expected, Side};
use std::rc::Rc;

pub(super) struct Inputs {
    pub(super) job: Job,
    pub(super) values: [Rc<dyn Values>; 2],
    pub(super) slots: [Slots; 2],
    /// Each A, if it is sparse. Then its values are pruned, but not compressed.
    pub(super) compressed: Vec<SparseMatrix<AnyElement>>,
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
        let mut values = pool.at_least(b.offset(sets), [operation.a, operation.b], device)?;
        let mut compressed = Vec::new();
        if operation.sparse {
            Weights { pruned: values[0], compressed } = values[0].prune(a, sets, job.problem.k)?;
        }
        Ok(Self { job: job.clone(), values, slots: [a, b], compressed })
    }

    /// All of the job that does not depend on D's type.
    pub(super) fn gemm(&self, set: usize) -> Result<Gemm<'_>> {
        let dense = |index: usize, side| {
            self.values[index].multiplicand((self.slots[index], set), side, self.job.problem.k)
        };
        let a = match self.compressed.get(set) {
            Some(sparse) => sparse.into(),
            None => dense(0, Side::A)?,
        };
        Ok(self.job.operation.apply(Gemm::new(a, dense(1, Side::B)?)).alpha(self.job.alpha))
    }

    pub(super) fn addresses(&self, set: usize) -> Result<[u64; 2]> {
        let address = |index: usize| self.values[index].address(self.slots[index], set);
        Ok([address(0)?, address(1)?])
    }

    /// Calls `then` with the oracle's form of some `rows` of A times some `columns` of B.
    pub(super) fn expect(
        &self,
        (set, matrix): (usize, usize),
        [rows, columns]: [&[usize]; 2],
        then: &mut dyn FnMut(Expected),
    ) {
        let Job { operation, alpha, problem: Problem { k, .. }, .. } = self.job;
        let [a, b] = self.slots;
        let transposed = Slots { layout: b.layout.transposed(), ..b };
        self.values[0].gather((a, set), (matrix, rows), k, &mut |a| {
            self.values[1].gather((transposed, set), (matrix, columns), k, &mut |b| {
                let mut expected = Expected::new(a, b.t()).alpha(alpha);
                if operation.a == ElementType::Tf32 {
                    expected = expected.tf32();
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
