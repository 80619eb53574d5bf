//! The tiles that wgmma reads from shared memory.

use core::marker::PhantomData;
use falchion_arch::{
    SharedPtr,
    wgmma::{Descriptor, Major},
};

/// 128 bytes of k, of elements `T`, for each of `EXTENT` indices of m or n, in TMA's 128-byte
/// swizzle. It starts at a multiple of 1024 bytes.
///
/// In either [`Major`], 64 indices take 64 rows of 128 bytes.
#[repr(C)]
pub struct OperandTile<T, const EXTENT: usize> {
    rows: [[u8; Descriptor::ROW_BYTES as usize]; EXTENT],
    element: PhantomData<T>,
}

impl<T, const EXTENT: usize> OperandTile<T, EXTENT> {
    /// Its elements along k, or its bytes if they are packed.
    pub const DEPTH: u32 = Descriptor::ROW_BYTES / size_of::<T>() as u32;

    /// Where a load of the indices from `first` on goes. It is a multiple of 8, or along
    /// [`Major::Mn`] of 64.
    #[inline(always)]
    pub fn part(tile: SharedPtr<Self>, first: u32) -> SharedPtr<u8> {
        tile.byte_add(first * Descriptor::ROW_BYTES).cast()
    }

    /// That part, as wgmma is told of it.
    #[inline(always)]
    pub fn descriptor(tile: SharedPtr<Self>, first: u32, major: Major) -> Descriptor {
        Descriptor::new(tile, major).further(first / 8, 8 * Descriptor::ROW_BYTES)
    }
}
