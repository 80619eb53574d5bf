//! The types of sums, and how an epilogue's values move to and from the types that they are stored as.

use bytemuck::{Pod, Zeroable};
use core::ops::Add;
use falchion_arch::{GlobalPtr, Target};
use falchion_epilogue::{Epilogue, IntOrFloat, Outputs, Scalar, Sums, Values};
use falchion_numeric::{
    Complex,
    ElementType::{self, Bf16, E4m3, F16, F32, S8, S32, U8},
    Float, Float8, Float16, Number, TypeTraits, bf16, e4m3, e5m2, half_t,
};

/// A type that sums are kept in.
pub trait Sum: Scalar {
    /// The type of its epilogue's inputs and outputs.
    type Value: Value;

    /// 16 bytes of them.
    type Vector: Pod + AsMut<[Self]>;

    /// The sum of two, which wraps if they are integers.
    #[must_use]
    fn plus(self, other: Self) -> Self;
}

macro_rules! sums {
    ($($sum:ty: $value:ty, $plus:path;)*) => {$(
        impl Sum for $sum {
            type Value = $value;
            type Vector = [Self; 16 / size_of::<Self>()];

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}

sums! {
    f32: f32, Add::add;
    f64: f64, Add::add;
    Complex<f32>: Self, Add::add;
    Complex<f64>: Self, Add::add;
    i32: IntOrFloat, i32::wrapping_add;
}

/// An epilogue for sums of type `S`.
pub trait EpilogueOf<S: Sum>:
    Epilogue<
        Sums: Sums<Item = S>,
        Inputs: Values<Item = S::Value>,
        Outputs: Outputs<Stored: Values<Item = S::Value>>,
    >
{
}

impl<S: Sum, E> EpilogueOf<S> for E where
    E: Epilogue<
            Sums: Sums<Item = S>,
            Inputs: Values<Item = S::Value>,
            Outputs: Outputs<Stored: Values<Item = S::Value>>,
        >
{
}

/// To each run of elements that is inside a matrix.
pub(crate) type Pointers<const RUNS: usize> = [Option<GlobalPtr<u8>>; RUNS];

/// A type that an epilogue takes and gives. `is_exact` is what that epilogue says of itself.
pub trait Value: Scalar {
    /// The types that inputs and outputs may have.
    const STORED: &[ElementType];
    /// Whether integers are among them.
    const HAS_INTEGERS: bool = false;

    /// Loads runs of `N`, or zeros where there is no pointer.
    ///
    /// # Safety
    /// Each pointer leads to an aligned run of `element`s.
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        is_exact: bool,
    ) -> [[Self; N]; RUNS];

    /// Rounds and stores runs of `N`, with the instructions of this `target`.
    ///
    /// # Safety
    /// As for `load`, and no other thread stores to them.
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        runs: [[Self; N]; RUNS],
        is_exact: bool,
        target: Target,
    );
}

#[inline(always)]
unsafe fn load_as<T: Pod, S, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    widen: impl Fn(T) -> S,
) -> [[S; N]; RUNS] {
    // SAFETY: each pointer leads to an aligned run of `T`.
    let runs = at.map(|at| at.map_or([T::zeroed(); N], |at| unsafe { at.cast().read() }));
    runs.map(|run| run.map(&widen))
}

#[inline(always)]
pub(crate) unsafe fn store_as<T: Pod, S: Copy, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    runs: [[S; N]; RUNS],
    round: impl Fn(S) -> T,
) {
    // Rounding them all first leaves only the stores to be predicated.
    for (at, &run) in at.iter().zip(&runs.map(|run| run.map(&round))) {
        if let Some(at) = at {
            // SAFETY: each pointer leads to an aligned run of `T`, which is this thread's alone.
            unsafe { at.cast().write(run) };
        }
    }
}

/// As [`store_as`], for runs of four. The instruction that rounds a pair is by far the faster.
#[inline(always)]
unsafe fn store_pairs<T: Float16, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    runs: [[f32; N]; RUNS],
) {
    let pairs = runs.map(|run| [0, 2].map(|low| T::round_pair(run[low % N], run[(low + 1) % N])));
    // SAFETY: each pointer leads to an aligned run of `T`, which is this thread's alone.
    unsafe { store_as(at, pairs, |pair| pair) }
}

impl Value for f32 {
    const STORED: &[ElementType] = &[F16, Bf16, F32];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        _: bool,
    ) -> [[f32; N]; RUNS] {
        // SAFETY: each run is aligned, and is accessed as a type of `element`'s size.
        unsafe {
            match element {
                F16 => load_as(at, half_t::as_f32),
                Bf16 => load_as(at, bf16::as_f32),
                _ => load_as(at, f32::as_f32),
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        runs: [[f32; N]; RUNS],
        _: bool,
        target: Target,
    ) {
        let in_pairs = N == 4 && target != Target::Sm75;
        // SAFETY: each run is aligned, and is accessed as a type of `element`'s size.
        unsafe {
            match element {
                F16 if in_pairs => store_pairs::<half_t, N, RUNS>(at, runs),
                Bf16 if in_pairs => store_pairs::<bf16, N, RUNS>(at, runs),
                F16 => store_as(at, runs, half_t::round_from),
                // Turing has no instruction for it, so there it is rounded in software.
                Bf16 if target == Target::Sm75 => store_as(at, runs, bf16::round_from),
                Bf16 => store_as(at, runs, |value| bf16::round_pair(value, 0.0) as u16),
                _ => store_as(at, runs, f32::round_from),
            }
        }
    }
}

/// A type of 8 or 16 bytes, which is stored only as itself. A run is one element, or units of 16 bytes.
macro_rules! wide_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            const STORED: &[ElementType] = &[Self::TYPE];

            #[inline(always)]
            unsafe fn load<const N: usize, const RUNS: usize>(
                _: ElementType,
                at: Pointers<RUNS>,
                _: bool,
            ) -> [[Self; N]; RUNS] {
                let load = |at: GlobalPtr<u8>| {
                    let mut run = [Self::zeroed(); N];
                    let (units, odd) = run.as_chunks_mut::<{ 16 / size_of::<$type>() }>();
                    // SAFETY: the run is aligned, and is units or else one element.
                    unsafe {
                        (0..).zip(units).for_each(|(index, unit)| *unit = at.cast().add(index).read());
                        odd.iter_mut().for_each(|only| *only = at.cast().read());
                    }
                    run
                };
                at.map(|at| at.map_or([Self::zeroed(); N], load))
            }

            #[inline(always)]
            unsafe fn store<const N: usize, const RUNS: usize>(
                _: ElementType,
                at: Pointers<RUNS>,
                runs: [[Self; N]; RUNS],
                _: bool,
                _: Target,
            ) {
                for (at, run) in at.iter().zip(&runs) {
                    let (units, odd) = run.as_chunks::<{ 16 / size_of::<$type>() }>();
                    let Some(at) = at else { continue };
                    // SAFETY: the run is aligned and this thread's alone, and is units or else one element.
                    unsafe {
                        (0..).zip(units).for_each(|(index, &unit)| at.cast().add(index).write(unit));
                        odd.iter().for_each(|&only| at.cast().write(only));
                    }
                }
            }
        }
    )*};
}

wide_values!(f64, Complex<f32>, Complex<f64>);

/// An `i32` moves as the `f32` with its bits, and both types of byte as `u8`, so that six types take
/// four kinds of access.
impl Value for IntOrFloat {
    const STORED: &[ElementType] = &[S32, S8, U8, F16, Bf16, F32];
    const HAS_INTEGERS: bool = true;

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        is_exact: bool,
    ) -> [[Self; N]; RUNS] {
        let least = least_byte(element);
        // SAFETY: each run is aligned, and is accessed as a type of `element`'s size.
        let runs = unsafe {
            match element {
                S8 | U8 => load_as(at, |byte: u8| Self::from((i32::from(byte) ^ -least) + least)),
                _ => map(f32::load(element, at, false), Self::from),
            }
        };
        if is_exact || !matches!(element, S32 | S8 | U8) {
            return runs;
        }
        map(runs, |value| Self::from(value.int() as f32))
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        mut runs: [[Self; N]; RUNS],
        is_exact: bool,
        target: Target,
    ) {
        if !is_exact && matches!(element, S32 | S8 | U8) {
            runs = map(runs, |value| Self::from(as_int(value)));
        }
        // SAFETY: each run is aligned, and is accessed as a type of `element`'s size.
        unsafe {
            match element {
                S8 | U8 => store_as(at, runs, |value| as_byte(value, element)),
                _ => f32::store(element, at, map(runs, Self::float), false, target),
            }
        }
    }
}

/// The `i32` that is nearest to a float.
#[inline(always)]
pub(crate) fn as_int(float: IntOrFloat) -> i32 {
    float.float().convert()
}

/// The bits of the `element`, s8 or u8, that is nearest to an integer.
#[inline(always)]
pub(crate) fn as_byte(int: IntOrFloat, element: ElementType) -> u8 {
    int.int().max(least_byte(element)).min(least_byte(element) + 255) as u8
}

/// The bits of the `element`, e4m3 or e5m2, that is nearest to an `f32`. It saturates.
#[inline(always)]
pub(crate) fn as_fp8<V: Value>(value: V, element: ElementType, target: Target) -> u8 {
    let value: f32 = bytemuck::cast(value);
    match (element, matches!(target, Target::Sm75 | Target::Sm80)) {
        (E4m3, false) => e4m3::round_pair(value, 0.0) as u8,
        (_, false) => e5m2::round_pair(value, 0.0) as u8,
        (E4m3, true) => e4m3::round_from(value).to_bits(),
        (_, true) => e5m2::round_from(value).to_bits(),
    }
}

#[inline(always)]
fn least_byte(element: ElementType) -> i32 {
    if element == S8 { -128 } else { 0 }
}

#[inline(always)]
fn map<T, U, const N: usize, const RUNS: usize>(
    runs: [[T; N]; RUNS],
    change: impl Fn(T) -> U,
) -> [[U; N]; RUNS] {
    runs.map(|run| run.map(&change))
}
