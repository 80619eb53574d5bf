//! Every `mma.sync` instruction.

use super::{And, Atom, Mma, Product, SparseProduct, Xor, sealed::Sealed};
use crate::Target;
use falchion_numeric::{bf16, bin1, by_target, e4m3, e5m2, half_t, s4, tf32, u4};

#[cfg(target_arch = "nvptx64")]
macro_rules! issue {
    (SparseProduct, $form:expr, $class:ident, $d:ident, $a:ident[..5], $b:ident[..$in_b:tt],
     $c:ident[..$in_sums:tt]) => {
        vector_ptx!(
            concat!(
                "mma.sp::ordered_metadata", $form, " ", vector!($in_sums), ", ", vector!(4), ", ", vector!($in_b),
                ", ", vector!($in_sums), ", {}, 0;"
            ),
            lateout($class) $d[..$in_sums],
            in($class) $a[..4], in($class) $b[..$in_b], in($class) $c[..$in_sums], in(reg32) $a[4],
        )
    };
    ($dense:ident, $form:expr, $class:ident, $d:ident, $a:ident[..$in_a:tt], $b:ident[..$in_b:tt],
     $c:ident[..$in_sums:tt]) => {
        vector_ptx!(
            concat!(
                "mma", $form, " ", vector!($in_sums), ", ", vector!($in_a), ", ", vector!($in_b),
                ", ", vector!($in_sums), ";"
            ),
            lateout($class) $d[..$in_sums],
            in($class) $a[..$in_a], in($class) $b[..$in_b], in($class) $c[..$in_sums],
        )
    };
}

/// The model of an operation on a type of A, in a shape.
#[cfg(not(target_arch = "nvptx64"))]
macro_rules! model {
    (SparseProduct $a:ident $($extent:literal)*) => { super::model::multiply_sparse::<Self, _, $($extent),*> };
    ($operation:ident bin1 $m:literal $n:literal $k:literal) => {
        super::model::multiply_bits::<Self, on_words!($operation), $m, $n, { $k / 32 }>
    };
    (Product e4m3 $($extent:literal)*) => { model!(Product e5m2 $($extent)*) };
    (Product e5m2 $($extent:literal)*) => {
        super::model::multiply::<Self, crate::tensor_core::model::Short<16>, _, $($extent),*>
    };
    ($operation:ident $a:ident $($extent:literal)*) => {
        super::model::multiply::<Self, $operation, _, $($extent),*>
    };
}

/// Each row gives the types of `A * B`, the sums, the operation and the register; each line under
/// it gives a shape, the registers of A, B and the sums, and the oldest target.
macro_rules! atoms {
    ($($($a:ident * $b:ident),+ => $common:tt $shapes:tt)*) => {
        $($(atoms!(@types $a $b $common $shapes);)+)*
    };
    (@types $a:ident $b:ident $common:tt
     { $($shape:tt in $registers:tt from $target:ident;)* }) => {
        $(atoms!(@one $a $b $common $shape $registers $target);)*
    };
    (@one $a:ident $b:ident ($sum:ident, $operation:ident, $suffix:literal, $register:ty: $class:ident)
     ($m:literal, $n:literal, $k:literal) [$in_a:tt, $in_b:tt, $in_sums:tt] $target:ident) => {
        impl Sealed for Mma<$a, $b, $sum, $m, $n, $k, $operation> {}

        impl Atom for Mma<$a, $b, $sum, $m, $n, $k, $operation> {
            type A = $a;
            type B = $b;
            type Sum = $sum;
            type Register = $register;
            type FragmentA = [$register; $in_a];
            type FragmentB = [$register; $in_b];
            type Sums = [$sum; $m * $n / 32];

            const M: u32 = $m;
            const N: u32 = $n;
            const K: u32 = $k;
            const TARGET: Target = Target::$target;

            #[inline(always)]
            fn multiply(a: &Self::FragmentA, b: &Self::FragmentB, sums: &mut Self::Sums) {
                by_target! {
                    gpu: {
                        let c: [$register; $in_sums] = bytemuck::cast(*sums);
                        let mut d = c;
                        issue!(
                            $operation,
                            concat!(
                                ".sync.aligned.m", $m, "n", $n, "k", $k, ".row.col",
                                type_suffix!($sum), type_suffix!($a), type_suffix!($b),
                                type_suffix!($sum), $suffix
                            ),
                            $class, d, a[..$in_a], b[..$in_b], c[..$in_sums]
                        );
                        *sums = bytemuck::cast(d);
                    },
                    cpu: model!($operation $a $m $n $k)(a, b, sums),
                }
            }
        }
    };
}

atoms! {
    half_t * half_t => (half_t, Product, "", u32: reg32) {
        (16, 8, 8) in [2, 1, 2] from Sm75;
        (16, 8, 16) in [4, 2, 2] from Sm80;
    }
    half_t * half_t => (f32, Product, "", u32: reg32) {
        (16, 8, 8) in [2, 1, 4] from Sm75;
        (16, 8, 16) in [4, 2, 4] from Sm80;
    }
    bf16 * bf16 => (f32, Product, "", u32: reg32) {
        (16, 8, 8) in [2, 1, 4] from Sm80;
        (16, 8, 16) in [4, 2, 4] from Sm80;
    }
    tf32 * tf32 => (f32, Product, "", u32: reg32) {
        (16, 8, 4) in [2, 1, 4] from Sm80;
        (16, 8, 8) in [4, 2, 4] from Sm80;
    }
    f64 * f64 => (f64, Product, "", f64: reg64) {
        (8, 8, 4) in [1, 1, 2] from Sm80;
        (16, 8, 4) in [2, 1, 4] from Sm90;
        (16, 8, 8) in [4, 2, 4] from Sm90;
        (16, 8, 16) in [8, 4, 4] from Sm90;
    }
    i8 * i8, i8 * u8, u8 * i8, u8 * u8 => (i32, Product, "", u32: reg32) {
        (8, 8, 16) in [1, 1, 2] from Sm75;
        (16, 8, 16) in [2, 1, 4] from Sm80;
        (16, 8, 32) in [4, 2, 4] from Sm80;
    }
    s4 * s4, s4 * u4, u4 * s4, u4 * u4 => (i32, Product, "", u32: reg32) {
        (8, 8, 32) in [1, 1, 2] from Sm75;
        (16, 8, 32) in [2, 1, 4] from Sm80;
        (16, 8, 64) in [4, 2, 4] from Sm80;
    }
    e4m3 * e4m3, e4m3 * e5m2, e5m2 * e4m3, e5m2 * e5m2 => (f32, Product, "", u32: reg32) {
        (16, 8, 32) in [4, 2, 4] from Sm89;
    }
    half_t * half_t, bf16 * bf16 => (f32, SparseProduct, "", u32: reg32) {
        (16, 8, 32) in [5, 4, 4] from Sm80;
    }
    i8 * i8, i8 * u8, u8 * i8, u8 * u8 => (i32, SparseProduct, "", u32: reg32) {
        (16, 8, 64) in [5, 4, 4] from Sm80;
    }
    bin1 * bin1 => (i32, Xor, ".xor.popc", u32: reg32) {
        (8, 8, 128) in [1, 1, 2] from Sm75;
        (16, 8, 128) in [2, 1, 4] from Sm80;
        (16, 8, 256) in [4, 2, 4] from Sm80;
    }
    bin1 * bin1 => (i32, And, ".and.popc", u32: reg32) {
        (8, 8, 128) in [1, 1, 2] from Sm80;
        (16, 8, 128) in [2, 1, 4] from Sm80;
        (16, 8, 256) in [4, 2, 4] from Sm80;
    }
}
