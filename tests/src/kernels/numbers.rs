//! Kernels that run `falchion-numeric` and `falchion-array`, and store every result.
//!
//! Each is a probe: a function from 16 bytes to a list of named values, which the host calls too.

use super::{Io, test_kernel};
use falchion_arch::{Target, bits, thread};
use falchion_array::{AlignedArray, Array, PackedArray, Quaternion, SmallMatrix, Vector};
use falchion_epilogue::Activation;
use falchion_numeric::{
    Float, Float8, Float16, Number, Overflow::*, Real, Rounding::*, TypeTraits, bf16, bin1,
    by_target, e4m3, e5m2, half_t, math, s4, tf32, u4,
};

/// What one thread works on.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Sample {
    pub(crate) double: f64,
    pub(crate) single: f32,
    pub(crate) word: u32,
}

/// Takes the results of a probe, in order.
pub(crate) trait Sink: FnMut(&'static str, f64) {}
impl<F: FnMut(&'static str, f64)> Sink for F {}

pub(crate) const THREADS: u32 = 128;

/// Reports each value under its own source text. After `each`, they are arrays of values.
macro_rules! report {
    ($sink:ident: each $($values:expr),* $(,)?) => {$(
        for value in &$values {
            $sink(stringify!($values), value.convert());
        }
    )*};
    ($sink:ident: $($value:expr),* $(,)?) => {$(
        $sink(stringify!($value), $value.convert());
    )*};
}

/// On the GPU an instruction that has no wrapper, and on the CPU the rounding that it should be.
macro_rules! cvt {
    ($opcode:literal, $out:ident, $in:ident $x:ident, $type:ty, $rounding:expr, $overflow:expr) => {
        by_target! {
            gpu: <$type>::from_bits(
                falchion_numeric::pure_ptx!($out = concat!($opcode, " {}, {};"), in($in) $x)
            ),
            cpu: <$type>::round_with($x.into(), $rounding, $overflow),
        }
    };
}

/// Makes a kernel of each probe. Result `i` of all the threads is row `i` of the output.
macro_rules! probes {
    ($($entry:ident: $kernel:ident, $target:ident, $probe:expr;)*) => {$(
        test_kernel! {
            $entry: $kernel {
                const TARGET: Target = Target::$target;
                const THREADS: u32 = THREADS;
            }
            |io: Io, _: ()| {
                let me = u64::from(thread::block_idx_x() * THREADS + thread::thread_idx_x());
                let mut next = io.output.cast::<f64>().add(me);
                $probe(io.input.cast::<Sample>().add(me).read(), &mut |_, value| {
                    next.write(value);
                    next = next.add((thread::grid_dim_x() * THREADS).into());
                });
            }
        }
    )*};
}

probes! {
    round_f16: RoundF16, Sm75, halves;
    round_bf16: RoundBf16, Sm80, brain_floats;
    round_tf32: RoundTf32, Sm80, tensor_floats;
    round_e4m3: RoundE4m3, Sm89, bytes::<e4m3>;
    round_e5m2: RoundE5m2, Sm89, bytes::<e5m2>;
    round_native: RoundNative, Sm75, natives;
    math_f32: MathF32, Sm75, functions::<f32>;
    math_f64: MathF64, Sm75, functions::<f64>;
    approximate: Approximate, Sm75, approximations;
    geometry_f32: GeometryF32, Sm75, geometry::<f32>;
    geometry_f64: GeometryF64, Sm75, geometry::<f64>;
    array_operations: ArrayOperations, Sm75, arrays;
}

fn roundings<T: Float>(Sample { double, single, .. }: Sample, sink: &mut impl Sink) {
    report!(sink: T::round_from(single), T::round_from_f64(double));
    report!(sink: T::round_with(double, NearestAway, Saturate));
    report!(sink: T::round_with(double, Up, Infinite));
}

fn pairs<T: Float16>(Sample { single, word, .. }: Sample, sink: &mut impl Sink) {
    let (other, addend) = (T::round_pair(single, -3.0 * single), word.rotate_left(7));
    report!(sink: each T::widen_pair(T::fma_pair(word, other, addend)), bits::splat_halves(word));
    report!(sink: bits::and_xor(word, single.to_bits(), addend));
}

pub(crate) fn halves(sample @ Sample { double, single, word }: Sample, sink: &mut impl Sink) {
    roundings::<half_t>(sample, sink);
    pairs::<half_t>(sample, sink);
    report!(sink: each bytemuck::cast::<_, [half_t; 2]>(half_t::round_pair(single, -3.0 * single)));
    report!(sink:
        half_t::from_bits(word as u16),
        cvt!("cvt.rn.f16.f64", reg16, reg64 double, half_t, NearestEven, Infinite),
        cvt!("cvt.rz.f16.f64", reg16, reg64 double, half_t, TowardZero, Infinite),
        cvt!("cvt.rp.f16.f32", reg16, reg32 single, half_t, Up, Infinite),
        cvt!("cvt.rm.f16.f32", reg16, reg32 single, half_t, Down, Infinite),
    );
}

pub(crate) fn brain_floats(sample @ Sample { single, word, .. }: Sample, sink: &mut impl Sink) {
    roundings::<bf16>(sample, sink);
    pairs::<bf16>(sample, sink);
    report!(sink: each bytemuck::cast::<_, [bf16; 2]>(bf16::round_pair(single, -3.0 * single)));
    report!(sink:
        bf16::from_bits(word as u16),
        cvt!("cvt.rz.bf16.f32", reg16, reg32 single, bf16, TowardZero, Infinite),
        cvt!("cvt.rn.satfinite.bf16.f32", reg16, reg32 single, bf16, NearestEven, Saturate),
    );
}

pub(crate) fn tensor_floats(sample: Sample, sink: &mut impl Sink) {
    roundings::<tf32>(sample, sink);
    report!(sink: tf32::round_ties_away(sample.single).to_bits());
}

pub(crate) fn bytes<T: Float8>(sample @ Sample { single, word, .. }: Sample, sink: &mut impl Sink) {
    roundings::<T>(sample, sink);
    report!(sink: each
        bytemuck::cast::<_, [T; 2]>(T::round_pair(single, -3.0 * single)),
        bytemuck::cast::<_, [half_t; 2]>(T::widen_pair(word as u16)),
    );
}

pub(crate) fn natives(Sample { double, single, word }: Sample, sink: &mut impl Sink) {
    let long = double.to_bits().cast_signed() >> (word % 64);
    report!(sink:
        cvt!("cvt.rz.f32.f64", reg32, reg64 double, f32, TowardZero, Infinite),
        cvt!("cvt.rp.f32.f64", reg32, reg64 double, f32, Up, Infinite),
        cvt!("cvt.rm.f32.f64", reg32, reg64 double, f32, Down, Infinite),
        single.convert::<s4>(), single.convert::<i8>(), single.convert::<u8>(),
        single.convert::<i32>(), single.convert::<u64>(), double.convert::<u32>(),
        double.convert::<i64>(), long.convert::<half_t>(), long.convert::<tf32>(),
        long.convert::<f32>(), long.convert::<u4>(), single.remove_negative_zero(),
        e4m3::from_bits(word as u8), e5m2::from_bits(word as u8),
    );
}

pub(crate) fn functions<T: Real>(sample: Sample, sink: &mut impl Sink) {
    let (x, y): (T, T) = match size_of::<T>() {
        4 => (sample.single.convert(), sample.double.convert()),
        _ => (sample.double.convert(), sample.single.convert()),
    };
    report!(sink:
        math::fma(x, y, -x), math::sqrt(x), math::exp(x), math::log(x), math::sin(x), math::cos(x),
        math::tanh(x), math::erf(x), math::atan2(x, y), math::round(x, NearestEven),
        math::round(x, NearestAway), math::round(x, TowardZero), math::round(x, Up),
        math::round(x, Down), math::sigmoid(x),
    );
}

pub(crate) const CURVES: [Activation; 5] = {
    use Activation::*;
    [Gelu, GeluTanh, Sigmoid, Silu, Tanh]
};

/// All that uses the special-function unit, whose bits the host does not have.
pub(crate) fn approximations(Sample { single: x, .. }: Sample, sink: &mut impl Sink) {
    report!(sink: math::fast::exp2(x), math::fast::reciprocal(x), math::fast::erf(x));
    report!(sink: math::fast::sin(x), math::fast::cos(x));
    let [a, b, c, d, e] = CURVES;
    report!(sink: a.apply(x), b.apply(x), c.apply(x), d.apply(x), e.apply(x));
}

pub(crate) fn geometry<T: Real>(sample: Sample, sink: &mut impl Sink) {
    let a = SmallMatrix::<i8, 4, 4>::from_rows(bytemuck::cast(sample));
    let a = a.map(i8::convert::<T>) / 37.convert::<T>();
    let (u, v, t) = (a.slice::<3, 1>(0, 0), a.slice::<3, 1>(1, 1), a[(0, 3)]);
    let inverse = a.inverse().unwrap_or(SmallMatrix::zeros());
    let view =
        SmallMatrix::perspective(T::ONE, t, T::ONE, 9.convert()) * SmallMatrix::translation(u);
    let turned = SmallMatrix::rotation_about(u, t) * SmallMatrix::reflection(v) * u.cross(v);
    let joined = u.beside::<1, 2>(v) * SmallMatrix::rotation(t) * Vector::new([t, T::ONE]);
    let (p, q) = (Quaternion::from_parts(t, u), Quaternion::from_parts(a.trace(), v));
    let flat = |q: Quaternion<T>| [q.w, q.x, q.y, q.z];
    report!(sink: a.determinant(), a.norm(), a.norm_l1(), a.norm_max(), p.to_axis_angle().1);
    report!(sink: each
        bytemuck::cast::<_, [T; 16]>(inverse), (view * a.row(3).transpose()).to_array(),
        turned.to_array(), joined.to_array(), (p / p.norm()).rotate(v).to_array(),
        flat(p * q - q / p), flat(p.exp()), flat(q.log()),
    );
}

pub(crate) fn arrays(sample: Sample, sink: &mut impl Sink) {
    let halves: AlignedArray<half_t, 8> = bytemuck::cast(sample);
    let floats = halves.convert::<f32>();
    let mut nibbles = PackedArray::<s4, 1>::pack(floats.convert());
    nibbles.set(sample.word as usize % 8, s4::from_bits(9));
    let bits = PackedArray::<bin1, 4>::from_words(bytemuck::cast(sample));
    report!(sink: nibbles.to_words()[0], bits.get(0), bits.get(77));
    report!(sink: each
        (floats.fma(floats, -floats) / 3.0 + floats).convert::<half_t>().0,
        (*halves + Array::splat(half_t::ONE)).0,
        (nibbles.unpack::<8>().convert::<i32>() * 3).0,
    );
}
