//! Where the rows of a tensor of heads lie.

use falchion_arch::GlobalPtr;

/// A tensor whose axes are the sequences or pages, the heads, the rows and the columns.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Heads {
    /// Of its first element, or zero if there is no such tensor.
    pub address: u64,
    /// In bytes. That of an axis with one step is zero.
    pub strides: [u64; 4],
}

impl Heads {
    /// The first element of the row `at` these steps along the first three axes.
    #[inline(always)]
    pub(crate) fn row<T>(&self, at: [u32; 3]) -> GlobalPtr<T> {
        let along = |axis: usize| u64::from(at[axis]) * self.strides[axis];
        GlobalPtr::new(self.address + along(0) + along(1) + along(2))
    }
}
