//! Several fragments treated as one value.

use bytemuck::Zeroable;
use core::ops::{AddAssign, Deref, DerefMut};

/// `N` [fragments](super::Fragment), such as the accumulators of a warp's tile. It dereferences to
/// an array. Index it with constants only: a run-time index would move it to local memory.
#[derive(Clone, Copy, Zeroable)]
#[repr(transparent)]
pub struct WmmaFragmentArray<Fragment, const N: usize>([Fragment; N]);

impl<Fragment: Zeroable, const N: usize> WmmaFragmentArray<Fragment, N> {
    /// Sets every element of every fragment to zero.
    #[inline(always)]
    pub fn clear(&mut self) {
        *self = Self::zeroed();
    }
}

/// All zeros.
impl<Fragment: Zeroable, const N: usize> Default for WmmaFragmentArray<Fragment, N> {
    #[inline(always)]
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<Fragment, const N: usize> From<[Fragment; N]> for WmmaFragmentArray<Fragment, N> {
    #[inline(always)]
    fn from(fragments: [Fragment; N]) -> Self {
        Self(fragments)
    }
}

impl<Fragment: AddAssign + Copy, const N: usize> AddAssign for WmmaFragmentArray<Fragment, N> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.iter_mut().zip(other.iter()).for_each(|(sum, &addend)| *sum += addend);
    }
}

impl<Fragment, const N: usize> Deref for WmmaFragmentArray<Fragment, N> {
    type Target = [Fragment; N];

    #[inline(always)]
    fn deref(&self) -> &[Fragment; N] {
        &self.0
    }
}

impl<Fragment, const N: usize> DerefMut for WmmaFragmentArray<Fragment, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Fragment; N] {
        &mut self.0
    }
}
