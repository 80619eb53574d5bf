//! Lengths, offsets and page numbers on the device, which may hold anything.

use falchion_arch::GlobalPtr;

/// A matrix of `i32` or `i64`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Indices {
    /// Of its first element, or zero if there is no such matrix.
    pub address: u64,
    /// In bytes, between its rows and between its columns. A list is one column.
    pub strides: [u64; 2],
    /// Whether it has `i64`.
    pub is_wide: bool,
}

impl Indices {
    #[inline(always)]
    pub(crate) fn is_given(&self) -> bool {
        self.address != 0
    }

    /// # Safety
    /// It has this `row` and `column`.
    #[inline(always)]
    pub(crate) unsafe fn get(&self, row: u32, column: u32) -> i64 {
        let at =
            self.address + u64::from(row) * self.strides[0] + u64::from(column) * self.strides[1];
        // SAFETY: the element is inside, and has that type.
        unsafe {
            match self.is_wide {
                true => GlobalPtr::<i64>::new(at).read(),
                false => GlobalPtr::<i32>::new(at).read().into(),
            }
        }
    }

    /// The item of a list at this `index`, or the nearest number from zero to `most`.
    ///
    /// # Safety
    /// It has that index.
    #[inline(always)]
    pub(crate) unsafe fn clamped(&self, index: u32, most: u32) -> u32 {
        // SAFETY: the requirements are the same.
        unsafe { self.get(index, 0) }.max(0).min(most.into()) as u32
    }
}
