//! Operations on the bits of a register, for which the compiler would take more instructions.

use falchion_numeric::by_target;

/// `value & mask ^ flipped`. With two constants, the assembler would make that two instructions.
#[inline(always)]
pub fn and_xor(value: u32, mask: u32, flipped: u32) -> u32 {
    by_target! {
        gpu: falchion_numeric::pure_ptx!(
            reg32 = "lop3.b32 {}, {}, {}, {}, 0x6A;", in(reg32) value, in(reg32) mask, in(reg32) flipped
        ),
        cpu: value & mask ^ flipped,
    }
}

/// Each half of `pair`, twice over. Arithmetic on pairs takes such an operand at no cost.
#[inline(always)]
pub fn splat_halves(pair: u32) -> [u32; 2] {
    by_target! {
        gpu: [
            falchion_numeric::pure_ptx!(
                reg32 = "{{ .reg .b16 l, h; mov.b32 {{l, h}}, {1}; mov.b32 {0}, {{l, l}}; }}", in(reg32) pair
            ),
            falchion_numeric::pure_ptx!(
                reg32 = "{{ .reg .b16 l, h; mov.b32 {{l, h}}, {1}; mov.b32 {0}, {{h, h}}; }}", in(reg32) pair
            ),
        ],
        cpu: [pair & 0xFFFF, pair >> 16].map(|half| half << 16 | half),
    }
}
