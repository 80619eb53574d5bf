//! Every WMMA instruction.

#[cfg(not(target_arch = "nvptx64"))]
use super::model;
use super::{
    Accumulator, And, ColumnMajor, Element, Factor, MatrixA, MatrixB, Order, Product, RowMajor,
    Sum, Xor,
    sealed::{Address, Load, Multiply, Store},
};
use falchion_numeric::{bf16, bin1, by_target, half_t, s4, u4};

/// Expands `$then!(order, space, register class, address, ..)` for the order and memory at hand.
/// Both are constants, so one instruction remains.
#[cfg(target_arch = "nvptx64")]
macro_rules! by_place {
    ($order:ident, $address:ident, $then:ident!($($rest:tt)*)) => {
        match ($order::IS_ROW_MAJOR, $address) {
            (true, Address::Shared(at)) => $then!(".row", ".shared", reg32, at, $($rest)*),
            (true, Address::Global(at)) => $then!(".row", ".global", reg64, at, $($rest)*),
            (false, Address::Shared(at)) => $then!(".col", ".shared", reg32, at, $($rest)*),
            (false, Address::Global(at)) => $then!(".col", ".global", reg64, at, $($rest)*),
        }
    };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! load {
    ($order:literal, $space:literal, $class:ident, $at:ident, $stride:ident, $matrix:literal,
     $type:ident, ($m:literal, $n:literal, $k:literal), $count:tt) => {{
        let mut registers = [0; $count];
        vector_ptx!(
            concat!(
                "wmma.load.", $matrix, ".sync.aligned", $order, ".m", $m, "n", $n, "k", $k, $space,
                type_suffix!($type), " ", vector!($count), ", [{}], {};"
            ),
            out(reg32) registers[..$count], in($class) $at, in(reg32) $stride,
        );
        registers
    }};
}

#[cfg(target_arch = "nvptx64")]
macro_rules! store {
    ($order:literal, $space:literal, $class:ident, $at:ident, $stride:ident, $registers:ident,
     $type:ident, ($m:literal, $n:literal, $k:literal), $count:tt) => {
        vector_ptx!(
            concat!(
                "wmma.store.d.sync.aligned", $order, ".m", $m, "n", $n, "k", $k, $space,
                type_suffix!($type), " [{}], ", vector!($count), ", {};"
            ),
            in($class) $at, in(reg32) $registers[..$count], in(reg32) $stride,
        )
    };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! multiply {
    // Halves, the first type that WMMA had, go unnamed.
    (@types half_t $sum:ident) => { concat!(type_suffix!($sum), type_suffix!($sum)) };
    (@types $type:ident $sum:ident) => {
        concat!(type_suffix!($sum), type_suffix!($type), type_suffix!($type), type_suffix!($sum))
    };
    ($orders:literal, $operation:literal, $type:ident, $sum:ident,
     ($m:literal, $n:literal, $k:literal), $a:ident[..$in_a:tt], $b:ident[..$in_b:tt],
     $sums:ident[..$in_sums:tt]) => {
        vector_ptx!(
            concat!(
                "wmma.mma", $operation, ".sync.aligned", $orders, ".m", $m, "n", $n, "k", $k,
                multiply!(@types $type $sum), " ", vector!($in_sums), ", ", vector!($in_a), ", ",
                vector!($in_b), ", ", vector!($in_sums), ";"
            ),
            lateout(reg32) $sums[..$in_sums],
            in(reg32) $a[..$in_a], in(reg32) $b[..$in_b], in(reg32) $sums[..$in_sums],
        )
    };
}

/// The model of a load or a multiplication. It moves bits a word at a time, which is 30 times faster.
#[cfg(not(target_arch = "nvptx64"))]
macro_rules! model {
    (load bin1 "a" $rows:literal $columns:literal $count:tt) => {
        model::load::<bin1, i32, L, $rows, { $columns / 32 }, $count>
    };
    (load bin1 "b" $rows:literal $columns:literal $count:tt) => {
        model::load::<bin1, i32, L, { $rows / 32 }, $columns, $count>
    };
    (load $type:ident $matrix:tt $rows:literal $columns:literal $count:tt) => {
        model::load::<$type, $type, L, $rows, $columns, $count>
    };
    (multiply bin1 $sum:ident $operation:ident $m:literal $n:literal $k:literal) => {
        model::multiply::<i32, $sum, on_words!($operation), $m, $n, { $k / 32 }>
    };
    (multiply $type:ident $sum:ident $operation:ident $m:literal $n:literal $k:literal) => {
        model::multiply::<$type, $sum, $operation, $m, $n, $k>
    };
}

/// Lets a `type` fill `count` registers as a `rows` by `columns` matrix in one role.
macro_rules! element {
    ([$($generics:tt)*] $role:ty, $matrix:tt, $type:ident,
     ($m:literal, $n:literal, $k:literal), $rows:literal by $columns:literal in $count:tt) => {
        impl<$($generics)*> Element<$role, $m, $n, $k> for $type {}

        impl<$($generics)*> Load<$role, $m, $n, $k> for $type {
            type Registers = [u32; $count];

            #[inline(always)]
            unsafe fn load<L: Order>(address: Address, stride: u32) -> [u32; $count] {
                by_target! {
                    gpu: by_place!(L, address, load!(stride, $matrix, $type, ($m, $n, $k), $count)),
                    cpu: model!(load $type $matrix $rows $columns $count)(address, stride),
                }
            }
        }
    };
}

macro_rules! sums {
    ($($type:ident in $count:tt: $(($m:literal, $n:literal, $k:literal)),+;)*) => {$($(
        element!([] Accumulator, "c", $type, ($m, $n, $k), $m by $n in $count);

        impl Sum<$m, $n, $k> for $type {}

        impl Store<$m, $n, $k> for $type {
            #[inline(always)]
            unsafe fn store<L: Order>(registers: &[u32; $count], address: Address, stride: u32) {
                by_target! {
                    gpu: by_place!(
                        L, address, store!(stride, registers, $type, ($m, $n, $k), $count)
                    ),
                    cpu: model::store::<Self, L, $m, $n, $count>(registers, address, stride),
                }
            }
        }
    )+)*};
}

/// Each row gives the types of the factors, their orders, and each operation with its sums and
/// their registers; each line under it gives a shape, and the registers of A and B.
macro_rules! factors {
    ($($($type:ident),+: $orders:tt => $operations:tt $shapes:tt)*) => {
        $($(factors!(@type $type $orders $operations $shapes);)+)*
    };
    (@type $type:ident $orders:tt $operations:tt { $($shape:tt in $registers:tt;)* }) => {
        $(factors!(@orders $orders $type $operations $shape $registers);)*
    };
    (@orders any $($rest:tt)*) => { factors!(@shape ([LA: Order,] LA, [LB: Order] LB) $($rest)*); };
    (@orders k_major $($rest:tt)*) => { factors!(@shape ([] RowMajor, [] ColumnMajor) $($rest)*); };
    (@shape $orders:tt $type:ident [$($operation:tt),+] $shape:tt $registers:tt) => {
        factors!(@elements $orders $type $shape $registers);
        $(factors!(@operation $orders $type $operation $shape $registers);)+
    };
    (@elements ($for_a:tt $la:ident, $for_b:tt $lb:ident) $type:ident
     ($m:literal, $n:literal, $k:literal) [$in_a:tt, $in_b:tt]) => {
        element!($for_a MatrixA<$la>, "a", $type, ($m, $n, $k), $m by $k in $in_a);
        element!($for_b MatrixB<$lb>, "b", $type, ($m, $n, $k), $k by $n in $in_b);
    };
    (@operation ([$($for_a:tt)*] $la:ident, [$($for_b:tt)*] $lb:ident) $type:ident
     ($operation:ident, $suffix:literal, $sum:ident in $in_sums:tt)
     ($m:literal, $n:literal, $k:literal) [$in_a:tt, $in_b:tt]) => {
        impl<$($for_a)* $($for_b)*> Factor<$sum, $la, $lb, $m, $n, $k, $operation> for $type {}

        impl<$($for_a)* $($for_b)*> Multiply<$sum, $la, $lb, $m, $n, $k, $operation> for $type {
            #[inline(always)]
            fn multiply_add(a: &[u32], b: &[u32], sums: &mut [u32]) {
                by_target! {
                    gpu: {
                        macro_rules! in_orders {
                            ($orders:literal) => {
                                multiply!(
                                    $orders, $suffix, $type, $sum, ($m, $n, $k),
                                    a[..$in_a], b[..$in_b], sums[..$in_sums]
                                )
                            };
                        }
                        match ($la::IS_ROW_MAJOR, $lb::IS_ROW_MAJOR) {
                            (true, true) => in_orders!(".row.row"),
                            (true, false) => in_orders!(".row.col"),
                            (false, true) => in_orders!(".col.row"),
                            (false, false) => in_orders!(".col.col"),
                        }
                    },
                    cpu: model!(multiply $type $sum $operation $m $n $k)(a, b, sums),
                }
            }
        }
    };
}

sums! {
    half_t in 4: (16, 16, 16), (32, 8, 16), (8, 32, 16);
    f32 in 8: (16, 16, 16), (32, 8, 16), (8, 32, 16);
    i32 in 8: (16, 16, 16), (32, 8, 16), (8, 32, 16);
    i32 in 2: (8, 8, 32), (8, 8, 128);
}

factors! {
    half_t: any => [(Product, "", half_t in 4), (Product, "", f32 in 8)] {
        (16, 16, 16) in [8, 8];
        (32, 8, 16) in [8, 8];
        (8, 32, 16) in [8, 8];
    }
    bf16: any => [(Product, "", f32 in 8)] {
        (16, 16, 16) in [4, 4];
        (32, 8, 16) in [8, 2];
        (8, 32, 16) in [2, 8];
    }
    i8, u8: any => [(Product, "", i32 in 8)] {
        (16, 16, 16) in [2, 2];
        (32, 8, 16) in [4, 1];
        (8, 32, 16) in [1, 4];
    }
    s4, u4: k_major => [(Product, "", i32 in 2)] {
        (8, 8, 32) in [1, 1];
    }
    bin1: k_major => [(Xor, ".xor.popc", i32 in 2), (And, ".and.popc", i32 in 2)] {
        (8, 8, 128) in [1, 1];
    }
}
