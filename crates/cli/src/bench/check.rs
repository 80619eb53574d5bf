//! Judges a timed product without computing all of it.

use super::{case::Case, values::Timed};
use anyhow::{Result, bail};
use falchion::{ElementType, Layout, Number};
use falchion_reference::{Expected, Mismatch, Operand};
use fastrand::Rng;
use itertools::{Itertools, iproduct};

/// What D holds before a launch. With this in every byte, a float is a NaN or enormous, and an
/// integer is near the end of its range.
pub(super) fn poison<T: Number>() -> T {
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value).fill(0x7F);
    value
}

/// The operands and the result of one launch, in the layouts of its case.
pub(super) struct Product<'a, T: Timed> {
    pub(super) case: &'a Case,
    pub(super) a: &'a [T::Word],
    pub(super) b: &'a [T::Word],
    pub(super) bias: Option<&'a [T::Output]>,
    pub(super) d: &'a [T::Output],
}

impl<T: Timed> Product<'_, T> {
    /// Checks that no element of D was left as [`poison`].
    pub(super) fn check_written(&self) -> Result<()> {
        let (m, n, poison) = (self.case.problem.m, self.case.problem.n, poison::<T::Output>());
        let is_poison = |value| bytemuck::bytes_of(value) == bytemuck::bytes_of(&poison);
        for position in self.d.iter().positions(is_poison) {
            let (matrix, row, column) = (position / (m * n), position / n % m, position % n);
            // A long enough integer sum can be any value at all.
            if self.check_grid(matrix, &[row], &[column]).is_err() {
                bail!("D[{matrix}, {row}, {column}] was never written");
            }
        }
        Ok(())
    }

    /// Checks the elements where some rows cross some columns, the first and last among them.
    pub(super) fn check_sample(&self, random: &mut Rng) -> Result<(), Mismatch> {
        const MULTIPLY_ADDS: usize = 1 << 26;
        const MATRICES: usize = 2;
        let problem = &self.case.problem;
        let lines = (MULTIPLY_ADDS / problem.k).isqrt().clamp(4, 64);
        spread(problem.batch, MATRICES, random).into_iter().try_for_each(|matrix| {
            let [rows, columns] = [problem.m, problem.n].map(|all| spread(all, lines, random));
            self.check_grid(matrix, &rows, &columns)
        })
    }

    /// Those rows of A times those columns of B are a small GEMM, which the oracle checks whole.
    fn check_grid(&self, matrix: usize, rows: &[usize], columns: &[usize]) -> Result<(), Mismatch> {
        let (operation, k) = (self.case.operation, self.case.problem.k);
        let [a_layout, b_layout, d_layout] = self.case.layouts();
        let words = a_layout.shape().columns;
        let gather = |from: &[T::Word], layout: Layout, lines: &[usize]| {
            let places = iproduct!(lines, 0..words);
            places.map(|(&line, word)| from[layout.offset(matrix, line, word)]).collect_vec()
        };
        let a = gather(self.a, a_layout, rows);
        let b = gather(self.b, b_layout.transposed(), columns);
        let d = iproduct!(rows, columns).map(|(&i, &j)| self.d[d_layout.offset(matrix, i, j)]);

        let (m, n) = (rows.len(), columns.len());
        let mut expected = Expected::new(
            T::operand(&a, Layout::row_major((m, words)), k),
            T::operand(&b, Layout::row_major((n, words)), k).t(),
        );
        if operation.a == ElementType::Tf32 {
            expected = expected.tf32();
        }
        if operation.fast_accumulation {
            expected = expected.fast_accumulation();
        }
        if let Some(op) = operation.bit_op {
            expected = expected.bit_op(op.into());
        }
        let bias = self.bias.map(|bias| columns.iter().map(|&column| bias[column]).collect_vec());
        if let Some(bias) = &bias {
            expected = expected.bias(Operand::new(bias, Layout::row_major((1, n))));
        }
        expected = operation.activation.map_or(expected, |it| expected.activation(it.into()));
        let verdict = expected.check(Operand::new(&d.collect_vec(), Layout::row_major((m, n))));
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
        bench::case::{OperandOrders, Problem},
        operation::Options,
    };

    fn case(element: ElementType, [m, n, k]: [usize; 3]) -> Case {
        let problem = Problem { class: String::new(), m, n, k, batch: 1 };
        let operation = Options::default().operation([element; 2]);
        Case { problem, operation, layout: OperandOrders::Rc }
    }

    #[test]
    fn a_wrong_element_is_named_by_its_place_in_all_of_d() {
        let (case, mut d) = (case(ElementType::S8, [300, 200, 2]), vec![-12; 300 * 200]);
        d[300 * 200 - 1] = -11;
        let product = Product::<i8> { case: &case, a: &[2; 600], b: &[-3; 400], bias: None, d: &d };
        assert_eq!(product.check_sample(&mut Rng::with_seed(1)).unwrap_err().at, [0, 299, 199]);
    }

    #[test]
    fn a_sum_that_equals_the_poison_counts_as_written() {
        // Products of 255 by 255, and two more that make up the rest.
        let full = poison::<i32>() as usize / 255;
        let (k, rest) = (full / 255, [(full % 255) as u8, (poison::<i32>() % 255) as u8]);
        let a = [vec![255; k], rest.into()].concat();
        let b = [vec![255; k], vec![255, 1]].concat();
        let (case, d) = (case(ElementType::U8, [1, 1, k + 2]), [poison()]);
        assert!(
            Product::<u8> { case: &case, a: &a, b: &b, bias: None, d: &d }.check_written().is_ok()
        );
        assert!(
            Product::<u8> { case: &case, a: &a, b: &a, bias: None, d: &d }.check_written().is_err()
        );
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
