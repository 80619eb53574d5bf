//! The epilogue of the shipped kernels that sum complex numbers.

use crate::{
    epilogue::{Epilogue, Fragment, Single},
    fused_combination::{Fusion, Reads, input},
    linear_combination::{Factor, LinearCombination},
    position::Position,
    values::Scalar,
};
use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion_numeric::{Complex, Real, math::fma};

/// D = alpha·row·column·A·B + beta·C + bias, computed in `Complex<S>`.
///
/// Its inputs are those of [`FusedCombination`](crate::FusedCombination).
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ComplexCombination<S = f32> {
    linear: LinearCombination<Complex<S>>,
    reads: Reads,
    is_hermitian: u32,
}

// SAFETY: each field is `Zeroable`.
unsafe impl<S: Real> Zeroable for ComplexCombination<S> where Complex<S>: Scalar {}
// SAFETY: its fields are `Pod`, and 40 bytes and then 8 leave no padding.
unsafe impl<S: Real> Pod for ComplexCombination<S> where Complex<S>: Scalar {}

impl<S: Real> ComplexCombination<S>
where
    Complex<S>: Scalar,
{
    /// With alpha and beta, and the scales and the bias of `fusion`. The rest of that is for real numbers.
    pub fn new(factors: [Factor<Complex<S>>; 2], fusion: &Fusion) -> Self {
        let linear = LinearCombination::from_factors(factors);
        Self { linear, reads: Reads::of(&linear, fusion), is_hermitian: 0 }
    }

    /// For a B that is A's conjugate transpose. The sums on the diagonal then lose the imaginary
    /// parts that rounding has left them, as in the BLAS's `herk`.
    #[must_use]
    pub fn hermitian(self) -> Self {
        Self { is_hermitian: 1, ..self }
    }
}

/// A real `factor` scales each part alone, so that an infinity in one makes no NaN of the other.
#[inline(always)]
fn times<S: Real>(factor: Complex<S>, value: Complex<S>) -> Complex<S> {
    let [re, im] = [value.re, value.im].map(|part| factor.re * part);
    match factor.im == S::ZERO {
        true => Complex::new(re, im),
        false => Complex::new(fma(-factor.im, value.im, re), fma(factor.im, value.re, im)),
    }
}

#[inline(always)]
fn plus<S: Real>(one: Complex<S>, other: Complex<S>) -> Complex<S> {
    Complex::new(one.re + other.re, one.im + other.im)
}

impl<S: Real> Epilogue for ComplexCombination<S>
where
    Complex<S>: Scalar,
{
    type Sums = Complex<S>;
    type Inputs = [Complex<S>; input::COUNT];
    type Outputs = Complex<S>;

    const ACCEPTS_ANY_SUMS: bool = true;
    const INPUTS_AT_ONCE: usize = 2;

    fn apply(&self, sum: Complex<S>, inputs: Self::Inputs, at: Position) -> Complex<S> {
        self.apply_fragment(&Single(sum, inputs, at))[0]
    }

    #[inline(always)]
    fn apply_fragment<const N: usize>(&self, fragment: &impl Fragment<Self, N>) -> [Complex<S>; N] {
        let ([alpha, beta], sums) = (self.linear.values(), fragment.sums());
        let (zero, one) = (Complex::new(S::ZERO, S::ZERO), Complex::new(S::ONE, S::ZERO));
        let mut factors = [if self.reads.has(input::ALPHA) { one } else { alpha }; N];
        let mut addends = [beta; N];
        for index in self.reads.indices() {
            let values = fragment.input(index);
            // A beta of zero hides a NaN in C.
            let scaled = |i| if addends[i] == zero { zero } else { times(addends[i], values[i]) };
            match index {
                _ if index < input::BETA => factors = from_fn(|i| times(factors[i], values[i])),
                input::C => addends = from_fn(scaled),
                _ => addends = from_fn(|i| plus(addends[i], values[i])),
            }
        }
        from_fn(|i| {
            let at = fragment.position(i);
            let im =
                if self.is_hermitian != 0 && at.row == at.column { S::ZERO } else { sums[i].im };
            plus(times(factors[i], Complex::new(sums[i].re, im)), addends[i])
        })
    }

    fn reads_sums(&self) -> bool {
        self.linear.has_terms()[0]
    }

    fn reads_input(&self, index: usize) -> bool {
        self.reads.has(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn d(epilogue: ComplexCombination, sum: [f32; 2], c: [f32; 2], row: u32) -> [f32; 2] {
        let inputs = from_fn(|it| if it == input::C { bytemuck::cast(c) } else { Complex::ZERO });
        bytemuck::cast(epilogue.apply(bytemuck::cast(sum), inputs, Position::new(0, row, 0)))
    }

    fn with(factors: [[f32; 2]; 2]) -> ComplexCombination {
        let factors = factors.map(|it| Factor::Value(bytemuck::cast(it)));
        ComplexCombination::new(factors, &Fusion::default())
    }

    #[test]
    fn both_factors_are_complex() {
        assert_eq!(d(with([[0.0, 1.0], [2.0, -1.0]]), [1.0, 8.0], [3.0, 4.0], 0), [2.0, 6.0]);
    }

    #[test]
    fn a_real_alpha_keeps_the_parts_apart_and_a_beta_of_zero_hides_c() {
        let result = d(with([[2.0, 0.0], [0.0; 2]]), [f32::INFINITY, 3.0], [f32::NAN; 2], 0);
        assert_eq!(result, [f32::INFINITY, 6.0]);
    }

    #[test]
    fn only_the_diagonal_of_a_hermitian_product_is_made_real() {
        let epilogue = with([[1.0, 0.0], [1.0, 0.0]]).hermitian();
        let results = [0, 1].map(|row| d(epilogue, [2.0, 0.5], [0.0, 4.0], row));
        assert_eq!(results, [[2.0, 4.0], [2.0, 4.5]]);
    }
}
