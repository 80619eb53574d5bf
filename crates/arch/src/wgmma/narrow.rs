//! A group of wgmma instructions whose width is a run-time value.
//!
//! The width is part of the opcode, so this is one jump to a copy of the group for each. The copies
//! share the accumulator's first registers, and take 100 bytes of code apiece.

use super::{Columns, Operand, Width};
#[cfg(target_arch = "nvptx64")]
use {super::Descriptor, falchion_numeric::ElementType};

/// The [`Columns`] of which [only the first](super::InFlight::multiply_first) can be summed.
#[diagnostic::on_unimplemented(message = "a dynamic tile has at most 128, 192 or 256 columns")]
pub trait Narrowing: Width + Groups {}

/// What the widths of wgmma are multiples of, for operands of type `T`.
pub const fn column_step<T: Operand>() -> u32 {
    if T::TYPE.is_integer() { 16 } else { 8 }
}

#[allow(unreachable_pub, reason = "it seals `Narrowing`")]
pub trait Groups: Width {
    #[cfg(target_arch = "nvptx64")]
    unsafe fn issue_group<A: Operand, B: Operand, const IS_A_MN: u32, const IS_B_MN: u32>(
        sums: &mut Self::Registers<A::Sum>,
        columns: u32,
        operands: [Descriptor; 2],
        accumulate: bool,
    );
}

/// The registers of the first `$n` times eight columns.
#[cfg(target_arch = "nvptx64")]
macro_rules! registers {
    ($n:literal) => {
        seq_macro::seq!(I in 1..$n {
            concat!("{p0},{q0},{r0},{s0}", #(",{p", I, "},{q", I, "},{r", I, "},{s", I, "}",)*)
        })
    };
}

/// The copy of the group for this many `$columns`, which are so many `$eights`.
#[cfg(target_arch = "nvptx64")]
macro_rules! group {
    (($columns:literal $eights:literal), $form:literal, $last:literal) => {
        concat!(
            "W", $columns, ": wgmma.fence.sync.aligned;\n",
            group!($columns $eights, $form, "{a0}, {b0}, keep", $last),
            group!($columns $eights, $form, "{a1}, {b1}, 1", $last),
            group!($columns $eights, $form, "{a2}, {b2}, 1", $last),
            group!($columns $eights, $form, "{a3}, {b3}, 1", $last),
            "wgmma.commit_group.sync.aligned; bra.uni ISSUED;\n"
        )
    };
    ($columns:literal $eights:literal, $form:literal, $operands:literal, $last:literal) => {
        concat!(
            "wgmma.mma_async.sync.aligned.m64n", $columns, $form, " {{", registers!($eights), "}}, ",
            $operands, $last, ";\n"
        )
    };
}

/// The jump, and a copy for each of the widths in brackets.
#[cfg(target_arch = "nvptx64")]
macro_rules! jump {
    (
        ($all:literal, $sums:ident, $index:ident, $a:ident, $b:ident, $accumulate:ident),
        [($least:literal $few:literal) $(($columns:literal $eights:literal))*],
        $form:literal, $last:literal, $($majors:tt)*
    ) => {
        seq_macro::seq!(I in 0..$all {
            core::arch::asm!(
                concat!(
                    "{{ .reg .pred keep; setp.ne.b32 keep, {accumulate}, 0;\n",
                    "WIDTHS: .branchtargets W", $least, $(", W", $columns,)* ";\n",
                    "brx.idx.uni {index}, WIDTHS;\n",
                    group!(($least $few), $form, $last), $(group!(($columns $eights), $form, $last),)*
                    "ISSUED: }}"
                ),
                #(
                    p~I = inout(reg32) $sums[I][0], q~I = inout(reg32) $sums[I][1],
                    r~I = inout(reg32) $sums[I][2], s~I = inout(reg32) $sums[I][3],
                )*
                a0 = in(reg64) $a[0], a1 = in(reg64) $a[1], a2 = in(reg64) $a[2], a3 = in(reg64) $a[3],
                b0 = in(reg64) $b[0], b1 = in(reg64) $b[1], b2 = in(reg64) $b[2], b3 = in(reg64) $b[3],
                index = in(reg32) $index,
                accumulate = in(reg32) u32::from($accumulate),
                $($majors)*
                options(nostack),
            )
        })
    };
}

/// The jump for each kind of operand. Integers have only every other width.
#[cfg(target_arch = "nvptx64")]
macro_rules! by_kind {
    ($common:tt $widths:tt, 16 bits as $form:literal) => {
        jump!($common, $widths, $form, ", 1, 1, {ma}, {mb}", ma = const IS_A_MN, mb = const IS_B_MN,)
    };
    ($common:tt $widths:tt, floats as $form:literal) => { jump!($common, $widths, $form, ", 1, 1",) };
    ($common:tt [$($odd:tt $even:tt)*], integers as $form:literal) => {
        jump!($common, [$($even)*], $form, "",)
    };
}

/// Each row has an accumulator's columns and eights of those, and the widths that it adds.
macro_rules! groups {
    ([$($earlier:tt)*] [] $pairs:tt) => {};
    ([$($earlier:tt)*] [$n:literal $all:literal: [$($own:tt)*]; $($rest:tt)*] $pairs:tt) => {
        groups!($n $all [$($earlier)* $($own)*] $pairs);
        groups!([$($earlier)* $($own)*] [$($rest)*] $pairs);
    };
    ($n:literal $all:literal $widths:tt { $($a:ident * $b:ident: ($($kind:tt)*);)* }) => {
        impl Narrowing for Columns<$n> {}

        impl Groups for Columns<$n> {
            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            #[allow(named_asm_labels, reason = "braces scope the labels")]
            unsafe fn issue_group<A: Operand, B: Operand, const IS_A_MN: u32, const IS_B_MN: u32>(
                sums: &mut Self::Registers<A::Sum>,
                columns: u32,
                operands: [Descriptor; 2],
                accumulate: bool,
            ) {
                let sums: &mut [[f32; 4]; $all] = bytemuck::cast_mut(sums);
                let [a, b] = operands.map(|it| [0, 1, 2, 3].map(|slice| it.slice(slice).bits()));
                let index = columns / column_step::<A>() - 1;
                const { assert!($(matches!((A::TYPE, B::TYPE), (ElementType::$a, ElementType::$b)))||*) };
                $(if const { matches!((A::TYPE, B::TYPE), (ElementType::$a, ElementType::$b)) } {
                    // SAFETY: `multiply_first` requires a width that is in the table, and operands
                    // that are written and stay unchanged until a wait has covered this group.
                    unsafe { by_kind!(($all, sums, index, a, b, accumulate) $widths, $($kind)*) }
                })*
            }
        }
    };
}

groups! {
    []
    [
        128 16: [
            (8 1) (16 2) (24 3) (32 4) (40 5) (48 6) (56 7) (64 8)
            (72 9) (80 10) (88 11) (96 12) (104 13) (112 14) (120 15) (128 16)
        ];
        192 24: [(136 17) (144 18) (152 19) (160 20) (168 21) (176 22) (184 23) (192 24)];
        256 32: [(200 25) (208 26) (216 27) (224 28) (232 29) (240 30) (248 31) (256 32)];
    ]
    {
        F16 * F16: (16 bits as "k16.f32.f16.f16");
        Bf16 * Bf16: (16 bits as "k16.f32.bf16.bf16");
        E4m3 * E4m3: (floats as "k32.f32.e4m3.e4m3");
        E4m3 * E5m2: (floats as "k32.f32.e4m3.e5m2");
        E5m2 * E4m3: (floats as "k32.f32.e5m2.e4m3");
        E5m2 * E5m2: (floats as "k32.f32.e5m2.e5m2");
        S8 * S8: (integers as "k32.s32.s8.s8");
        S8 * U8: (integers as "k32.s32.s8.u8");
        U8 * S8: (integers as "k32.s32.u8.s8");
        U8 * U8: (integers as "k32.s32.u8.u8");
    }
}
