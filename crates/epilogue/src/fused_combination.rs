//! The epilogue of the shipped kernels that sum floats.

use crate::{
    Activation, Epilogue, LinearCombination, Position, Scalar, Shortcut, Strip, activation::leaky,
    linear_combination::scaled,
};
use bytemuck::{Pod, Zeroable, cast};
use core::array::from_fn;
use falchion_numeric::{Real, math::fma, rolled};

/// The inputs of the stock epilogues, in the order in which they take effect.
pub(crate) mod input {
    pub(crate) const BETA: usize = 0;
    pub(crate) const C: usize = 1;
    pub(crate) const BIAS: usize = 2;
    pub(crate) const ALPHA: usize = 3;
    pub(crate) const ROW_SCALE: usize = 4;
    pub(crate) const COLUMN_SCALE: usize = 5;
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
        let all = [beta, c, fusion.has_bias, alpha, rows, columns];
        Self(all.iter().rev().fold(0, |set, &has| 2 * set + u32::from(has)))
    }

    #[inline(always)]
    pub(crate) fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether any of them multiplies the sum.
    #[inline(always)]
    fn has_factors(self) -> bool {
        self.0 >> input::ALPHA != 0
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

/// D = clamp(activation(alpha·row·column·A·B + beta·C + bias)), computed in `S`.
///
/// Its inputs are beta, C, the bias, alpha, and the scales for rows and for columns.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct FusedCombination<S = f32> {
    linear: LinearCombination<S>,
    limits: [S; 2],
    /// Twice, so that there is no padding.
    slope: [S; 2],
    reads: Reads,
    curve: u16,
    is_limited: u16,
}

// SAFETY: its fields are `Pod`, and each but the last three is a multiple of 8 bytes, as they are
// together.
unsafe impl<S: Scalar> Zeroable for FusedCombination<S> {}
// SAFETY: as above.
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
        let is_limited = (limits != [-S::INFINITY, S::INFINITY]).into();
        let slope = [S::round_from_f64(slope); 2];
        Self { linear, limits, slope, reads: Reads::of(&linear, fusion), curve, is_limited }
    }

    /// What multiplies each sum beside the inputs.
    #[inline(always)]
    fn given_factor(&self) -> S {
        if self.reads.has(input::ALPHA) { S::ONE } else { self.linear.values()[0] }
    }

    /// What multiplies each sum and what is added to it, given the inputs at these `indices`.
    #[inline(always)]
    fn terms<const N: usize>(
        &self,
        indices: impl Iterator<Item = usize>,
        input: impl Fn(usize) -> [S; N],
    ) -> [[S; N]; 2] {
        let (mut factors, mut addends) = ([self.given_factor(); N], [self.linear.values()[1]; N]);
        for index in indices {
            let values = input(index);
            match index {
                input::ALPHA | input::ROW_SCALE | input::COLUMN_SCALE => {
                    factors = from_fn(|i| factors[i] * values[i]);
                }
                input::C => addends = from_fn(|i| scaled(addends[i], values[i])),
                // Beta is zero until it is read.
                _ => addends = from_fn(|i| addends[i] + values[i]),
            }
        }
        [factors, addends]
    }

    /// All that comes before the activation if there is no C, on values that have the bits of `S`.
    #[inline(always)]
    pub(crate) fn scale_and_add<V: Pod>(&self, strip: &mut impl Strip<V>) {
        let (reads, given) = (self.reads, self.given_factor());
        let result = |factor: S, sum: V, bias: V| cast(fma(factor, cast(sum), cast(bias)));
        if reads.has_factors() {
            let first = if reads.has(input::ALPHA) { input::ALPHA } else { input::ROW_SCALE };
            let factor = |index, value: V| {
                let value = if reads.has(index) { cast(value) } else { S::ONE };
                cast(if index == input::COLUMN_SCALE { value } else { given * value })
            };
            strip.zip_crossed([first, input::COLUMN_SCALE], factor, |sum, bias, pair| {
                result(cast::<V, S>(pair[0]) * cast::<V, S>(pair[1]), sum, bias)
            });
        } else if reads.has(input::BIAS) {
            strip.zip(|sum, bias| result(given, sum, bias));
        } else {
            strip.map(|sum| result(given, sum, V::zeroed()));
        }
    }

    /// A kernel's first launch waits for the driver to compile all of this. So it takes a few values
    /// at a time, but for the short curves where they are `HOT`.
    #[inline(always)]
    pub(crate) fn activate<const N: usize, const HOT: bool>(&self, values: [S; N]) -> [S; N] {
        let values = match self.curve {
            curve::GELU_TANH if HOT => values.map(|x| Activation::GeluTanh.apply(x)),
            curve::SILU if HOT => values.map(|x| Activation::Silu.apply(x)),
            curve::NONE => values,
            curve => in_turns(values, |part| {
                let mut apply = |it: Activation| part.iter_mut().for_each(|x| *x = it.apply(*x));
                match curve {
                    curve::GELU_TANH if !HOT => apply(Activation::GeluTanh),
                    curve::SILU if !HOT => apply(Activation::Silu),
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

    fn apply(&self, sum: S, inputs: Self::Inputs, at: Position) -> S {
        self.apply_each([sum], |index| [inputs[index]], |_| at)[0]
    }

    fn reads_sums(&self) -> bool {
        self.linear.reads_sums()
    }

    fn reads_input(&self, index: usize) -> bool {
        self.reads.has(index)
    }

    const INPUTS_HELD: usize = 2;
    const IS_STOCK: bool = true;
    const ZIPPED_INPUT: usize = input::BIAS;

    #[inline(always)]
    fn apply_each<const N: usize>(
        &self,
        sums: [S; N],
        input: impl Fn(usize) -> [S; N],
        _: impl Fn(usize) -> Position,
    ) -> [S; N] {
        let [factors, addends] = self.terms(self.reads.indices(), input);
        self.activate::<N, false>(from_fn(|i| fma(factors[i], sums[i], addends[i])))
    }

    fn is_lean(&self) -> bool {
        let has = |index| self.reads.has(index);
        let has_scales = has(input::ROW_SCALE) || has(input::COLUMN_SCALE);
        !(has(input::BETA) || has(input::C) || has(input::ALPHA) && has_scales)
    }

    #[inline(always)]
    fn begin(&self, strip: &mut impl Strip<S>) {
        self.scale_and_add(strip);
    }

    #[inline(always)]
    fn end<const N: usize>(&self, values: [S; N]) -> [S; N] {
        self.activate::<N, true>(values)
    }

    const HAS_SHORTCUTS: bool = true;

    fn shortcut(&self) -> Shortcut {
        match (self.curve, self.is_limited) {
            (curve::NONE, _) => Shortcut::Brief,
            (curve::GELU_TANH, 0) => Shortcut::Long,
            _ => Shortcut::None,
        }
    }

    #[inline(always)]
    fn end_by(&self, shortcut: Shortcut, value: S) -> S {
        match shortcut {
            Shortcut::Long => Activation::GeluTanh.apply(value),
            _ => self.limited(value),
        }
    }

    fn is_plain(&self) -> bool {
        self.curve == curve::NONE && self.is_limited == 0
    }

    #[inline(always)]
    fn plain(&self, inputs: Self::Inputs) -> impl Fn(S) -> S {
        let unread = |index| if index < input::ALPHA { S::ZERO } else { S::ONE };
        let value = |index| [if self.reads.has(index) { inputs[index] } else { unread(index) }];
        let [[factor], [addend]] = self.terms(0..input::COUNT, value);
        move |sum| fma(factor, sum, addend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Factor, ScaleMode};

    struct OneValue(f32, [f32; 6]);

    impl Strip<f32> for OneValue {
        fn map(&mut self, change: impl Fn(f32) -> f32) {
            self.0 = change(self.0);
        }

        fn zip(&mut self, change: impl Fn(f32, f32) -> f32) {
            self.0 = change(self.0, self.1[input::BIAS]);
        }

        fn zip_crossed(
            &mut self,
            pair: [usize; 2],
            prepare: impl Fn(usize, f32) -> f32,
            change: impl Fn(f32, f32, [f32; 2]) -> f32,
        ) {
            self.0 = change(self.0, self.1[input::BIAS], pair.map(|it| prepare(it, self.1[it])));
        }
    }

    /// The result for a sum of 3, which is the same by each way that applies.
    fn d(linear: LinearCombination, fusion: Fusion, memory: [f32; 6]) -> f32 {
        let (epilogue, at) = (FusedCombination::new(linear, &fusion), Position::default());
        let inputs = from_fn(|index| if epilogue.reads_input(index) { memory[index] } else { 0.0 });
        let result = epilogue.apply(3.0, inputs, at);
        assert!(!epilogue.is_plain() || epilogue.plain(inputs)(3.0) == result);
        let mut strip = OneValue(3.0, inputs);
        epilogue.begin(&mut strip);
        let lean = match epilogue.shortcut() {
            Shortcut::None => epilogue.end([strip.0])[0],
            shortcut => epilogue.end_by(shortcut, strip.0),
        };
        assert!(!epilogue.is_lean() || lean.to_bits() == result.to_bits());
        result
    }

    const MEMORY: [f32; 6] = [100.0, 8.0, 1.0, 7.0, 10.0, -0.5];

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
        assert_eq!(d(linear, fusion, [0.0, f32::NAN, 1.0, f32::NAN, f32::NAN, f32::INFINITY]), 1.0);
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
