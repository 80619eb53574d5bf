//! What `mma`, `wmma` and `wgmma` share: the element types, and the arithmetic of their models.

use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};

/// Each sum gains the products of a row of A and a column of B.
#[derive(Clone, Copy, Debug)]
pub struct Product;

/// Each sum gains the number of bits set in both a row of A and a column of B: their [`Product`].
pub type And = Product;

/// Each sum gains the number of bits in which a row of A and a column of B differ.
#[derive(Clone, Copy, Debug)]
pub struct Xor;

/// A [`Product`] whose A is [2:4 sparse](crate::sparse).
#[derive(Clone, Copy, Debug)]
pub struct SparseProduct;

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
    e4m3: 8 bits, |bits| -> f32 { falchion_numeric::Float::as_f32(e4m3::from_bits(bits as u8)) }
    e5m2: 8 bits, |bits| -> f32 { falchion_numeric::Float::as_f32(e5m2::from_bits(bits as u8)) }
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
    use super::{Packed, Product, half_t};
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

    /// How a row of A changes a row of sums.
    pub(crate) trait Step<W> {
        /// Takes each element of A with its row of B, in order of k.
        fn add_row<'a>(terms: impl Iterator<Item = (W, &'a [W])> + Clone, sums: &mut [W])
        where
            W: 'a;
    }

    /// [`And`](super::And) on whole words of bits.
    pub(crate) struct CommonBits;
    /// [`Xor`](super::Xor) on whole words of bits.
    pub(crate) struct DifferingBits;

    macro_rules! steps {
        ($($operation:ty, $wide:ty: |$a:ident, $b:ident, $sum:ident| $step:expr;)*) => {$(
            impl Step<$wide> for $operation {
                #[inline(always)]
                fn add_row<'a>(
                    terms: impl Iterator<Item = ($wide, &'a [$wide])>,
                    sums: &mut [$wide],
                ) {
                    for ($a, b) in terms {
                        for (sum, &$b) in sums.iter_mut().zip(b) {
                            let $sum = *sum;
                            *sum = $step;
                        }
                    }
                }
            }
        )*};
    }

    steps! {
        // No factor has more than 11 significant bits, so fusing would change nothing.
        Product, f32: |a, b, sum| sum + a * b;
        Product, f64: |a, b, sum| a.mul_add(b, sum);
        Product, i32: |a, b, sum| sum.wrapping_add(a.wrapping_mul(b));
        DifferingBits, i32: |a, b, sum| sum.wrapping_add((a ^ b).count_ones() as i32);
        CommonBits, i32: |a, b, sum| sum.wrapping_add((a & b).count_ones() as i32);
    }

    /// The [`Product`] of 8-bit floats, whose sums are short. The tensor core adds `TERMS` products
    /// and the old sum at once. It lines them up at the largest exponent, and cuts each of them, and
    /// the result, to 13 bits after the point.
    pub(crate) struct Short<const TERMS: usize>;

    impl<const TERMS: usize> Step<f32> for Short<TERMS> {
        fn add_row<'a>(
            mut terms: impl Iterator<Item = (f32, &'a [f32])> + Clone,
            sums: &mut [f32],
        ) {
            const UNITS: f32 = (1 << 13) as f32;
            let power = |value: f32| f32::from_bits(value.to_bits() & f32::INFINITY.to_bits());
            // Any order of adding whole numbers of units gives the same total.
            let cut = |units: f32| {
                let is_small = units.abs() < 1e9;
                // SAFETY: it is in range. A plain cast would keep the loops from being vectorised.
                let whole = unsafe { if is_small { units } else { 0.0 }.to_int_unchecked::<i32>() };
                if is_small { whole as f32 } else { units }
            };
            let (mut scales, mut totals) = ([0.0; 256], [0.0; 256]);
            while terms.clone().next().is_some() {
                let scales = &mut scales[..sums.len()];
                scales.iter_mut().zip(&*sums).for_each(|(top, &sum)| *top = power(sum));
                for (a, b) in terms.clone().take(TERMS) {
                    // A product's exponent is taken before it is normalised.
                    for (top, &b) in scales.iter_mut().zip(b) {
                        let exponent = power(a) * power(b);
                        *top = if exponent > *top { exponent } else { *top };
                    }
                }
                for ((scale, total), &sum) in scales.iter_mut().zip(&mut totals).zip(&*sums) {
                    *scale = if scale.is_normal() { UNITS / scale.max(1e-30) } else { 1.0 };
                    *total = cut(sum * *scale);
                }
                for (a, b) in terms.by_ref().take(TERMS) {
                    for ((total, &scale), &b) in totals.iter_mut().zip(&*scales).zip(b) {
                        *total += cut(a * b * scale);
                    }
                }
                for ((sum, total), scale) in sums.iter_mut().zip(totals).zip(&*scales) {
                    *sum = f32::from_bits((total / scale).to_bits() & !0x3FF);
                }
            }
        }
    }

    /// Adds `a` times `b` to `sums`.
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
            O::add_row(a.iter().zip(b).map(|(&a, b)| (a, &b[..])), sums);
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
