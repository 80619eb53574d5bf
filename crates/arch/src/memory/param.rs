//! Kernel parameters.

use core::ops::Deref;

/// A kernel's parameters, or a [`field!`](crate::field) of them.
///
/// It reads like a reference, and also knows where the value lies on the device, which TMA needs
/// of a tensor map. Index its arrays with constants only: a run-time index would copy the
/// parameters to local memory.
#[derive(Debug)]
pub struct Param<'a, T> {
    value: &'a T,
    address: u64,
}

impl<'a, T> Param<'a, T> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(value: &'a T, address: u64) -> Self {
        Self { value, address }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn project<U>(self, offset: usize, field: impl FnOnce(&T) -> &U) -> Param<'a, U> {
        Param::new(field(self.value), self.address + offset as u64)
    }

    /// The value, for as long as the kernel runs.
    #[inline(always)]
    pub fn get(self) -> &'a T {
        self.value
    }

    #[inline(always)]
    pub(crate) fn address(self) -> u64 {
        self.address
    }
}

impl<T> Clone for Param<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Param<'_, T> {}

impl<T> Deref for Param<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value
    }
}
