//! alpha and beta, whatever their type.

use bytemuck::{Pod, Zeroable};

type Slot = [u64; 2];

/// alpha and beta with their type erased, so that the parameters of every kernel have one layout.
///
/// Each lies at the start of a zeroed slot of 16 bytes, which holds up to a complex `f64`.
///
/// ```
/// use falchion_epilogue::LinearCombinationParams;
///
/// let params = LinearCombinationParams::new(2.0f64, 0.5);
/// assert_eq!((params.alpha::<f64>(), params.beta::<f64>()), (2.0, 0.5));
/// ```
///
/// A larger scalar does not compile:
///
/// ```compile_fail,E0080
/// falchion_epilogue::LinearCombinationParams::new([0.0f64; 3], [0.0; 3]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct LinearCombinationParams {
    alpha: Slot,
    beta: Slot,
}

impl LinearCombinationParams {
    /// Stores both.
    pub fn new<T: Pod>(alpha: T, beta: T) -> Self {
        const { check_fits::<T>() };
        let [alpha, beta] = [alpha, beta].map(|scalar| {
            let mut slot = Slot::zeroed();
            let bytes = bytemuck::bytes_of(&scalar);
            bytemuck::bytes_of_mut(&mut slot)[..bytes.len()].copy_from_slice(bytes);
            slot
        });
        Self { alpha, beta }
    }

    /// alpha, read as the type that it was stored as.
    #[inline(always)]
    pub fn alpha<T: Pod>(&self) -> T {
        read(&self.alpha)
    }

    /// beta, read as the type that it was stored as.
    #[inline(always)]
    pub fn beta<T: Pod>(&self) -> T {
        read(&self.beta)
    }
}

#[inline(always)]
fn read<T: Pod>(slot: &Slot) -> T {
    const { check_fits::<T>() };
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(slot)[..size_of::<T>()])
}

const fn check_fits<T>() {
    assert!(size_of::<T>() <= size_of::<Slot>(), "alpha and beta have 16 bytes each");
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion_numeric::{Complex, bf16, half_t};

    fn round_trip<T: Pod + PartialEq + core::fmt::Debug>(alpha: T, beta: T) {
        let params = LinearCombinationParams::new(alpha, beta);
        assert_eq!((params.alpha(), params.beta()), (alpha, beta));
        let slots: [[u8; 16]; 2] = bytemuck::cast(params);
        for (slot, scalar) in slots.iter().zip([alpha, beta]) {
            let (used, rest) = slot.split_at(size_of::<T>());
            assert!(used == bytemuck::bytes_of(&scalar) && rest.iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn each_type_comes_back_and_leaves_the_rest_of_its_slot_zero() {
        round_trip(half_t::MAX, half_t::NEG_ONE);
        round_trip(bf16::MIN, bf16::PI);
        round_trip(-1i32, 16_777_217);
        round_trip(1.5f32, -0.25);
        round_trip(f64::MIN_POSITIVE, -1e300);
        round_trip(Complex::new(1.5f32, -2.0), Complex::new(0.0, 7.0));
        round_trip(Complex::new(1e300, -2.0f64), Complex::new(-1e-300, 7.0));
    }
}
