//! Kernel parameters.

use core::ops::Deref;
use falchion_numeric::by_target;

/// A kernel's parameters, or a [`field!`](crate::field) of them.
///
/// It reads like a reference, and also knows where the value lies on the device, which TMA needs
/// of a tensor map. Index its arrays with constants, or through [`item`](Self::item): a run-time
/// index would copy the parameters to local memory.
#[derive(Debug)]
pub struct Param<'a, T> {
    value: &'a T,
    /// In the parameters' own address space.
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

    /// The item of an array at an `index` that need not be a constant. Only the words that are used
    /// are fetched.
    ///
    /// # Safety
    /// `T` is an array of `U`, and has that index.
    #[inline(always)]
    #[allow(clippy::erasing_op, clippy::identity_op, reason = "`WORD` counts from zero")]
    pub unsafe fn item<U: Copy>(self, index: u32) -> U
    where
        T: AsRef<[U]>,
    {
        const { assert!(align_of::<U>() >= 4 && size_of::<U>() <= 80, "an item is 1 to 20 words") };
        by_target! {
            gpu: {
                let at = self.address + u64::from(index * size_of::<U>() as u32);
                let mut words = [core::mem::MaybeUninit::<u32>::uninit(); 20];
                seq_macro::seq!(WORD in 0..20 {
                    if 4 * WORD < size_of::<U>() {
                        words[WORD] = falchion_numeric::pure_ptx!(
                            reg32 = "ld.param.b32 {}, [{}+{}];", in(reg64) at, const 4 * WORD
                        );
                    }
                });
                // SAFETY: these are the words of a `U`.
                unsafe { core::mem::transmute_copy(&words) }
            },
            cpu: self.value.as_ref()[index as usize],
        }
    }

    /// Its generic address.
    #[inline(always)]
    pub(crate) fn address(self) -> u64 {
        by_target! {
            gpu: falchion_numeric::pure_ptx!(reg64 = "cvta.param.u64 {}, {};", in(reg64) self.address),
            cpu: self.address,
        }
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
