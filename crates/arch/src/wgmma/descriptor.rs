//! How an operand in shared memory is described to wgmma.

use super::Left;
use crate::SharedPtr;
use falchion_numeric::by_target;

/// Which index of an operand runs along memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Major {
    /// The index that is summed over.
    K,
    /// The rows of A, or the columns of B. For 16-bit types only.
    Mn,
}

/// The first 32 bytes of K of an operand that TMA has loaded in 128-byte swizzled rows.
///
/// ```text
/// Major::K     row i holds 128 bytes of K for index i of M or N
/// Major::Mn    row k of slab s holds indices 64s to 64s + 63 of M or N; a slab has 64 rows
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    /// The half of its bits that varies.
    low: u32,
    pub(super) major: Major,
}

impl Descriptor {
    /// The bytes of one row.
    pub const ROW_BYTES: u32 = 128;
    /// The rows of one slab of a [`Major::Mn`] operand.
    pub const SLAB_ROWS: u32 = 64;
    /// How many instructions it takes to cross a row of a [`Major::K`] operand.
    pub const SLICES: u32 = 4;

    /// Describes `tile`, which must be aligned to 1024 bytes.
    #[inline(always)]
    pub fn new<T>(tile: SharedPtr<T>, major: Major) -> Self {
        Self::with_slabs(tile, major, Self::SLAB_ROWS)
    }

    /// The same for a tile whose slabs have so many `rows`, a multiple of 8.
    #[inline(always)]
    pub fn with_slabs<T>(tile: SharedPtr<T>, major: Major, rows: u32) -> Self {
        let between_slabs = field(rows * Self::ROW_BYTES) << 16;
        Self { low: field(tile.address()) | between_slabs, major }
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u64 {
        const SWIZZLE_128: u32 = 1 << 30;
        let between_eight_rows = field(8 * Self::ROW_BYTES);
        // Joined out of LLVM's sight, which would otherwise step through slices with a carry.
        by_target! {
            gpu: falchion_numeric::pure_ptx!(
                reg64 = "mov.b64 {}, {{{}, {}}};",
                in(reg32) self.low, in(reg32) between_eight_rows | SWIZZLE_128
            ),
            cpu: bytemuck::cast([self.low, between_eight_rows | SWIZZLE_128]),
        }
    }

    /// The tile that is `count` times `bytes` further on, which is a multiple of 1024.
    #[inline(always)]
    #[must_use]
    pub fn further(self, count: u32, bytes: u32) -> Self {
        Self { low: self.low + count * (bytes / 16), ..self }
    }

    /// It as the A of the instructions that cross a row.
    #[inline(always)]
    pub fn slices(self) -> [Left; Self::SLICES as usize] {
        core::array::from_fn(|index| Left::Shared(self.slice(index as u32)))
    }

    /// The operand of the instruction that is `index` further along K.
    #[inline(always)]
    #[must_use]
    pub fn slice(self, index: u32) -> Self {
        let bytes = match self.major {
            Major::K => Self::ROW_BYTES / Self::SLICES,
            Major::Mn => Self::SLAB_ROWS / Self::SLICES * Self::ROW_BYTES,
        };
        Self { low: self.low + index * bytes / 16, ..self }
    }
}

#[inline(always)]
const fn field(bytes: u32) -> u32 {
    (bytes & 0x3_FFFF) >> 4
}
