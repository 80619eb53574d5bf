//! Division by a number that the host knows, since the GPU has no instruction for it.

/// A divisor, with the reciprocal that makes a division one multiplication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Divisor {
    value: u32,
    /// 2 to the power of `shift` over the value, rounded up.
    reciprocal: u32,
    shift: u32,
}

impl Divisor {
    /// One that leaves a number as it is.
    pub const ONE: Self = Self::new(1);

    /// The divisor of this `value`.
    ///
    /// # Panics
    /// Unless `value` is from 1 to 2³¹.
    pub const fn new(value: u32) -> Self {
        assert!(1 <= value && value <= 1 << 31);
        // Rounding then adds less than 1/value to any quotient.
        let shift = 31 + value.next_power_of_two().ilog2();
        Self { value, reciprocal: (1u64 << shift).div_ceil(value as u64) as u32, shift }
    }

    /// Its value.
    #[inline(always)]
    pub const fn get(self) -> u32 {
        self.value
    }

    /// The quotient and remainder of a `number` below 2³¹.
    #[inline(always)]
    pub fn divide(self, number: u32) -> (u32, u32) {
        let product = u64::from(number) * u64::from(self.reciprocal);
        // SAFETY: it is below 64. Masking it would take a register for each divisor.
        let quotient = unsafe { product.unchecked_shr(self.shift) } as u32;
        (quotient, number - quotient * self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_division_on_both_sides_of_the_first_and_last_multiples() {
        const LIMIT: u32 = 1 << 31;
        let near_powers =
            (2..=31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for value in (1..3000).chain(near_powers).filter(|&it| it <= LIMIT) {
            let last = (LIMIT - 1) / value * value;
            for number in [0, value - 1, value, last.saturating_sub(1), last, LIMIT - 1] {
                if number < LIMIT {
                    let expected = (number / value, number % value);
                    assert_eq!(Divisor::new(value).divide(number), expected, "{number}/{value}");
                }
            }
        }
    }
}
