//! How an operand in shared memory is described to wgmma.

use super::Left;
use crate::SharedPtr;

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
    pub(super) bits: u64,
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
        const SWIZZLE_128: u64 = 1 << 62;
        let field = |bytes: u32| u64::from((bytes & 0x3_FFFF) >> 4);
        let between_slabs = field(Self::SLAB_ROWS * Self::ROW_BYTES) << 16;
        let between_eight_rows = field(8 * Self::ROW_BYTES) << 32;
        Self {
            bits: field(tile.address()) | between_slabs | between_eight_rows | SWIZZLE_128,
            major,
        }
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
        Self { bits: self.bits + u64::from(index * bytes / 16), ..self }
    }
}
