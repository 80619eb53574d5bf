//! Groups of wgmma instructions for the first columns of an accumulator, in every width.

use super::InputType;
#[cfg(target_arch = "nvptx64")]
use {super::Descriptor, falchion_numeric::ElementType};

/// What the widths of wgmma are multiples of, for operands of type `T`.
pub const fn column_step<T: InputType>() -> u32 {
    if T::TYPE.is_integer() { 16 } else { 8 }
}

/// So many of an accumulator's first columns, from [`in_width!`](crate::in_width).
#[derive(Clone, Copy, Debug)]
pub struct FirstColumns<const N: u32>(pub u32);

impl<const N: u32> FirstColumns<N> {
    /// How many. On the GPU that is the constant.
    #[inline(always)]
    pub fn count(self) -> u32 {
        if const { N > 0 } { N } else { self.0 }
    }
}

/// Calls `$steps::<.., N>(FirstColumns<N>, ..)` for so many `$columns`, which must be a multiple of `$step` and at most
/// `$most`. The width is a part of the instruction, so the GPU has a copy of that function for each. The model takes
/// any width, so the host compiles only one, whose `N` is zero.
#[macro_export]
macro_rules! in_width {
    ($columns:expr, $step:expr, $most:expr, $steps:ident::<$($more:tt),*>($($argument:expr),*)) => {{
        let columns: u32 = $columns;
        ::core::cfg_select! {
            target_arch = "nvptx64" => {
                $crate::seq!(EIGHTS in 1..=32 {
                    match columns / 8 {
                        #(EIGHTS if const { 8 * EIGHTS <= $most && 8 * EIGHTS % $step == 0 } => {
                            $steps::<$($more,)* { 8 * EIGHTS }>($crate::wgmma::FirstColumns(columns), $($argument),*)
                        })*
                        _ => ::core::hint::unreachable_unchecked(),
                    }
                })
            }
            _ => {{
                assert!(columns as usize <= $most && columns.is_multiple_of($step), "no loop has {columns} columns");
                $steps::<$($more,)* 0>($crate::wgmma::FirstColumns(columns), $($argument),*)
            }}
        }
    }};
}

/// The four instructions for so many `$columns`, which take so many `$registers`. `$a` is the template of A.
#[cfg(target_arch = "nvptx64")]
macro_rules! group {
    (
        ($sums:ident, $b:ident, $accumulate:ident, $slice:ident, $a:literal, $($of_a:tt)*),
        $columns:literal $registers:literal, $form:literal, $last:literal, $($majors:tt)*
    ) => {
        for $slice in 0..Descriptor::SLICES {
            seq_macro::seq!(I in 1..$registers {
                core::arch::asm!(
                    concat!(
                        "{{ .reg .pred keep; setp.ne.b32 keep, {accumulate}, 0; ",
                        "wgmma.mma_async.sync.aligned.m64n", $columns, $form,
                        " {{{0}", #(", {", I, "}",)* "}}, ", $a, ", {b}, keep", $last, "; }}"
                    ),
                    inout(reg32) $sums[0],
                    #(inout(reg32) $sums[I],)*
                    $($of_a)*,
                    b = in(reg64) $b.slice($slice).bits(),
                    accumulate = in(reg32) u32::from($accumulate || $slice > 0),
                    $($majors)*
                    options(nostack),
                )
            })
        }
    };
}

/// A group for each width in brackets, by the kind of operand. Integers have only every other one.
#[cfg(target_arch = "nvptx64")]
macro_rules! by_kind {
    ($common:tt $n:ident [$(($columns:literal $registers:literal))*], 16 bits as $form:literal) => {
        $(if const { $n == $columns } {
            group!(
                $common, $columns $registers, $form, ", 1, 1, {ma}, {mb}",
                ma = const IS_A_MN, mb = const IS_B_MN,
            )
        })*
    };
    ($common:tt $n:ident [$(($columns:literal $registers:literal))*], $form:literal $last:literal) => {
        $(if const { $n == $columns } { group!($common, $columns $registers, $form, $last,) })*
    };
    ($common:tt $n:ident [$($odd:tt $even:tt)*], integers as $form:literal) => {
        by_kind! { $common $n [$($even)*], $form "" }
    };
}

#[cfg(target_arch = "nvptx64")]
macro_rules! groups {
    ($widths:tt { $($a:ident * $b:ident: ($($kind:tt)*);)* } held { $($held:ident: $form:literal;)* }) => {
        #[inline(always)]
        pub(super) unsafe fn issue<A: InputType, B: InputType, const COLUMNS: u32, const IS_A_MN: u32, const IS_B_MN: u32>(
            sums: &mut [f32],
            [a, b]: [Descriptor; 2],
            accumulate: bool,
        ) {
            const { assert!($(matches!((A::TYPE, B::TYPE), (ElementType::$a, ElementType::$b)))||*) };
            $(if const { matches!((A::TYPE, B::TYPE), (ElementType::$a, ElementType::$b)) } {
                // SAFETY: `multiply_first` requires operands that are written and stay unchanged until
                // a wait has covered this group.
                unsafe {
                    by_kind! {
                        (sums, b, accumulate, slice, "{a}", a = in(reg64) a.slice(slice).bits())
                        COLUMNS $widths, $($kind)*
                    }
                }
            })*
        }

        #[inline(always)]
        pub(super) unsafe fn issue_held<T: InputType, const COLUMNS: u32>(
            sums: &mut [f32],
            a: &[[u32; 4]; Descriptor::SLICES as usize],
            b: Descriptor,
            accumulate: bool,
        ) {
            const { assert!($(matches!(T::TYPE, ElementType::$held))||*) };
            $(if const { matches!(T::TYPE, ElementType::$held) } {
                // SAFETY: its caller has written `b`, and leaves that and `a` unchanged until a wait has covered this group.
                unsafe {
                    by_kind! {
                        (
                            sums, b, accumulate, slice, "{{{a0}, {a1}, {a2}, {a3}}}",
                            a0 = in(reg32) a[slice as usize][0], a1 = in(reg32) a[slice as usize][1],
                            a2 = in(reg32) a[slice as usize][2], a3 = in(reg32) a[slice as usize][3]
                        )
                        COLUMNS $widths, $form ", 1, 1, 0"
                    }
                }
            })*
        }
    };
}

#[cfg(target_arch = "nvptx64")]
groups! {
    [
        (8 4) (16 8) (24 12) (32 16) (40 20) (48 24) (56 28) (64 32)
        (72 36) (80 40) (88 44) (96 48) (104 52) (112 56) (120 60) (128 64)
        (136 68) (144 72) (152 76) (160 80) (168 84) (176 88) (184 92) (192 96)
        (200 100) (208 104) (216 108) (224 112) (232 116) (240 120) (248 124) (256 128)
    ]
    {
        F16 * F16: (16 bits as "k16.f32.f16.f16");
        Bf16 * Bf16: (16 bits as "k16.f32.bf16.bf16");
        E4m3 * E4m3: ("k32.f32.e4m3.e4m3" ", 1, 1");
        E4m3 * E5m2: ("k32.f32.e4m3.e5m2" ", 1, 1");
        E5m2 * E4m3: ("k32.f32.e5m2.e4m3" ", 1, 1");
        E5m2 * E5m2: ("k32.f32.e5m2.e5m2" ", 1, 1");
        S8 * S8: (integers as "k32.s32.s8.s8");
        S8 * U8: (integers as "k32.s32.s8.u8");
        U8 * S8: (integers as "k32.s32.u8.s8");
        U8 * U8: (integers as "k32.s32.u8.u8");
    }
    held {
        F16: "k16.f32.f16.f16";
        Bf16: "k16.f32.bf16.bf16";
    }
}
