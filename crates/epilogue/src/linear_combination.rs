//! The epilogue of BLAS.

use crate::{
    epilogue::Epilogue, params::LinearCombinationParams, position::Position, values::Scalar,
};
use bytemuck::{Pod, Zeroable};
use core::marker::PhantomData;
use falchion_numeric::{Real, math::fma};

/// Where alpha or beta comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor<S> {
    /// This value.
    Value(S),
    /// An input in device memory: one value, or one for each column or row.
    Memory,
}

/// Which terms of a [`LinearCombination`] are there, and which are scaled.
///
/// `falchion::Gemm` reaches each by what it is given: `alpha`, `c` and `beta`, or for factors in
/// memory `alpha_from` and `beta_from`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ScaleMode<S> {
    /// D = alpha·A·B + beta·C, with alpha first.
    Both(Factor<S>, Factor<S>),
    /// D = alpha·A·B.
    AlphaOnly(Factor<S>),
    /// D = alpha·A·B + C.
    UnscaledC(Factor<S>),
    /// D = A·B.
    None,
    /// D = alphaⱼ·A·B + betaⱼ·C in column j, with both vectors in device memory.
    PerChannel,
}

/// D = alpha·A·B + beta·C, computed in `S`. Its inputs are C, alpha and beta, in that order.
///
/// As in BLAS, a beta of zero keeps a NaN in C from reaching D, and an alpha of zero that is given
/// by value does the same for A and B.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct LinearCombination<S = f32> {
    /// Zero for a factor that is in memory.
    params: LinearCombinationParams,
    /// 1 if alpha is in memory, and the same for beta.
    in_memory: [u32; 2],
    scalar: PhantomData<S>,
}

// SAFETY: each field is `Zeroable`.
unsafe impl<S: Scalar> Zeroable for LinearCombination<S> {}
// SAFETY: its fields are `Pod`, and 32 bytes and then 8 leave no padding.
unsafe impl<S: Scalar> Pod for LinearCombination<S> {}

impl<S: Scalar + Real> LinearCombination<S> {
    /// With both factors by value.
    pub fn new(alpha: S, beta: S) -> Self {
        Self::with_mode(ScaleMode::Both(Factor::Value(alpha), Factor::Value(beta)))
    }

    /// In any mode. All modes share one kernel, in which scaling by one costs nothing extra.
    pub fn with_mode(mode: ScaleMode<S>) -> Self {
        let (zero, one) = (Factor::Value(S::ZERO), Factor::Value(S::ONE));
        Self::from_factors(match mode {
            ScaleMode::Both(alpha, beta) => [alpha, beta],
            ScaleMode::AlphaOnly(alpha) => [alpha, zero],
            ScaleMode::UnscaledC(alpha) => [alpha, one],
            ScaleMode::None => [one, zero],
            ScaleMode::PerChannel => [Factor::Memory; 2],
        })
    }
}

impl<S: Scalar + PartialEq> LinearCombination<S> {
    pub(crate) fn from_factors(factors: [Factor<S>; 2]) -> Self {
        let [alpha, beta] = factors.map(|factor| match factor {
            Factor::Value(value) => value,
            Factor::Memory => S::zeroed(),
        });
        let in_memory = factors.map(|factor| (factor == Factor::Memory).into());
        Self { params: LinearCombinationParams::new(alpha, beta), in_memory, scalar: PhantomData }
    }

    /// alpha and beta as they were given by value. Adding the input gives either kind, since one of
    /// the two terms is zero: the parameter, or the input that is not read.
    #[inline(always)]
    pub(crate) fn values(&self) -> [S; 2] {
        [self.params.alpha(), self.params.beta()]
    }

    /// Whether alpha, and beta, may be other than zero.
    pub(crate) fn has_terms(&self) -> [bool; 2] {
        [0, 1].map(|which| self.in_memory[which] != 0 || self.values()[which] != S::zeroed())
    }

    /// Whether C, alpha or beta is read from memory, by its `index` among those.
    pub(crate) fn reads(&self, index: usize) -> bool {
        if index == 0 { self.has_terms()[1] } else { self.in_memory[index - 1] != 0 }
    }
}

/// beta·c, in which a beta of zero hides a NaN.
#[inline(always)]
pub(crate) fn scaled<S: Real>(beta: S, c: S) -> S {
    if beta == S::ZERO { S::ZERO } else { beta * c }
}

impl<S: Scalar + Real> Epilogue for LinearCombination<S> {
    type Sums = S;
    type Inputs = [S; 3];
    type Outputs = S;

    #[inline(always)]
    fn apply(&self, sum: S, [c, alpha, beta]: [S; 3], _: Position) -> S {
        let [given_alpha, given_beta] = self.values();
        fma(alpha + given_alpha, sum, scaled(beta + given_beta, c))
    }

    fn reads_sums(&self) -> bool {
        self.has_terms()[0]
    }

    fn reads_input(&self, index: usize) -> bool {
        self.reads(index)
    }
}

#[cfg(test)]
mod tests {
    use super::{Factor::*, *};

    /// The result for a sum of 3, where memory holds this C, an alpha of 10 and a beta of 100.
    fn d(mode: ScaleMode<f64>, c: f64) -> f64 {
        let epilogue = LinearCombination::with_mode(mode);
        let read = |index, value| if epilogue.reads_input(index) { value } else { 0.0 };
        let sum = if epilogue.reads_sums() { 3.0 } else { 0.0 };
        epilogue.apply(sum, [read(0, c), read(1, 10.0), read(2, 100.0)], Position::default())
    }

    #[test]
    fn each_mode_has_its_terms() {
        assert_eq!(d(ScaleMode::Both(Value(2.0), Value(0.5)), 8.0), 10.0);
        assert_eq!(d(ScaleMode::Both(Value(0.0), Memory), 8.0), 800.0);
        assert_eq!(d(ScaleMode::AlphaOnly(Memory), f64::NAN), 30.0);
        assert_eq!(d(ScaleMode::UnscaledC(Value(2.0)), 8.0), 14.0);
        assert_eq!(d(ScaleMode::None, f64::NAN), 3.0);
        assert_eq!(d(ScaleMode::PerChannel, 8.0), 830.0);
    }

    #[test]
    fn a_zero_in_memory_keeps_a_nan_in_c_out() {
        let epilogue = LinearCombination::with_mode(ScaleMode::PerChannel);
        assert_eq!(epilogue.apply(3.0f32, [f32::NAN, 2.0, 0.0], Position::default()), 6.0);
    }

    #[test]
    fn the_scaled_sum_is_not_rounded_before_c_is_added() {
        let (just_above_one, c) = (1.0 + f32::EPSILON, 1.0 + 2.0 * f32::EPSILON);
        let epilogue = LinearCombination::new(just_above_one, -1.0);
        let d = epilogue.apply(just_above_one, [c, 0.0, 0.0], Position::default());
        assert_eq!(d, f32::EPSILON * f32::EPSILON);
    }
}
