//! Rotary embedding.

use core::{array::from_fn, f32::consts::TAU};
use falchion_arch::GlobalPtr;
use falchion_numeric::{
    Float16, Rounding,
    math::{fast, fma, round},
};

/// Which columns of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum RotaryPairs {
    /// Each with the one half a head away, as in transformers' Llama.
    Halves,
    /// Each even one with the next, as in GGUF's.
    Adjacent,
}

/// How far each pair of columns turns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rotary {
    /// Of an `f32` for each pair, which is its radians from one place to the next; or zero, if nothing turns.
    pub address: u64,
    /// The bytes between those.
    pub stride: u64,
    /// With `Halves`, the width is a multiple of 16.
    pub pairs: RotaryPairs,
}

/// Eight columns of a row, with all that turns them but their place.
pub(crate) struct Unturned {
    pub(crate) own: [u32; 4],
    others: [u32; 4],
    frequencies: [f32; 8],
    is_adjacent: bool,
    is_second: bool,
}

impl Rotary {
    /// The eight columns of this `index` in a `row` of so many `vectors`. If nothing turns, only they are read.
    ///
    /// # Safety
    /// The row and the frequencies are live.
    #[inline(always)]
    pub(crate) unsafe fn load(
        &self,
        row: GlobalPtr<[u32; 4]>,
        [index, vectors]: [u32; 2],
    ) -> Unturned {
        let (is_adjacent, half) = (self.pairs == RotaryPairs::Adjacent, vectors / 2);
        let is_second = !is_adjacent && index >= half;
        let (first, other) =
            if is_second { (index - half, index - half) } else { (index, index + half) };
        let pair =
            |column: u32| if is_adjacent { 4 * index + column / 2 } else { 8 * first + column };
        // SAFETY: both vectors are within the row, and there is a frequency for each pair.
        unsafe {
            let frequency = |column| {
                GlobalPtr::new(self.address + u64::from(pair(column as u32)) * self.stride).read()
            };
            let own = row.add(index.into()).read();
            let (others, frequencies) = match self.address {
                0 => Default::default(),
                _ => (
                    row.add(if is_adjacent { index } else { other }.into()).read(),
                    from_fn(frequency),
                ),
            };
            Unturned { own, others, frequencies, is_adjacent, is_second }
        }
    }
}

impl Unturned {
    #[inline(always)]
    pub(crate) fn turned<T: Float16>(&self, place: i32) -> [u32; 4] {
        from_fn(|word| {
            let ([a, b], own) = (T::widen_pair(self.others[word]), T::widen_pair(self.own[word]));
            let sign = if self.is_second { 1.0 } else { -1.0 };
            let others = if self.is_adjacent { [-b, a] } else { [sign * a, sign * b] };
            let [low, high] = from_fn(|it| {
                let angle = reduced(place as f32 * self.frequencies[2 * word + it]);
                fma(own[it], fast::cos(angle), others[it] * fast::sin(angle))
            });
            T::round_pair(low, high)
        })
    }
}

/// The same `angle` within half a turn of zero, where the fast functions are accurate.
#[inline(always)]
fn reduced(angle: f32) -> f32 {
    const TAU_ROUNDING: f32 = (core::f64::consts::TAU - TAU as f64) as f32;
    let turns = round(angle * TAU.recip(), Rounding::NearestEven);
    fma(turns, -TAU_ROUNDING, fma(turns, -TAU, angle))
}
