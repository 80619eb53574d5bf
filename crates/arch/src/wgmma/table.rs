//! Every wgmma instruction.

use super::{Columns, Width};
use bytemuck::Pod;
#[cfg(target_arch = "nvptx64")]
use {
    super::{Descriptor, InputType, Left, Major},
    falchion_numeric::ElementType,
};

#[allow(unreachable_pub, reason = "it seals `Width`")]
pub trait Instruction {
    type Registers<S: Pod>: Pod + AsRef<[S]> + AsMut<[S]>;

    #[cfg(target_arch = "nvptx64")]
    unsafe fn issue<A: InputType, B: InputType>(
        sums: &mut Self::Registers<A::Sum>,
        a: Left,
        b: Descriptor,
        accumulate: bool,
    );
}

/// One instruction. `$a` is the template of A, and `$metadata` of what follows B.
#[cfg(target_arch = "nvptx64")]
macro_rules! wgmma {
    (($n:literal, $registers:literal, $sums:ident, $b:ident, $accumulate:ident), $sparse:literal,
     $form:expr, $a:expr, $metadata:literal, $last:expr, $($operands:tt)*) => {
        seq_macro::seq!(I in 1..$registers {
            core::arch::asm!(
                concat!(
                    "{{ .reg .pred keep; setp.ne.b32 keep, {accumulate}, 0; ",
                    "wgmma.mma_async", $sparse, ".sync.aligned.m64n", $n, $form,
                    " {{{0}", #(", {", I, "}",)* "}}, ", $a, ", {b}", $metadata, ", keep", $last,
                    "; }}"
                ),
                inout(reg32) $sums[0],
                #(inout(reg32) $sums[I],)*
                $($operands)*,
                b = in(reg64) $b.bits(),
                accumulate = in(reg32) u32::from($accumulate),
                options(nostack),
            )
        })
    };
}

/// One instruction for each place that A can come from, and for each major of the 16-bit types.
#[cfg(target_arch = "nvptx64")]
macro_rules! by_source {
    (@shared $common:tt $form:expr, $last:expr, $a:ident) => {
        wgmma!($common, "", $form, "{a}", "", $last, a = in(reg64) $a.bits())
    };
    (@registers $common:tt $sparse:literal, $form:expr, $metadata:literal, $last:expr, $a:ident
     $($more:tt)*) => {
        wgmma!(
            $common, $sparse, $form, "{{{a0}, {a1}, {a2}, {a3}}}", $metadata, $last,
            a0 = in(reg32) $a[0], a1 = in(reg32) $a[1], a2 = in(reg32) $a[2], a3 = in(reg32) $a[3]
            $($more)*
        )
    };
    (@sparse $common:tt $form:expr, $last:expr, $a:ident) => {
        by_source!(@registers $common ".sp", $form, ", {e}, 0", $last, $a, e = in(reg32) $a[4])
    };
    ($common:tt $a:ident $b:ident, 16 bits as $types:literal) => {
        match ($a, $b.major) {
            (Left::Shared(a), major) => match (a.major, major) {
                (Major::K, Major::K) => by_source!(@shared $common concat!("k16", $types), ", 1, 1, 0, 0", a),
                (Major::K, Major::Mn) => by_source!(@shared $common concat!("k16", $types), ", 1, 1, 0, 1", a),
                (Major::Mn, Major::K) => by_source!(@shared $common concat!("k16", $types), ", 1, 1, 1, 0", a),
                (Major::Mn, Major::Mn) => by_source!(@shared $common concat!("k16", $types), ", 1, 1, 1, 1", a),
            },
            (Left::Registers(a), Major::K) => by_source!(@registers $common "", concat!("k16", $types), "", ", 1, 1, 0", a),
            (Left::Registers(a), Major::Mn) => by_source!(@registers $common "", concat!("k16", $types), "", ", 1, 1, 1", a),
            (Left::Sparse(a), Major::K) => by_source!(@sparse $common concat!("k32", $types), ", 1, 1, 0", a),
            (Left::Sparse(a), Major::Mn) => by_source!(@sparse $common concat!("k32", $types), ", 1, 1, 1", a),
        }
    };
    ($common:tt $a:ident $b:ident, 8 bits as $types:literal $last:literal) => {
        match $a {
            Left::Shared(a) => by_source!(@shared $common concat!("k32", $types), $last, a),
            Left::Registers(a) => by_source!(@registers $common "", concat!("k32", $types), "", $last, a),
            Left::Sparse(a) => by_source!(@sparse $common concat!("k64", $types), $last, a),
        }
    };
    ($common:tt $a:ident $b:ident, dense as $form:literal $last:literal) => {
        match $a {
            Left::Shared(a) => by_source!(@shared $common $form, $last, a),
            Left::Registers(a) => by_source!(@registers $common "", $form, "", $last, a),
            Left::Sparse(_) => unreachable!("only elements of 8 and 16 bits can be sparse"),
        }
    };
}

/// Each row under the widths gives the types of A and B, and their forms.
macro_rules! instructions {
    ([$($n:literal columns in $registers:literal registers;)*] $pairs:tt) => {
        $(instructions!($n $registers $pairs);)*
    };
    ($n:literal $registers:literal { $($a:ident * $b:ident: ($($forms:tt)*);)* }) => {
        impl Width for Columns<$n> {}

        impl Instruction for Columns<$n> {
            type Registers<S: Pod> = [S; $registers];

            #[cfg(target_arch = "nvptx64")]
            #[inline(always)]
            unsafe fn issue<A: InputType, B: InputType>(
                sums: &mut [A::Sum; $registers],
                a: Left,
                b: Descriptor,
                accumulate: bool,
            ) {
                // A register has no type.
                let sums: &mut [f32; $registers] = bytemuck::cast_mut(sums);
                // A condition that is a constant keeps the other types from ever reaching LLVM.
                $(if const { matches!((A::TYPE, B::TYPE), (ElementType::$a, ElementType::$b)) } {
                    // SAFETY: `InFlight` holds the sums, and its `multiply` requires the operands
                    // to be written and to stay unchanged, until a wait has covered this group.
                    unsafe { by_source!(($n, $registers, sums, b, accumulate) a b, $($forms)*) }
                })*
            }
        }
    };
}

instructions! {
    [
        32 columns in 16 registers;
        64 columns in 32 registers;
        96 columns in 48 registers;
        128 columns in 64 registers;
        160 columns in 80 registers;
        192 columns in 96 registers;
        224 columns in 112 registers;
        256 columns in 128 registers;
    ]
    {
        F16 * F16: (16 bits as ".f32.f16.f16");
        Bf16 * Bf16: (16 bits as ".f32.bf16.bf16");
        Tf32 * Tf32: (dense as "k8.f32.tf32.tf32" ", 1, 1");
        E4m3 * E4m3: (8 bits as ".f32.e4m3.e4m3" ", 1, 1");
        E4m3 * E5m2: (8 bits as ".f32.e4m3.e5m2" ", 1, 1");
        E5m2 * E4m3: (8 bits as ".f32.e5m2.e4m3" ", 1, 1");
        E5m2 * E5m2: (8 bits as ".f32.e5m2.e5m2" ", 1, 1");
        S8 * S8: (8 bits as ".s32.s8.s8" "");
        S8 * U8: (8 bits as ".s32.s8.u8" "");
        U8 * S8: (8 bits as ".s32.u8.s8" "");
        U8 * U8: (8 bits as ".s32.u8.u8" "");
        B1 * B1: (dense as "k256.s32.b1.b1.and.popc" "");
    }
}
