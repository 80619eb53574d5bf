//! Judges a timed product without computing all of it.

use super::{Order, inputs::Inputs};
use anyhow::{Result, bail};
use falchion::{Element, Layout, Triangle};
use falchion_reference::{HostMatrix, Mismatch};
use fastrand::Rng;
use itertools::{Itertools, iproduct};

/// What D holds before a launch: a float that is a NaN or enormous, or an integer that few sums are.
/// That of a byte is not the end of its range, where many saturate.
pub(super) fn poison<T: Element>() -> T {
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value).fill(if size_of::<T>() == 1 { 0x55 } else { 0x7F });
    value
}

/// The operands and the result of one launch, in the layouts of its job.
pub(super) struct Product<'a, D> {
    pub(super) inputs: &'a Inputs,
    pub(super) set: usize,
    pub(super) c: Option<&'a [D]>,
    pub(super) bias: Option<&'a [D]>,
    pub(super) d: &'a [D],
}

impl<D: Element> Product<'_, D> {
    /// Checks that no element of D was left as [`poison`].
    pub(super) fn check_written(&self) -> Result<()> {
        /// How many of the elements that equal it are computed, since an integer may be any value.
        const TRIED: usize = 64;
        let (job, poison) = (&self.inputs.job, poison::<D>());
        let (m, n) = (job.problem.m, job.problem.n);
        let is_poison = |value| bytemuck::bytes_of(value) == bytemuck::bytes_of(&poison);
        let suspects = self.d.iter().positions(is_poison).collect_vec();
        for position in suspects.iter().step_by(suspects.len() / TRIED + 1) {
            let (matrix, place) = (position / (m * n), position % (m * n));
            let (row, column) = match job.orders[2] {
                Order::RowMajor => (place / n, place % n),
                Order::ColumnMajor => (place % m, place / m),
            };
            let is_due =
                job.operation.triangle.is_none_or(|it| Triangle::from(it).contains(row, column));
            if is_due && self.check_grid(matrix, &[row], &[column]).is_err() {
                bail!("D[{matrix}, {row}, {column}] was never written");
            }
        }
        Ok(())
    }

    /// Checks the elements where some rows cross some columns, the first and last among them.
    pub(super) fn check_sample(&self, random: &mut Rng) -> Result<(), Mismatch> {
        const MULTIPLY_ADDS: usize = 1 << 26;
        const MATRICES: usize = 2;
        let problem = &self.inputs.job.problem;
        let lines = (MULTIPLY_ADDS / problem.k).isqrt().clamp(4, 64);
        spread(problem.batch, MATRICES, random).into_iter().try_for_each(|matrix| {
            let [rows, columns] = [problem.m, problem.n].map(|all| spread(all, lines, random));
            // With the same of both, the sample has the same triangle as D.
            let has_triangle = self.inputs.job.operation.triangle.is_some();
            self.check_grid(matrix, &rows, if has_triangle { &rows } else { &columns })
        })
    }

    fn check_grid(&self, matrix: usize, rows: &[usize], columns: &[usize]) -> Result<(), Mismatch> {
        let Some(groups) = &self.inputs.groups else {
            return self.check_product([matrix; 2], rows, columns);
        };
        let parts = groups.split(matrix * self.inputs.job.problem.m, rows);
        parts
            .iter()
            .try_for_each(|(group, rows)| self.check_product([matrix, *group], rows, columns))
    }

    /// Those rows of one of the `matrices` of A times those columns of one of B are a small GEMM, which the oracle checks whole.
    fn check_product(
        &self,
        matrices @ [matrix, _]: [usize; 2],
        rows: &[usize],
        columns: &[usize],
    ) -> Result<(), Mismatch> {
        let (job, shape) = (&self.inputs.job, Layout::row_major((rows.len(), columns.len())));
        let layout = job.layouts()[2];
        let gather = |all: &[D]| {
            iproduct!(rows, columns).map(|(&i, &j)| all[layout.offset(matrix, i, j)]).collect_vec()
        };
        let (c, d) = (self.c.map(gather), gather(self.d));
        let bias = self.bias.map(|bias| columns.iter().map(|&column| bias[column]).collect_vec());
        let (mut verdict, before) = (Ok(()), vec![poison::<D>(); d.len()]);
        self.inputs.expect((self.set, matrices), [rows, columns], &mut |expected| {
            let mut expected =
                c.as_ref().map_or(expected, |c| expected.c(HostMatrix::new(c, shape), job.beta));
            if let Some(bias) = &bias {
                expected = expected.bias(HostMatrix::new(bias, Layout::row_major((1, bias.len()))));
            }
            if let Some(triangle) = job.operation.triangle {
                expected = expected.triangle(triangle.into(), HostMatrix::new(&before, shape));
            }
            verdict = expected.check(HostMatrix::new(&d, shape));
        });
        verdict.map_err(|mut mismatch| {
            mismatch.at = [matrix, rows[mismatch.at[1]], columns[mismatch.at[2]]];
            mismatch
        })
    }
}

/// Both ends of `0..extent`, and a random index from each of `parts` equal parts of it, so that a
/// wrong band of tiles cannot be missed by chance.
fn spread(extent: usize, parts: usize, random: &mut Rng) -> Vec<usize> {
    let parts = parts.min(extent);
    let picks = (0..parts).map(|i| random.usize(i * extent / parts..(i + 1) * extent / parts));
    [0].into_iter().chain(picks).chain([extent - 1]).dedup().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        operation::Options,
        workload::{
            Job, Problem, Slots,
            values::{Mirrored, Timed, Values},
        },
    };
    use std::rc::Rc;

    fn inputs<T: Timed<Word = T>>([m, n, k]: [usize; 3], operands: [&[T]; 2]) -> Inputs {
        let problem = Problem { class: String::new(), m, n, k, batch: 1, is_ragged: false };
        let orders = [Order::RowMajor, Order::ColumnMajor, Order::RowMajor];
        let job = Job::plain(problem, Options::default().operation([T::TYPE; 2]), orders);
        let device = falchion::Device::emulator();
        let values = operands.map(|it| -> Rc<dyn Values> {
            Rc::new(Mirrored::<T>::new(it.to_vec(), &device).unwrap())
        });
        let slots = [0, 1].map(|operand| Slots::new(job.layouts()[operand], 1));
        Inputs {
            job,
            values,
            slots,
            compressed: Vec::new(),
            quantised: Vec::new(),
            scales: None,
            block_scales: None,
            groups: None,
        }
    }

    fn product<'a>(inputs: &'a Inputs, d: &'a [i32]) -> Product<'a, i32> {
        Product { inputs, set: 0, c: None, bias: None, d }
    }

    #[test]
    fn a_wrong_element_is_named_by_its_place_in_all_of_d() {
        let (inputs, mut d) =
            (inputs::<i8>([300, 200, 2], [&[2; 600], &[-3; 400]]), vec![-12; 300 * 200]);
        d[300 * 200 - 1] = -11;
        let mismatch = product(&inputs, &d).check_sample(&mut Rng::with_seed(1)).unwrap_err();
        assert_eq!(mismatch.at, [0, 299, 199]);
    }

    #[test]
    fn a_sum_that_equals_the_poison_counts_as_written() {
        // Products of 255 by 255, and two more that make up the rest.
        let full = poison::<i32>() as usize / 255;
        let (k, rest) = (full / 255, [(full % 255) as u8, (poison::<i32>() % 255) as u8]);
        let a = [vec![255; k], rest.into()].concat();
        let b = [vec![255; k], vec![255, 1]].concat();
        let is_written =
            |b| product(&inputs([1, 1, k + 2], [&a, b]), &[poison()]).check_written().is_ok();
        assert!(is_written(&b) && !is_written(&a));
    }

    #[test]
    fn a_spread_has_both_ends_and_no_long_gap() {
        let random = &mut Rng::with_seed(1);
        assert_eq!(spread(3, 64, random), [0, 1, 2]);
        let lines = spread(8192, 64, random);
        assert_eq!((lines[0], lines[lines.len() - 1]), (0, 8191));
        assert!(lines.array_windows().all(|[line, next]| (1..256).contains(&(next - line))));
    }
}
