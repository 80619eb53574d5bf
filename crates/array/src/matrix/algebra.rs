//! Products, norms, determinants and inverses.

use super::{SmallMatrix, Vector};
use core::ops::{Mul, MulAssign};
use falchion_numeric::{
    Number, Real,
    math::{self, fma},
};

impl<T: Real, const R: usize, const C: usize> SmallMatrix<T, R, C> {
    /// The sum of its elements.
    #[inline(always)]
    pub fn sum(self) -> T {
        self.fold(T::ZERO, T::add)
    }

    /// The sum of the products of corresponding elements.
    #[inline(always)]
    pub fn dot(self, other: Self) -> T {
        self.zip_map(other, |a, b| (a, b)).fold(T::ZERO, |sum, (a, b)| fma(a, b, sum))
    }

    /// The sum of the squares of its elements.
    #[inline(always)]
    pub fn norm_squared(self) -> T {
        self.dot(self)
    }

    /// The Euclidean or Frobenius norm, which is right even where its square is out of range.
    #[inline(always)]
    pub fn norm(self) -> T {
        let tiny = T::MIN_POSITIVE / T::EPSILON.convert();
        let scale = match self.norm_squared() {
            square if square < tiny => T::ONE / tiny,
            square if square == T::INFINITY => tiny,
            square => return math::sqrt(square),
        };
        math::sqrt((self * scale).norm_squared()) / scale
    }

    /// The sum of the magnitudes of its elements.
    #[inline(always)]
    pub fn norm_l1(self) -> T {
        self.map(math::abs).sum()
    }

    /// The greatest magnitude of an element, or NaN if there is one.
    #[inline(always)]
    pub fn norm_max(self) -> T {
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        self.map(math::abs).fold(T::ZERO, |most, x| if x > most || is_nan(x) { x } else { most })
    }
}

impl<T: Real> Vector<T, 3> {
    /// The right-handed cross product.
    #[inline(always)]
    #[must_use]
    pub fn cross(self, other: Self) -> Self {
        let (a, b) = (self.to_array(), other.to_array());
        Self::from_fn(|i, _| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3])
    }
}

impl<T: Real, const N: usize> SmallMatrix<T, N, N> {
    /// The sum of its diagonal.
    #[inline(always)]
    pub fn trace(self) -> T {
        self.diagonal().sum()
    }

    /// The determinant, for `N` up to 4. It divides by nothing, so small integers give it exactly.
    #[inline(always)]
    pub fn determinant(self) -> T {
        self.minors(None, -T::ONE)[(1 << N) - 1]
    }

    /// The inverse, for `N` up to 4.
    ///
    /// There is none if the determinant is within its own rounding error of zero, as that of every
    /// singular matrix is, or if the inverse is beyond the range of `T`.
    #[inline(always)]
    pub fn inverse(self) -> Option<Self> {
        const EXPONENT: u64 = 0x7FF << 52;
        // Dividing each row by a power of two is exact, and keeps the minors within range.
        let units: [T; N] = core::array::from_fn(|row| {
            let largest = self.row(row).norm_max().as_f64();
            T::round_from_f64(f64::from_bits(largest.to_bits() & EXPONENT))
        });
        let scaled =
            Self::from_fn(|row, column| self[(row, column)] / units[row]).plain_inverse()?;
        let inverse = Self::from_fn(|row, column| scaled[(row, column)] / units[column]);
        (inverse.norm_max() < T::INFINITY).then_some(inverse)
    }

    #[inline(always)]
    fn plain_inverse(self) -> Option<Self> {
        let (all, determinant) = ((1 << N) - 1, self.determinant());
        // Each product is rounded at most N² times, by half an epsilon each.
        let products = self.map(math::abs).minors(None, T::ONE)[all];
        let error = products * (T::EPSILON * (N * N) as f64 / 2.0).convert();
        let adjugate = Self::from_columns(core::array::from_fn(|row| {
            let minors = self.minors(Some(row), -T::ONE);
            core::array::from_fn(|column| {
                let minor = minors[all ^ 1 << column];
                if (row + column) % 2 == 0 { minor } else { -minor }
            })
        }));
        let size = math::abs(determinant);
        (size > error && size >= T::MIN_POSITIVE).then_some(adjugate / determinant)
    }

    /// For each set of k columns, as a mask, the determinant of those in the first k rows, not
    /// counting `skipped`. With a `swap_sign` of +1 in place of -1 it is the permanent.
    #[inline(always)]
    fn minors(self, skipped: Option<usize>, swap_sign: T) -> [T; 16] {
        const { assert!(N <= 4, "determinants and inverses go up to 4x4") };
        let mut minors = [T::ONE; 16];
        for columns in 1..(1usize << N) - usize::from(skipped.is_some()) {
            let last = columns.count_ones() as usize - 1;
            let row = last + usize::from(skipped.is_some_and(|skipped| skipped <= last));
            // Laplace's expansion along that row, whose last column counts as positive.
            let mut sum = T::ZERO;
            for column in 0..N {
                if columns >> column & 1 == 1 {
                    sum = fma(self[(row, column)], minors[columns ^ 1 << column], sum * swap_sign);
                }
            }
            minors[columns] = sum;
        }
        minors
    }
}

impl<T: Real, const R: usize, const K: usize, const C: usize> Mul<SmallMatrix<T, K, C>>
    for SmallMatrix<T, R, K>
{
    type Output = SmallMatrix<T, R, C>;

    #[inline(always)]
    fn mul(self, right: SmallMatrix<T, K, C>) -> Self::Output {
        SmallMatrix::from_fn(|row, column| self.row(row).transpose().dot(right.column(column)))
    }
}

impl<T: Real, const R: usize, const C: usize> MulAssign<SmallMatrix<T, C, C>>
    for SmallMatrix<T, R, C>
{
    #[inline(always)]
    fn mul_assign(&mut self, right: SmallMatrix<T, C, C>) {
        *self = *self * right;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_very_different_sizes_do_not_spoil_the_inverse() {
        let diagonal =
            |d: [f32; 3]| SmallMatrix::<f32, 3, 3>::from_fn(|i, j| if i == j { d[i] } else { 0.0 });
        for exponents in [[100, -84, -84], [-100, 67, 67]] {
            let inverse = diagonal(exponents.map(|e| 2f32.powi(e))).inverse();
            assert_eq!(inverse, Some(diagonal(exponents.map(|e| 2f32.powi(-e)))));
        }
        let row = [3e-23f32, 5e-23, 7e-23];
        let rows = [row, [1.1e-22, 1.3e-22, 1.7e-22], row.map(|x| x * 2f32.powi(120))];
        assert_eq!(SmallMatrix::<f32, 3, 3>::from_fn(|i, j| rows[i][j]).inverse(), None);
        assert_eq!(diagonal([1e-40, 1.0, 1.0]).inverse(), None);
    }
}
