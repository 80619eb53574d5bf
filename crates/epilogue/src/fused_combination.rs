//! The epilogue of the shipped kernels that sum floats.

use crate::{
    activation::{Activation, leaky},
    epilogue::{Epilogue, Fragment, Single},
    linear_combination::{LinearCombination, scaled},
    mode::{InputShape, Mode},
    position::Position,
    values::Scalar,
};
use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion_numeric::{ElementType, Real, math::fma, rolled};

/// The inputs of the stock epilogues, in the order in which they take effect.
pub(crate) mod input {
    /// The scales for rows and for columns follow it.
    pub(crate) const ALPHA: usize = 0;
    pub(crate) const BETA: usize = 3;
    pub(crate) const C: usize = 4;
    pub(crate) const BIAS: usize = 5;
    pub(crate) const COUNT: usize = 6;
}

/// What is done beside alpha·A·B + beta·C.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fusion {
    /// For rows, and for columns.
    pub has_scales: [bool; 2],
    /// Whether a bias is added.
    pub has_bias: bool,
    /// What is then applied.
    pub activation: Option<Activation>,
    /// The least and the most that a result may be.
    pub limits: Option<[f64; 2]>,
}

impl Fusion {
    /// The limits that do the work of a ReLU too.
    pub(crate) fn limits_with_relu(&self) -> [f64; 2] {
        let [least, most] = self.limits.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let is_relu = self.activation == Some(Activation::Relu);
        [if is_relu { least.max(0.0).min(most) } else { least }, most]
    }
}

/// A set of inputs, by index.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Reads(u32);

impl Reads {
    pub(crate) fn of<S: Scalar + PartialEq>(
        linear: &LinearCombination<S>,
        fusion: &Fusion,
    ) -> Self {
        // An alpha of zero keeps a NaN in a scale out too.
        let [rows, columns] = fusion.has_scales.map(|has| has && linear.has_terms()[0]);
        let [c, alpha, beta] = from_fn(|index| linear.reads(index));
        Self::from_flags([alpha, rows, columns, beta, c, fusion.has_bias])
    }

    #[inline(always)]
    fn from_flags(all: [bool; input::COUNT]) -> Self {
        Self(all.iter().rev().fold(0, |set, &has| 2 * set + u32::from(has)))
    }

    #[inline(always)]
    pub(crate) fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// A loop over these stays rolled, so a kernel has one copy of the code that loads an input.
    #[inline(always)]
    pub(crate) fn indices(mut self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(move || {
            let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
            self.0 &= self.0.wrapping_sub(1);
            lowest
        })
    }
}

/// The activations that are not limits, as a `Pod`.
mod curve {
    pub(super) const NONE: u16 = 0;
    pub(super) const LEAKY_RELU: u16 = 1;
    pub(super) const GELU: u16 = 2;
    pub(super) const GELU_TANH: u16 = 3;
    pub(super) const SIGMOID: u16 = 4;
    pub(super) const SILU: u16 = 5;
    pub(super) const TANH: u16 = 6;
}

/// The layers of today's models: each mode, its curve, and whether it has limits, as a ReLU does.
/// In the first two D is the sums themselves, and beta is 1 wherever there is a C.
const COMMON: [(Mode, u16, bool); 13] = {
    use InputShape::{Column, Full, Row, Unread as No};
    let bare = Mode::new(&[No; input::COUNT]);
    let with_bias = Mode::new(&[No, No, No, No, No, Row]).operand_bits(16);
    let scaled_with_bias = Mode::new(&[No, Column, Row, No, No, Row]).operand_bits(8);
    [
        (bare, curve::NONE, false),
        (bare.output(ElementType::F32).operand_bits(16), curve::NONE, false),
        (bare, curve::NONE, false),
        (Mode::new(&[No, Column, Row, No, No, No]).operand_bits(8), curve::NONE, false),
        (with_bias, curve::NONE, false),
        (with_bias, curve::NONE, true),
        (with_bias.long(), curve::GELU_TANH, false),
        (Mode::new(&[No, No, No, No, Full, No]).operand_bits(16), curve::NONE, false),
        (Mode::new(&[No, No, No, No, Full, Row]).operand_bits(16), curve::NONE, false),
        (scaled_with_bias, curve::NONE, false),
        (scaled_with_bias.long(), curve::GELU_TANH, false),
        (Mode::new(&[No, Column, Row, No, Full, No]).operand_bits(8), curve::NONE, false),
        (Mode::new(&[No, Column, Row, No, Full, Row]).operand_bits(8), curve::NONE, false),
    ]
};
/// The one of those that has scales for rows and for columns.
pub(crate) const WITH_SCALES: usize = 3;

/// D = clamp(activation(alpha·row·column·A·B + beta·C + bias)), computed in `S`.
///
/// Its inputs are alpha, the scales for rows and for columns, beta, C and the bias.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct FusedCombination<S = f32> {
    linear: LinearCombination<S>,
    limits: [S; 2],
    /// What multiplies each sum before any input does; and beta if there is a C, or else what adds
    /// nothing.
    terms: [S; 2],
    /// Twice, so that there is no padding.
    slope: [S; 2],
    reads: Reads,
    curve: u16,
    is_limited: u8,
    /// Whether D is the sums themselves.
    is_identity: u8,
}

// SAFETY: each field is `Zeroable`.
unsafe impl<S: Scalar> Zeroable for FusedCombination<S> {}
// SAFETY: its fields are `Pod`, and come in runs of whole multiples of 8 bytes, with no padding.
unsafe impl<S: Scalar> Pod for FusedCombination<S> {}

impl<S: Scalar + Real> FusedCombination<S> {
    /// `linear`, and then `fusion`.
    pub fn new(linear: LinearCombination<S>, fusion: &Fusion) -> Self {
        let (curve, slope) = match fusion.activation {
            None | Some(Activation::Relu) => (curve::NONE, 0.0),
            Some(Activation::LeakyRelu(slope)) => (curve::LEAKY_RELU, slope),
            Some(Activation::Gelu) => (curve::GELU, 0.0),
            Some(Activation::GeluTanh) => (curve::GELU_TANH, 0.0),
            Some(Activation::Sigmoid) => (curve::SIGMOID, 0.0),
            Some(Activation::Silu) => (curve::SILU, 0.0),
            Some(Activation::Tanh) => (curve::TANH, 0.0),
        };
        let limits = fusion.limits_with_relu().map(S::round_from_f64);
        let (reads, slope) = (Reads::of(&linear, fusion), [S::round_from_f64(slope); 2]);
        let numbers = Self { linear, limits, slope, ..Self::zeroed() };
        numbers.with_branches(reads, linear.values(), curve, limits != [-S::INFINITY, S::INFINITY])
    }

    #[inline(always)]
    fn with_branches(
        &self,
        reads: Reads,
        [alpha, beta]: [S; 2],
        curve: u16,
        is_limited: bool,
    ) -> Self {
        let factor = if reads.has(input::ALPHA) { S::ONE } else { alpha };
        let terms = [factor, if reads.has(input::C) { beta } else { -S::ZERO }];
        let is_identity =
            reads.is_empty() && factor == S::ONE && curve == curve::NONE && !is_limited;
        let [is_limited, is_identity] = [is_limited, is_identity].map(u8::from);
        Self { terms, reads, curve, is_limited, is_identity, ..*self }
    }

    /// The results for these `sums`, where `input` loads the input of an index for all.
    #[inline(always)]
    pub(crate) fn combine<const N: usize>(
        &self,
        sums: [S; N],
        input: impl Fn(usize) -> [S; N],
    ) -> [S; N] {
        if self.is_identity != 0 {
            return sums;
        }
        let [mut factors, mut addends] = self.terms.map(|term| [term; N]);
        for index in self.reads.indices() {
            let values = input(index);
            match index {
                _ if index < input::BETA => factors = from_fn(|i| factors[i] * values[i]),
                input::C => addends = from_fn(|i| scaled(addends[i], values[i])),
                // Beta is zero until it is read.
                _ => addends = from_fn(|i| addends[i] + values[i]),
            }
        }
        self.activate(from_fn(|i| fma(factors[i], sums[i], addends[i])))
    }

    /// A large fragment has the curves of today's models written out for every value. The others
    /// take a few values at a time, which keeps the kernel short.
    #[inline(always)]
    fn activate<const N: usize>(&self, values: [S; N]) -> [S; N] {
        let is_large = const { N >= 16 };
        let values = match self.curve {
            curve::NONE => values,
            curve::GELU_TANH if is_large => values.map(|x| Activation::GeluTanh.apply(x)),
            curve::SILU if is_large => values.map(|x| Activation::Silu.apply(x)),
            curve => in_turns(values, |part| {
                let mut apply = |it: Activation| part.iter_mut().for_each(|x| *x = it.apply(*x));
                match curve {
                    curve::GELU_TANH if !is_large => apply(Activation::GeluTanh),
                    curve::SILU if !is_large => apply(Activation::Silu),
                    curve::GELU => apply(Activation::Gelu),
                    curve::SIGMOID => apply(Activation::Sigmoid),
                    curve::TANH => apply(Activation::Tanh),
                    _ => part.iter_mut().for_each(|x| *x = leaky(*x, self.slope[0])),
                }
            }),
        };
        if self.is_limited == 0 { values } else { values.map(|x| self.limited(x)) }
    }

    /// Unlike `max` and `min`, this keeps a NaN.
    #[inline(always)]
    fn limited(&self, value: S) -> S {
        let [least, most] = self.limits;
        let value = if value < least { least } else { value };
        if value > most { most } else { value }
    }
}

/// Has `change` work on one part of `values` after another, in a loop that stays rolled. Registers
/// cannot be indexed at run time, so the values go round.
#[inline(always)]
fn in_turns<S: Copy, const N: usize>(mut values: [S; N], change: impl Fn(&mut [S])) -> [S; N] {
    let length = if N.is_multiple_of(4) && size_of::<S>() == 4 { N / 4 } else { 1 };
    for _ in 0..rolled((N / length) as u32) {
        change(&mut values[..length]);
        values = from_fn(|index| values[(index + length) % N]);
    }
    values
}

impl<S: Scalar + Real> Epilogue for FusedCombination<S> {
    type Sums = S;
    type Inputs = [S; input::COUNT];
    type Outputs = S;

    const ACCEPTS_ANY_SUMS: bool = true;
    const INPUTS_AT_ONCE: usize = 2;
    const MODES: &[Mode] = &{
        let mut modes = [Mode::new(&[]); COMMON.len()];
        let mut index = 0;
        while index < COMMON.len() {
            (modes[index], index) = (COMMON[index].0, index + 1);
        }
        modes
    };

    fn apply(&self, sum: S, inputs: Self::Inputs, at: Position) -> S {
        self.apply_fragment(&Single(sum, inputs, at))[0]
    }

    #[inline(always)]
    fn apply_fragment<const N: usize>(&self, fragment: &impl Fragment<Self, N>) -> [S; N] {
        self.combine(fragment.sums(), |index| fragment.input(index))
    }

    #[inline(always)]
    fn in_mode(&self, mode: usize) -> Self {
        let (Mode { inputs, .. }, curve, is_limited) = COMMON[mode];
        let reads = Reads::from_flags(from_fn(|index| inputs[index] != InputShape::Unread));
        let is_identity = mode < 2;
        let alpha = if is_identity { S::ONE } else { self.terms[0] };
        // So that no test of alpha is left in the kernel.
        Self {
            is_identity: is_identity.into(),
            ..self.with_branches(reads, [alpha, S::ONE], curve, is_limited)
        }
    }

    fn reads_sums(&self) -> bool {
        self.linear.reads_sums()
    }

    fn reads_input(&self, index: usize) -> bool {
        self.reads.has(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Factor, ScaleMode};

    /// The result for a sum of 3.
    fn d(linear: LinearCombination, fusion: Fusion, memory: [f32; 6]) -> f32 {
        let epilogue = FusedCombination::new(linear, &fusion);
        let inputs = from_fn(|index| if epilogue.reads_input(index) { memory[index] } else { 0.0 });
        epilogue.apply(3.0, inputs, Position::default())
    }

    const MEMORY: [f32; 6] = [7.0, 10.0, -0.5, 100.0, 8.0, 1.0];

    #[test]
    fn a_large_scale_that_undoes_a_small_one_does_not_overflow() {
        let fusion = Fusion { has_scales: [true; 2], ..Fusion::default() };
        let memory = [0.0, 2f32.powi(127), 2f32.powi(-126), 0.0, 0.0, 0.0];
        assert_eq!(d(LinearCombination::new(1.0, 0.0), fusion, memory), 6.0);
    }

    #[test]
    fn scales_multiply_the_sum_alone_and_the_bias_is_not_scaled() {
        let linear = LinearCombination::new(2.0, 0.5);
        let with = |has_scales, has_bias| Fusion { has_scales, has_bias, ..Fusion::default() };
        assert_eq!(d(linear, with([false; 2], false), MEMORY), 10.0);
        assert_eq!(d(linear, with([true, false], false), MEMORY), 64.0);
        assert_eq!(d(linear, with([true; 2], true), MEMORY), -25.0);
        assert_eq!(d(LinearCombination::new(2.0, 0.0), with([false; 2], true), MEMORY), 7.0);
        let from_memory = LinearCombination::with_mode(ScaleMode::PerChannel);
        assert_eq!(d(from_memory, with([false, true], true), MEMORY), 790.5);
    }

    #[test]
    fn a_factor_of_zero_keeps_a_nan_out() {
        let fusion = Fusion { has_scales: [true; 2], has_bias: true, ..Fusion::default() };
        let linear =
            LinearCombination::with_mode(ScaleMode::Both(Factor::Value(0.0), Factor::Memory));
        assert_eq!(d(linear, fusion, [f32::NAN, f32::NAN, f32::INFINITY, 0.0, f32::NAN, 1.0]), 1.0);
    }

    #[test]
    fn the_limits_come_after_the_activation() {
        let with = |alpha, activation, limits| {
            let fusion = Fusion { activation: Some(activation), limits, ..Fusion::default() };
            d(LinearCombination::new(alpha, 0.0), fusion, MEMORY)
        };
        assert_eq!(with(-1.0, Activation::Relu, None), 0.0);
        assert_eq!(with(-1.0, Activation::Relu, Some([-5.0, -4.0])), -4.0);
        assert_eq!(with(4.0, Activation::Relu, Some([-1.0, 6.0])), 6.0);
        assert_eq!(with(-1.0, Activation::LeakyRelu(0.5), Some([-2.0, 0.0])), -1.5);
        assert!(with(f32::NAN, Activation::Relu, Some([0.0, 6.0])).is_nan());
    }
}
