//! From words of codes to the fragments of a 16-bit A.
//!
//! A word has each pair of neighbours along k half a word apart. So a mask leaves them as the low bits of two
//! floats, which one multiply-add makes exact numbers, and another scales.

use super::format::{Bands, Format, PLANE_BYTES, Shift};
use core::array::from_fn;
use falchion_arch::{
    SharedPtr,
    bits::{and_xor, splat_halves},
    matrix, warp,
};
use falchion_numeric::{Float16, bf16, half_t};

/// A type of activations that quantised weights are decoded to.
#[diagnostic::on_unimplemented(message = "quantised weights multiply half_t or bf16, not `{Self}`")]
pub trait Activations: Float16 {
    /// The bits of its fraction.
    const FRACTION: u32;
    /// The bias of its exponent.
    const BIAS: u32;
}

impl Activations for half_t {
    const FRACTION: u32 = 10;
    const BIAS: u32 = 15;
}

impl Activations for bf16 {
    const FRACTION: u32 = 7;
    const BIAS: u32 = 127;
}

const SIGNS: u32 = twice(0x8000);

const fn twice(half: u32) -> u32 {
    half << 16 | half
}

/// A pair of two to this `power`.
const fn two_to<T: Activations>(power: u32) -> u32 {
    twice((T::BIAS + power) << T::FRACTION)
}

#[inline(always)]
fn minus<T: Activations>(from: u32, taken: u32) -> u32 {
    T::fma_pair(taken, two_to::<T>(0) | SIGNS, from)
}

/// One form of [`Codes`](super::Codes).
pub(crate) trait Decode {
    const BITS: u32;

    /// The numbers of the pair of codes that has this `index` in `word`, less a pair of `zero` points.
    fn numbers<T: Activations>(word: u32, index: u32, zero: u32) -> u32;

    /// The two fragments for this `half` of a step, from the `words` of the plane that has it. A lane's scales for each
    /// are its `groups`'.
    #[inline(always)]
    fn fragments<T: Activations>(
        words: [u32; 4],
        half: u32,
        groups: [Scaling; 2],
    ) -> [[u32; 4]; 2] {
        let first = if Self::BITS == 4 { 2 * half } else { 0 };
        let pair = |slice: usize, register: usize| {
            let (Scaling { scale, zero, offset }, row) = (groups[slice], register % 2);
            let word = words[2 * slice + register / 2];
            let numbers = Self::numbers::<T>(word, first + row as u32, zero[row]);
            T::fma_pair(numbers, scale[row], offset[row])
        };
        from_fn(|slice| from_fn(|register| pair(slice, register)))
    }
}

/// Stored with 8 added.
pub(crate) struct Int4;
pub(crate) struct E2m1;
pub(crate) struct Int8;
pub(crate) struct E4m3;

impl Decode for Int4 {
    const BITS: u32 = 4;

    #[inline(always)]
    fn numbers<T: Activations>(word: u32, index: u32, zero: u32) -> u32 {
        let base = two_to::<T>(T::FRACTION);
        let biased = and_xor(word >> (4 * index), twice(15), base);
        minus::<T>(biased, minus::<T>(zero, base | twice(8) | SIGNS))
    }
}

impl Decode for Int8 {
    const BITS: u32 = 8;

    #[inline(always)]
    fn numbers<T: Activations>(word: u32, index: u32, zero: u32) -> u32 {
        let (codes, base) = (word >> (8 * index), two_to::<T>(T::FRACTION));
        if T::FRACTION >= 8 {
            let base = base | twice(128);
            return minus::<T>(and_xor(codes, twice(255), base), minus::<T>(zero, base | SIGNS));
        }
        // The sign lands on the exponent, and makes 256 of 128.
        let [low, sign] = [127, 128].map(|mask| and_xor(codes, twice(mask), base));
        minus::<T>(minus::<T>(low, sign), zero)
    }
}

impl Decode for E2m1 {
    const BITS: u32 = 4;

    #[inline(always)]
    fn numbers<T: Activations>(word: u32, index: u32, _: u32) -> u32 {
        small_floats::<T>(word << (12 - 4 * index), 2, 1)
    }
}

impl Decode for E4m3 {
    const BITS: u32 = 8;

    #[inline(always)]
    fn numbers<T: Activations>(word: u32, index: u32, _: u32) -> u32 {
        small_floats::<T>(word << (8 - 8 * index), 4, 3)
    }
}

/// The floats with so many bits of `exponent` and `fraction` that are at the top of each half of `codes`.
#[inline(always)]
fn small_floats<T: Activations>(codes: u32, exponent: u32, fraction: u32) -> u32 {
    let mask = twice((1 << (exponent + fraction)) - 1) << (T::FRACTION - fraction);
    let tiny = and_xor(codes >> (15 - exponent - T::FRACTION), mask, codes & SIGNS);
    T::fma_pair(tiny, two_to::<T>(T::BIAS + 1 - (1 << (exponent - 1))), 0)
}

/// Calls `$function::<D, ..>(..)` with the [`Decode`] of these `$codes`.
macro_rules! in_codes {
    ($codes:expr, $function:ident::<$($more:tt),*>($($argument:expr),*)) => {{
        use $crate::quantised::{Codes, decode};
        match $codes {
            Codes::Int4 => $function::<decode::Int4, $($more),*>($($argument),*),
            Codes::E2m1 => $function::<decode::E2m1, $($more),*>($($argument),*),
            Codes::Int8 => $function::<decode::Int8, $($more),*>($($argument),*),
            Codes::E4m3 => $function::<decode::E4m3, $($more),*>($($argument),*),
        }
    }};
}
pub(crate) use in_codes;

/// One group of a lane's two rows, as pairs of the activations' type.
#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    scale: [u32; 2],
    zero: [u32; 2],
    offset: [u32; 2],
}

impl Scaling {
    /// From the stored `words` of the scales, and of this kind of `shift`.
    #[inline(always)]
    pub(crate) fn new<T: Activations>(words: [u32; 2], shift: Shift) -> Self {
        let [scales, shifts] = words.map(|word| match half_t::widen_pair(word) {
            _ if T::FRACTION == half_t::FRACTION => word,
            [low, high] => T::round_pair(low, high),
        });
        let of = |kind| splat_halves(if shift == kind { shifts } else { 0 });
        Self { scale: splat_halves(scales), zero: of(Shift::ZeroPoint), offset: of(Shift::Offset) }
    }
}

/// One step of a band in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct StagedBand {
    pub(crate) codes: SharedPtr<u8>,
    pub(crate) scales: SharedPtr<u8>,
    pub(crate) format: Format,
}

impl StagedBand {
    /// A lane's words of the plane that has this `half` of the step.
    ///
    /// # Safety
    /// The whole warp calls it, and the step has landed.
    #[inline(always)]
    pub(crate) unsafe fn words(&self, half: u32) -> [u32; 4] {
        let (lane, plane) = (warp::lane_id(), half * (self.format.step_bytes() - PLANE_BYTES));
        // SAFETY: the lanes name each unit of the plane once.
        unsafe { matrix::load(self.codes.byte_add(plane + Bands::unit(lane % 8, lane / 8)).cast()) }
    }

    /// A lane's words of the group for this `slice` of 16 columns.
    ///
    /// # Safety
    /// The step has landed.
    #[inline(always)]
    pub(crate) unsafe fn group(&self, slice: u32) -> [u32; 2] {
        let own = self.scales.byte_add(self.format.scales_of(16 * slice) + warp::lane_id() / 4 * 4);
        // SAFETY: the step has the scales and the shifts of each of its groups.
        [0, self.format.shifts()].map(|it| unsafe { own.byte_add(it).cast().read() })
    }

    /// A lane's two fragments of this `half` of the step.
    ///
    /// # Safety
    /// As for [`words`](Self::words).
    #[inline(always)]
    pub(crate) unsafe fn fragments<T: Activations>(&self, half: u32) -> [[u32; 4]; 2] {
        #[inline(always)]
        fn of<D: Decode, T: Activations>(
            words: [u32; 4],
            half: u32,
            groups: [Scaling; 2],
        ) -> [[u32; 4]; 2] {
            D::fragments::<T>(words, half, groups)
        }
        // SAFETY: the whole warp is here, and the step has landed.
        let (words, groups) =
            unsafe { (self.words(half), [0, 1].map(|it| self.group(2 * half + it))) };
        let groups = groups.map(|group| Scaling::new::<T>(group, self.format.shift));
        in_codes!(self.format.codes, of::<T>(words, half, groups))
    }
}
