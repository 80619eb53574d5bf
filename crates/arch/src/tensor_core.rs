//! What `mma` and `wmma` share: the element types, and the arithmetic of their models.

use falchion_numeric::{bf16, bin1, half_t, s4, tf32, u4};

/// Each sum gains the products of a row of A and a column of B.
#[derive(Clone, Copy, Debug)]
pub struct Product;

/// Each sum gains the number of bits set in both a row of A and a column of B: their [`Product`].
pub type And = Product;

/// Each sum gains the number of bits in which a row of A and a column of B differ.
#[derive(Clone, Copy, Debug)]
pub struct Xor;

/// A type that tensor cores read or write.
#[allow(unreachable_pub, reason = "it seals the public traits that it bounds")]
pub trait Packed: bytemuck::Pod {
    /// Its width in a register, which it fills from the low end.
    const BITS: u32;

    /// The type that a model computes in.
    #[cfg(not(target_arch = "nvptx64"))]
    type Wide: Copy + Default;

    /// The value of an element with these bits.
    #[cfg(not(target_arch = "nvptx64"))]
    fn widen(bits: u64) -> Self::Wide;
}

macro_rules! packed {
    ($($type:ty: $width:literal bits, |$bits:ident| -> $wide:ty $widen:block)*) => {$(
        impl Packed for $type {
            const BITS: u32 = $width;

            #[cfg(not(target_arch = "nvptx64"))]
            type Wide = $wide;

            #[cfg(not(target_arch = "nvptx64"))]
            #[inline]
            fn widen($bits: u64) -> $wide $widen
        }
    )*};
}

packed! {
    half_t: 16 bits, |bits| -> f32 { half_t::from_bits(bits as u16).to_f32() }
    bf16: 16 bits, |bits| -> f32 { f32::from_bits((bits as u32) << 16) }
    tf32: 32 bits, |bits| -> f32 { falchion_numeric::Float::as_f32(tf32::from_bits(bits as u32)) }
    f32: 32 bits, |bits| -> f32 { f32::from_bits(bits as u32) }
    f64: 64 bits, |bits| -> f64 { f64::from_bits(bits) }
    i32: 32 bits, |bits| -> i32 { bits as i32 }
    i8: 8 bits, |bits| -> i32 { (bits as i8).into() }
    u8: 8 bits, |bits| -> i32 { bits as i32 }
    s4: 4 bits, |bits| -> i32 { s4::from_bits(bits as u8).get().into() }
    u4: 4 bits, |bits| -> i32 { bits as i32 }
    bin1: 1 bits, |bits| -> i32 { bits as i32 }
}

#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod model {
    use super::{Packed, Product, Xor, half_t};
    use falchion_emulator::{Fault, FaultKind, Gathering};

    /// The bits of element `index` in packed `bytes`.
    #[inline(always)]
    pub(crate) fn get<T: Packed>(bytes: &[u8], index: usize) -> u64 {
        let (first_bit, len) = (index * T::BITS as usize, T::BITS.div_ceil(8) as usize);
        let mut word = [0; 8];
        word[..len].copy_from_slice(&bytes[first_bit / 8..][..len]);
        u64::from_le_bytes(word) >> (first_bit % 8) & u64::MAX >> (64 - T::BITS)
    }

    /// A type that sums are kept in between instructions.
    pub(crate) trait Narrow: Packed {
        fn narrow(wide: Self::Wide) -> Self;
    }

    impl Narrow for half_t {
        fn narrow(wide: f32) -> Self {
            Self::from_f32(wide)
        }
    }

    impl<T: Packed<Wide = T>> Narrow for T {
        fn narrow(wide: T) -> T {
            wide
        }
    }

    /// How one element of A and one of B change a sum.
    pub(crate) trait Step<W> {
        fn step(a: W, b: W, sum: W) -> W;
    }

    macro_rules! steps {
        ($($operation:ty, $wide:ty: |$a:ident, $b:ident, $sum:ident| $step:expr;)*) => {$(
            impl Step<$wide> for $operation {
                #[inline(always)]
                fn step($a: $wide, $b: $wide, $sum: $wide) -> $wide {
                    $step
                }
            }
        )*};
    }

    steps! {
        // No factor has more than 11 significant bits, so fusing would change nothing.
        Product, f32: |a, b, sum| sum + a * b;
        Product, f64: |a, b, sum| a.mul_add(b, sum);
        Product, i32: |a, b, sum| sum.wrapping_add(a.wrapping_mul(b));
        Xor, i32: |a, b, sum| sum.wrapping_add(a ^ b);
    }

    /// Adds `a` times `b` to `sums`, in order of k.
    #[inline]
    pub(crate) fn multiply_add<
        O: Step<W>,
        W: Copy,
        const M: usize,
        const N: usize,
        const K: usize,
    >(
        a: &[[W; K]; M],
        b: &[[W; N]; K],
        sums: &mut [[W; N]; M],
    ) {
        for (a, sums) in a.iter().zip(sums) {
            for (&a, b) in a.iter().zip(b) {
                sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum = O::step(a, b, *sum));
            }
        }
    }

    /// Faults if the block ends within this warp, which then has fewer `lanes` than 32.
    pub(crate) fn check_whole(warp: &mut Gathering, lanes: usize) -> Result<(), Fault> {
        if lanes == crate::warp::WARP_SIZE as usize {
            return Ok(());
        }
        let detail = format!("a matrix instruction needs 32 threads, and its warp has {lanes}");
        Err(warp.member(0).fault(FaultKind::Illegal, detail))
    }
}
