//! The types of sums, and how an epilogue's values move to and from the types that they are stored as.

use super::{Abilities, EpilogueOf, Output, Patch, staged::write_runs, tensor::Pointers};
use bytemuck::Pod;
use core::ops::Add;
use falchion_arch::{Param, Target, warp};
use falchion_epilogue::{Epilogue, IntOrFloat, Scalar, Values};
use falchion_numeric::{
    ElementType::{self, Bf16, F16, F32, F64, S8, S32, U8},
    Float, Float16, Number, bf16, half_t,
};

/// A type that sums are kept in.
pub trait Sum: Scalar {
    /// The type of its epilogue's inputs and outputs.
    type Value: Value;

    /// [`VECTOR_BYTES`](super::VECTOR_BYTES) of them.
    type Vector: Pod + AsMut<[Self]>;

    /// The sum of two, which wraps if they are integers.
    fn plus(self, other: Self) -> Self;

    /// [`write_runs`] with the longest runs that one instruction moves.
    ///
    /// # Safety
    /// As for that function.
    unsafe fn write_vectors<E: EpilogueOf<Self>>(
        output: Param<'_, Output<E>>,
        patch: Patch<Self>,
        abilities: Abilities,
    );

    /// The same in the shortest passes, for a patch that several warps share.
    ///
    /// # Safety
    /// As for that function.
    unsafe fn share_vectors<E: EpilogueOf<Self>>(
        output: Param<'_, Output<E>>,
        patch: Patch<Self>,
        target: Target,
    );
}

/// The longest passes that there are registers for, given the values that an epilogue holds for each
/// position. One that is not stock is also left some for its own arithmetic.
const fn most_runs<E: Epilogue>() -> usize {
    match (E::IS_STOCK, E::Sums::LEN + E::INPUTS_HELD + E::Outputs::LEN) {
        (true, ..=4) | (false, ..=2) => 4,
        (true, ..=8) | (false, ..=5) => 2,
        _ => 1,
    }
}

macro_rules! sums {
    ($($sum:ty: $value:ty, $plus:path, at most $most:literal runs of $n:literal;)*) => {$(
        impl Sum for $sum {
            type Value = $value;
            type Vector = [Self; $n];

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            unsafe fn write_vectors<E: EpilogueOf<Self>>(
                output: Param<'_, Output<E>>,
                patch: Patch<Self>,
                Abilities { target, plain_type, may_be_by_columns, .. }: Abilities,
            ) {
                macro_rules! in_passes_of {
                    ($runs:expr, $is_plain:literal) => {
                        // SAFETY: the caller's promise.
                        unsafe {
                            write_runs::<Self, E, $n, $runs, { $runs * $n }, $is_plain>(
                                output, patch, target, false,
                            )
                        }
                    };
                }
                let is_roomy = target == Target::Sm90a && !may_be_by_columns && $n == 4;
                if const { E::IS_STOCK } && plain_type.is_none() && output.is_plain {
                    in_passes_of!($most, true)
                } else if const { most_runs::<E>() == 4 } && is_roomy {
                    in_passes_of!(4, false)
                } else if const { most_runs::<E>() > 1 } {
                    in_passes_of!(2, false)
                } else {
                    in_passes_of!(1, false)
                }
            }

            #[inline(always)]
            unsafe fn share_vectors<E: EpilogueOf<Self>>(
                output: Param<'_, Output<E>>,
                patch: Patch<Self>,
                target: Target,
            ) {
                // SAFETY: the caller's promise.
                unsafe {
                    if const { E::IS_STOCK } && output.is_plain {
                        write_runs::<Self, E, $n, 1, $n, true>(output, patch, target, false)
                    } else {
                        write_runs::<Self, E, $n, 1, $n, false>(output, patch, target, false)
                    }
                }
            }
        }
    )*};
}

sums! {
    f32: f32, Add::add, at most 8 runs of 4;
    f64: f64, Add::add, at most 4 runs of 2;
    i32: IntOrFloat, i32::wrapping_add, at most 4 runs of 4;
}

/// A type that an epilogue takes and gives. `is_exact` is what that epilogue says of itself.
pub trait Value: Scalar {
    /// The types that inputs and outputs may have.
    const STORED: &[ElementType];
    const HAS_INTEGERS: bool = false;

    /// What another `lane` has for it. The whole warp calls this.
    #[inline(always)]
    fn in_lane(mut self, lane: u32) -> Self {
        for word in bytemuck::cast_slice_mut(core::slice::from_mut(&mut self)) {
            *word = warp::shuffle(*word, lane);
        }
        self
    }

    /// # Safety
    /// Each pointer leads to an aligned run of `element`s.
    unsafe fn load<const N: usize, const RUNS: usize>(
        element: ElementType,
        at: Pointers<RUNS>,
        is_exact: bool,
    ) -> [[Self; N]; RUNS];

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
    // SAFETY: the promise of `Value::load`.
    let runs = at.map(|at| at.map_or([T::zeroed(); N], |at| unsafe { at.cast().read() }));
    runs.map(|run| run.map(&widen))
}

#[inline(always)]
unsafe fn store_as<T: Pod, S: Copy, const N: usize, const RUNS: usize>(
    at: Pointers<RUNS>,
    runs: [[S; N]; RUNS],
    round: impl Fn(S) -> T,
) {
    // Rounding them all first leaves only the stores to be predicated.
    for (at, &run) in at.iter().zip(&runs.map(|run| run.map(&round))) {
        if let Some(at) = at {
            // SAFETY: the promise of `Value::store`.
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
    // SAFETY: the promise of `Value::store`.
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
        // SAFETY: the caller's promise.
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
        // SAFETY: the caller's promise.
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

impl Value for f64 {
    const STORED: &[ElementType] = &[F64];

    #[inline(always)]
    unsafe fn load<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: Pointers<RUNS>,
        _: bool,
    ) -> [[f64; N]; RUNS] {
        // SAFETY: the caller's promise.
        unsafe { load_as(at, f64::as_f64) }
    }

    #[inline(always)]
    unsafe fn store<const N: usize, const RUNS: usize>(
        _: ElementType,
        at: Pointers<RUNS>,
        runs: [[f64; N]; RUNS],
        _: bool,
        _: Target,
    ) {
        // SAFETY: the caller's promise.
        unsafe { store_as(at, runs, f64::as_f64) }
    }
}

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
        // SAFETY: the caller's promise.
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
        // SAFETY: the caller's promise.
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
pub(super) fn as_int(float: IntOrFloat) -> i32 {
    float.float().convert()
}

/// The bits of the `element`, s8 or u8, that is nearest to an integer.
#[inline(always)]
pub(super) fn as_byte(int: IntOrFloat, element: ElementType) -> u8 {
    int.int().max(least_byte(element)).min(least_byte(element) + 255) as u8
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
