//! The types of block in a GGUF file. Each holds neighbours along k, with their own scales.

use super::{
    format::{Codes, Format, Shift},
    prepare::{Affine, Source},
};
use falchion_arch::GlobalPtr;
use falchion_numeric::{Float, e2m1_value, e8m0_value, half_t};

/// One of ggml's quantised types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[non_exhaustive]
#[allow(non_camel_case_types, missing_docs, reason = "they are ggml's names")]
pub enum BlockType {
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q4_K,
    Q5_K,
    Q6_K,
    MXFP4,
}

use BlockType::{MXFP4, Q4_0, Q4_1, Q4_K, Q5_0, Q5_1, Q5_K, Q6_K, Q8_0};

impl BlockType {
    /// The values of a block.
    #[inline(always)]
    pub const fn values(self) -> u32 {
        if matches!(self, Q4_K | Q5_K | Q6_K) { 256 } else { 32 }
    }

    /// Its size.
    #[inline(always)]
    pub const fn bytes(self) -> u32 {
        match self {
            MXFP4 => 17,
            Q4_0 => 18,
            Q4_1 => 20,
            Q5_0 => 22,
            Q5_1 => 24,
            Q8_0 => 34,
            Q4_K => 144,
            Q5_K => 176,
            Q6_K => 210,
        }
    }

    /// What it is prepared as.
    pub fn format(self) -> Format {
        let codes = match self {
            Q4_0 | Q4_1 | Q4_K => Codes::Int4,
            MXFP4 => Codes::E2m1,
            _ => Codes::Int8,
        };
        let shift = if self.centre() == 0.0 { Shift::None } else { Shift::Offset };
        Format::new(codes, shift, self.group()).expect("its groups have 16 or 32 values")
    }

    /// The value of this `index` in a block, each of whose bytes `block` gives.
    #[inline(always)]
    pub fn value(self, block: impl Fn(u32) -> u8 + Copy, index: u32) -> f32 {
        let (scale, least) = self.scale_and_least(block, index);
        let scaled = scale * self.number(block, index);
        if self.centre() == 0.0 { scaled } else { scaled + least }
    }

    #[inline(always)]
    const fn group(self) -> u32 {
        if matches!(self, Q6_K) { 16 } else { 32 }
    }

    /// The middle of its numbers, which start at zero if it has a least value. An offset from there is small,
    /// and so is its rounding error.
    #[inline(always)]
    const fn centre(self) -> f32 {
        match self {
            Q4_1 | Q4_K => 8.0,
            Q5_1 | Q5_K => 16.0,
            _ => 0.0,
        }
    }

    #[inline(always)]
    fn number(self, block: impl Fn(u32) -> u8 + Copy, i: u32) -> f32 {
        // The fifth bits of 32 codes come before their nibbles.
        let five_bits = |at| (block(at + i / 8) >> (i % 8) & 1) << 4 | nibble(block, at + 4, 16, i);
        let code = match self {
            MXFP4 => return e2m1_value(nibble(block, 1, 16, i)),
            Q4_0 => nibble(block, 2, 16, i).wrapping_sub(8),
            Q4_1 => nibble(block, 4, 16, i),
            Q5_0 => five_bits(2).wrapping_sub(16),
            Q5_1 => five_bits(4),
            Q8_0 => block(2 + i),
            Q4_K => nibble(block, 16, 32, i),
            Q5_K => (block(16 + i % 32) >> (i / 32) & 1) << 4 | nibble(block, 48, 32, i),
            Q6_K => {
                let high = block(128 + i / 128 * 32 + i % 32) >> (i / 32 % 4 * 2) & 3;
                (high << 4 | nibble(block, 0, 64, i)).wrapping_sub(32)
            }
        };
        code.cast_signed().into()
    }

    #[inline(always)]
    fn scale_and_least(self, block: impl Fn(u32) -> u8 + Copy, i: u32) -> (f32, f32) {
        let float = |at| half_t::from_le_bytes([block(at), block(at + 1)]).as_f32();
        // Q4_K and Q5_K start with a unit for scales and one for minima, and six bits of each for every 32 codes.
        let six_bits = |which: u32| {
            // The last four runs have a nibble each, and the two bits that the first four leave over.
            let place = 4 * which + i / 32 % 4;
            let own = block(4 + place);
            let count =
                if i < 128 { own & 63 } else { own >> 6 << 4 | nibble(block, 12, 4, place) };
            float(2 * which) * f32::from(count)
        };
        match self {
            MXFP4 => (e8m0_value(block(0)), 0.0),
            Q4_0 | Q5_0 | Q8_0 => (float(0), 0.0),
            Q4_1 | Q5_1 => (float(0), float(2)),
            Q4_K | Q5_K => (six_bits(0), -six_bits(1)),
            Q6_K => (float(208) * f32::from(block(192 + i / 16).cast_signed()), 0.0),
        }
    }
}

/// From byte `first` on, in each run of twice `half` codes, the first half are the low nibbles and the second the high ones.
#[inline(always)]
fn nibble(block: impl Fn(u32) -> u8, first: u32, half: u32, index: u32) -> u8 {
    block(first + index / (2 * half) * half + index % half) >> (index / half % 2 * 4) & 15
}

/// Row-major matrices on the device, whose rows are whole blocks.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct GgmlBlocks {
    /// The first block.
    pub start: GlobalPtr<u8>,
    /// The rows and the columns of each.
    pub extents: [u32; 2],
    /// The blocks' type.
    pub kind: BlockType,
}

impl GgmlBlocks {
    /// The bytes of the block that has this element, and its index there.
    ///
    /// # Safety
    /// The element is live, and only that block's bytes are asked for.
    #[inline(always)]
    unsafe fn find(&self, [matrix, row, column]: [u32; 3]) -> (impl Fn(u32) -> u8 + Copy, u32) {
        let ([rows, columns], values) = (self.extents.map(u64::from), self.kind.values());
        let element = (u64::from(matrix) * rows + u64::from(row)) * columns + u64::from(column);
        let block =
            self.start.add((element >> values.trailing_zeros()) * u64::from(self.kind.bytes()));
        // SAFETY: the block is live.
        (move |at: u32| unsafe { block.add(at.into()).read() }, column & (values - 1))
    }
}

impl Source for GgmlBlocks {
    #[inline(always)]
    unsafe fn affine(&self, [matrix, row, group]: [u32; 3]) -> Affine {
        // SAFETY: the group's first element is inside.
        let (block, index) = unsafe { self.find([matrix, row, group * self.kind.group()]) };
        let (scale, least) = self.kind.scale_and_least(block, index);
        Affine { scale, zero: 0.0, offset: least + scale * self.kind.centre() }
    }

    #[inline(always)]
    unsafe fn number(&self, index: [u32; 3], _: impl Fn() -> Affine) -> f32 {
        // SAFETY: the element is inside.
        let (block, index) = unsafe { self.find(index) };
        self.kind.number(block, index) - self.kind.centre()
    }
}
