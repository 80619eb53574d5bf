//! Shared memory.

use super::check_width;
use bytemuck::Pod;
use core::marker::PhantomData;
use falchion_numeric::by_target;

// Rust has no statics in shared memory, so every kernel carves up this one dynamic array.
#[cfg(target_arch = "nvptx64")]
core::arch::global_asm!(".extern .shared .align 1024 .b8 falchion_shared[];");

/// The address of a `T` in the block's shared memory. [`field!`](crate::field) and
/// [`at`](Self::at) lead to its parts.
#[repr(transparent)]
pub struct SharedPtr<T> {
    address: u32,
    target: PhantomData<fn() -> T>,
}

pointer_traits!(SharedPtr);

impl<T> SharedPtr<T> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn base() -> Self {
        const { assert!(align_of::<T>() <= 1024, "shared memory is aligned to 1024 bytes") };
        Self::new(by_target! {
            gpu: falchion_numeric::pure_ptx!(reg32 = "mov.u32 {}, falchion_shared;"),
            cpu: falchion_emulator::execute(|cx| Ok(cx.map_shared(0, cx.rank()))),
        })
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn project<U>(self, offset: usize, _field: fn(&T) -> &U) -> SharedPtr<U> {
        self.byte_add(offset as u32).cast()
    }

    #[inline(always)]
    const fn new(address: u32) -> Self {
        Self { address, target: PhantomData }
    }

    /// The address in the shared window.
    #[inline(always)]
    pub const fn address(self) -> u32 {
        self.address
    }

    /// The pointer `bytes` further on.
    #[inline(always)]
    #[must_use]
    pub const fn byte_add(self, bytes: u32) -> Self {
        Self::new(self.address.wrapping_add(bytes))
    }

    /// Tells the emulator that the block may read any of these `bytes` though nothing wrote them,
    /// and discards whatever comes of those. It holds for one range at a time, and is no instruction.
    #[inline(always)]
    #[track_caller]
    pub fn accept_leftover_bytes(self, bytes: u32) {
        by_target! {
            gpu: _ = bytes,
            cpu: falchion_emulator::execute(|cx| cx.accept_leftovers(self.address, bytes as usize)),
        }
    }

    /// Tells the emulator that the loads from this value have returned, so that another block may write over it
    /// without a fence. It is no instruction.
    ///
    /// # Safety
    /// Each load that is ordered before this call has fed a wgmma that is over, or a value that is [pinned](crate::hint::pin).
    #[inline(always)]
    #[track_caller]
    pub unsafe fn retire_loads(self) {
        by_target! {
            gpu: (),
            cpu: falchion_emulator::execute(|cx| cx.retire_reads(self.address, size_of::<T>())),
        }
    }

    /// The same address as another type.
    #[inline(always)]
    pub const fn cast<U>(self) -> SharedPtr<U> {
        SharedPtr::new(self.address)
    }
}

impl<T, const N: usize> SharedPtr<[T; N]> {
    /// [`accept_leftover_bytes`](Self::accept_leftover_bytes) for the whole array.
    #[inline(always)]
    #[track_caller]
    pub fn accept_leftovers(self) {
        self.accept_leftover_bytes(size_of::<[T; N]>() as u32);
    }

    /// The pointer to one element. Only the emulator checks the index.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, index: u32) -> SharedPtr<T> {
        #[cfg(not(target_arch = "nvptx64"))]
        if index as usize >= N {
            use falchion_emulator::{FaultKind::OutOfBounds, execute};
            let detail = format!("index {index} in a shared array of {N}");
            execute::<()>(|cx| Err(cx.fault(OutOfBounds, detail)));
        }
        self.byte_add(index * size_of::<T>() as u32).cast()
    }
}

impl<T: Pod> SharedPtr<T> {
    /// Loads the value with one instruction, so `T` is 1, 2, 4, 8 or 16 bytes.
    ///
    /// # Safety
    /// The bytes are in bounds and aligned to the size of `T`, and no write races with this.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read(self) -> T {
        const { check_width::<T>() };
        by_target! {
            gpu: load!("ld.shared", reg32, self.address),
            cpu: falchion_emulator::execute(|cx| {
                let mut value = T::zeroed();
                cx.check_alignment(self.address.into(), size_of::<T>())?;
                cx.read_shared(None, self.address, bytemuck::bytes_of_mut(&mut value))?;
                Ok(value)
            }),
        }
    }

    /// Stores `value` with one instruction.
    ///
    /// # Safety
    /// As for [`read`](Self::read), and no read races with this either.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn write(self, value: T) {
        const { check_width::<T>() };
        by_target! {
            gpu: store!("st.shared", reg32, self.address, value),
            cpu: falchion_emulator::execute(|cx| {
                cx.check_alignment(self.address.into(), size_of::<T>())?;
                cx.write_shared(None, self.address, bytemuck::bytes_of(&value))
            }),
        }
    }
}
