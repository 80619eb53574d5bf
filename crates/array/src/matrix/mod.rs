//! Small matrices, and the ways to take them apart and put them together.

mod algebra;
mod transforms;

use bytemuck::{Pod, Zeroable};
use core::{
    array::from_fn,
    ops::{Index, IndexMut},
};
use falchion_numeric::Number;

/// A matrix of `R` rows and `C` columns that is held by value, row after row.
///
/// `*` is the matrix product, and `m[(row, column)]` is an element. A position outside the matrix
/// panics. In a kernel, positions must be constants for the matrix to stay in registers.
///
/// ```
/// use falchion_array::{SmallMatrix, Vector};
///
/// let a = SmallMatrix::from_rows([[2.0, 1.0], [5.0, 3.0]]);
/// let b = Vector::new([4.0, 11.0]);
/// assert_eq!(a.inverse().unwrap() * b, Vector::new([1.0, 2.0]));
/// assert_eq!(a.beside(b), SmallMatrix::from_rows([[2.0, 1.0, 4.0], [5.0, 3.0, 11.0]]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct SmallMatrix<T, const R: usize, const C: usize>([[T; C]; R]);

/// A column of `N` elements.
pub type Vector<T, const N: usize> = SmallMatrix<T, N, 1>;

impl<T: Copy, const R: usize, const C: usize> SmallMatrix<T, R, C> {
    /// The matrix with these rows.
    #[inline(always)]
    pub const fn from_rows(rows: [[T; C]; R]) -> Self {
        Self(rows)
    }

    /// The matrix with these columns.
    #[inline(always)]
    pub fn from_columns(columns: [[T; R]; C]) -> Self {
        SmallMatrix(columns).transpose()
    }

    /// `element(row, column)` in each place.
    #[inline(always)]
    pub fn from_fn(mut element: impl FnMut(usize, usize) -> T) -> Self {
        Self(from_fn(|row| from_fn(|column| element(row, column))))
    }

    /// `value` in every place.
    #[inline(always)]
    pub const fn splat(value: T) -> Self {
        Self([[value; C]; R])
    }

    /// Its rows.
    #[inline(always)]
    pub const fn to_rows(self) -> [[T; C]; R] {
        self.0
    }

    /// One row.
    #[inline(always)]
    pub fn row(self, row: usize) -> SmallMatrix<T, 1, C> {
        self.slice(row, 0)
    }

    /// One column.
    #[inline(always)]
    pub fn column(self, column: usize) -> Vector<T, R> {
        self.slice(0, column)
    }

    /// The `H` by `W` block whose first element is at (`top`, `left`).
    #[inline(always)]
    pub fn slice<const H: usize, const W: usize>(
        self,
        top: usize,
        left: usize,
    ) -> SmallMatrix<T, H, W> {
        const { assert!(H <= R && W <= C, "a slice is no larger than its matrix") };
        SmallMatrix::from_fn(|row, column| self[(top + row, left + column)])
    }

    /// The matrix with `block` written over it from (`top`, `left`) on.
    #[inline(always)]
    #[must_use]
    pub fn with_slice<const H: usize, const W: usize>(
        mut self,
        top: usize,
        left: usize,
        block: SmallMatrix<T, H, W>,
    ) -> Self {
        const { assert!(H <= R && W <= C, "a slice is no larger than its matrix") };
        for row in 0..H {
            for column in 0..W {
                self[(top + row, left + column)] = block[(row, column)];
            }
        }
        self
    }

    /// Its columns, and then those of `right`.
    ///
    /// ```compile_fail,E0080
    /// # use falchion_array::{SmallMatrix, Vector};
    /// let _: SmallMatrix<_, 2, 3> = Vector::new([1, 2]).beside(Vector::new([3, 4]));
    /// ```
    #[inline(always)]
    pub fn beside<const W: usize, const SUM: usize>(
        self,
        right: SmallMatrix<T, R, W>,
    ) -> SmallMatrix<T, R, SUM> {
        self.transpose().above(right.transpose()).transpose()
    }

    /// Its rows, and then those of `below`.
    #[inline(always)]
    pub fn above<const H: usize, const SUM: usize>(
        self,
        below: SmallMatrix<T, H, C>,
    ) -> SmallMatrix<T, SUM, C> {
        const { assert!(SUM == R + H, "a concatenation is as large as its two parts together") };
        SmallMatrix(from_fn(|row| if row < R { self.0[row] } else { below.0[row - R] }))
    }

    /// The matrix with rows and columns exchanged.
    #[inline(always)]
    pub fn transpose(self) -> SmallMatrix<T, C, R> {
        SmallMatrix::from_fn(|row, column| self[(column, row)])
    }

    /// `f` of each element.
    #[inline(always)]
    pub fn map<U: Copy>(self, mut f: impl FnMut(T) -> U) -> SmallMatrix<U, R, C> {
        SmallMatrix::from_fn(|row, column| f(self[(row, column)]))
    }

    /// `f` of each element and its counterpart in `other`, such as their product or quotient.
    #[inline(always)]
    pub fn zip_map<U: Copy, V: Copy>(
        self,
        other: SmallMatrix<U, R, C>,
        mut f: impl FnMut(T, U) -> V,
    ) -> SmallMatrix<V, R, C> {
        SmallMatrix::from_fn(|row, column| f(self[(row, column)], other[(row, column)]))
    }

    #[inline(always)]
    fn fold<U>(self, first: U, mut f: impl FnMut(U, T) -> U) -> U {
        (0..R * C).fold(first, |folded, i| f(folded, self[(i / C, i % C)]))
    }
}

impl<T: Number, const R: usize, const C: usize> SmallMatrix<T, R, C> {
    /// Zero in every place.
    #[inline(always)]
    pub fn zeros() -> Self {
        Self::splat(T::zeroed())
    }
}

impl<T: Number, const N: usize> SmallMatrix<T, N, N> {
    /// Ones on the diagonal, and zeros elsewhere.
    #[inline(always)]
    pub fn identity() -> Self {
        Self::from_diagonal(Vector::splat(1.convert()))
    }

    /// These elements on the diagonal, and zeros elsewhere.
    #[inline(always)]
    pub fn from_diagonal(diagonal: Vector<T, N>) -> Self {
        Self::from_fn(|row, column| if row == column { diagonal[(row, 0)] } else { T::zeroed() })
    }

    /// The elements on its diagonal.
    #[inline(always)]
    pub fn diagonal(self) -> Vector<T, N> {
        Vector::from_fn(|i, _| self[(i, i)])
    }
}

impl<T: Copy, const N: usize> Vector<T, N> {
    /// The column with these elements.
    #[inline(always)]
    pub fn new(elements: [T; N]) -> Self {
        Self::from_columns([elements])
    }

    /// Its elements.
    #[inline(always)]
    pub fn to_array(self) -> [T; N] {
        self.transpose().0[0]
    }
}

impl<T, const R: usize, const C: usize> Index<(usize, usize)> for SmallMatrix<T, R, C> {
    type Output = T;

    #[inline(always)]
    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.0[row][column]
    }
}

impl<T, const R: usize, const C: usize> IndexMut<(usize, usize)> for SmallMatrix<T, R, C> {
    #[inline(always)]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.0[row][column]
    }
}

element_wise!([const R: usize, const C: usize] SmallMatrix<T, R, C>: Add, Sub; by scalar: Mul, Div);
approximate!(
    [T: Number, const R: usize, const C: usize] SmallMatrix<T, R, C>,
    |matrix| matrix.0.into_iter().flatten()
);
