//! Kernel parameters.

use super::GlobalPtr;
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
    /// Its address, below the address space of that. The space is a constant wherever it is used. As a third
    /// field, it would make LLVM keep some of these in local memory.
    place: u128,
}

/// The space of a kernel's own parameters is zero.
const GLOBAL: u128 = 1 << 64;

impl<'a, T> Param<'a, T> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(value: &'a T, address: u64) -> Self {
        Self { value, place: address.into() }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn project<U>(self, offset: usize, field: impl FnOnce(&T) -> &U) -> Param<'a, U> {
        Param {
            value: field(self.value),
            place: self.place & GLOBAL | u128::from(self.place as u64 + offset as u64),
        }
    }

    /// Gives `work` the parameters that lie `at` this address of global memory, for a launch with more than fit its own.
    ///
    /// # Safety
    /// They are a valid `T`, which nothing writes while the kernel runs. If it has tensor maps, the block has
    /// [acquired](crate::tma::acquire_maps) them.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn in_global<R>(at: GlobalPtr<T>, work: impl FnOnce(Param<'_, T>) -> R) -> R {
        let (address, place) = (at.address(), GLOBAL | u128::from(at.address()));
        by_target! {
            // SAFETY: a global address is a generic one too, and this one is live and aligned.
            gpu: work(Param { value: unsafe { &*(address as *const T) }, place }),
            cpu: {
                let mut copy = Box::<T>::new_zeroed();
                // SAFETY: zeros are initialised bytes.
                let bytes = unsafe { core::slice::from_raw_parts_mut(copy.as_mut_ptr().cast(), size_of::<T>()) };
                falchion_emulator::execute(|cx| {
                    cx.check_alignment(address, align_of::<T>())?;
                    cx.read_global(address, bytes)
                });
                // SAFETY: it now has the bytes of a `T`.
                work(Param { value: unsafe { copy.assume_init_ref() }, place })
            },
        }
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
                let at = self.place as u64 + u64::from(index * size_of::<U>() as u32);
                let mut words = [core::mem::MaybeUninit::<u32>::uninit(); 20];
                seq_macro::seq!(WORD in 0..20 {
                    if 4 * WORD < size_of::<U>() {
                        words[WORD] = match self.place & GLOBAL {
                            0 => falchion_numeric::pure_ptx!(
                                reg32 = "ld.param.b32 {}, [{}+{}];", in(reg64) at, const 4 * WORD
                            ),
                            _ => falchion_numeric::pure_ptx!(
                                reg32 = "ld.global.nc.b32 {}, [{}+{}];", in(reg64) at, const 4 * WORD
                            ),
                        };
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
        match self.place & GLOBAL {
            0 => by_target! {
                gpu: falchion_numeric::pure_ptx!(reg64 = "cvta.param.u64 {}, {};", in(reg64) self.place as u64),
                cpu: self.place as u64,
            },
            _ => self.place as u64,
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

/// The bytes of `params`, to be put where [`Param::in_global`] finds them. Padding has any value.
#[cfg(not(target_arch = "nvptx64"))]
pub fn bytes_of_params<T: Copy>(params: &mut T) -> &[u8] {
    let start = core::ptr::from_mut(params);
    // SAFETY: for all that the compiler knows, the assembly has written every byte, and so none is uninitialised.
    unsafe {
        core::arch::asm!("/* {} */", in(reg) start, options(nostack, preserves_flags));
        core::slice::from_raw_parts(start.cast(), size_of::<T>())
    }
}
