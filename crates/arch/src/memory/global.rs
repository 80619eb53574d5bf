//! Global memory.

use super::check_width;
use bytemuck::{Pod, Zeroable};
use core::marker::PhantomData;
use falchion_numeric::by_target;

/// The size of a line of L2.
pub const CACHE_LINE_BYTES: u32 = 128;

/// The address of a `T` in global memory.
#[repr(transparent)]
pub struct GlobalPtr<T> {
    address: u64,
    target: PhantomData<fn() -> T>,
}

pointer_traits!(GlobalPtr);

// SAFETY: it is a transparent `u64`.
unsafe impl<T> Zeroable for GlobalPtr<T> {}
// SAFETY: it is a transparent `u64`, and no address is invalid until it is used.
unsafe impl<T: 'static> Pod for GlobalPtr<T> {}

impl<T> GlobalPtr<T> {
    /// A pointer to this device address.
    #[inline(always)]
    pub const fn new(address: u64) -> Self {
        Self { address, target: PhantomData }
    }

    /// The device address.
    #[inline(always)]
    pub const fn address(self) -> u64 {
        self.address
    }

    /// The pointer `count` elements further on.
    #[inline(always)]
    #[must_use]
    pub const fn add(self, count: u64) -> Self {
        Self::new(self.address.wrapping_add(count.wrapping_mul(size_of::<T>() as u64)))
    }

    /// Starts fetching the address's cache line into L2. It is a hint, so any address will do.
    #[inline(always)]
    pub fn prefetch(self) {
        by_target! { gpu: ptx!("prefetch.global.L2 [{}];", in(reg64) self.address), cpu: () }
    }

    /// As [`prefetch`](Self::prefetch), into this multiprocessor's L1.
    #[inline(always)]
    pub fn prefetch_near(self) {
        by_target! { gpu: ptx!("prefetch.global.L1 [{}];", in(reg64) self.address), cpu: () }
    }

    /// Gives up the contents of the [`CACHE_LINE_BYTES`] at this address, so that L2 need not write
    /// them to memory. Needs sm_80.
    ///
    /// # Safety
    /// They are allocated and aligned to their size, no access races with this, and they are written
    /// again before they are next read.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn discard_line(self) {
        by_target! {
            gpu: ptx!("discard.global.L2 [{}], 128;", in(reg64) self.address),
            cpu: falchion_emulator::execute(|cx| {
                cx.check_alignment(self.address, CACHE_LINE_BYTES as usize)?;
                cx.discard_global(self.address, CACHE_LINE_BYTES as usize)
            }),
        }
    }

    /// The same address as another type.
    #[inline(always)]
    pub const fn cast<U>(self) -> GlobalPtr<U> {
        GlobalPtr::new(self.address)
    }
}

impl<T: Pod> GlobalPtr<T> {
    /// Loads the value with one instruction, so `T` is 1, 2, 4, 8 or 16 bytes.
    ///
    /// # Safety
    /// The bytes are allocated and aligned to the size of `T`, and no write races with this.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read(self) -> T {
        const { check_width::<T>() };
        by_target! {
            gpu: load!("ld.global", reg64, self.address),
            cpu: falchion_emulator::execute(|cx| {
                let mut value = T::zeroed();
                cx.check_alignment(self.address, size_of::<T>())?;
                cx.read_global(self.address, bytemuck::bytes_of_mut(&mut value))?;
                Ok(value)
            }),
        }
    }

    /// As [`read`](Self::read), through the cache for read-only data, and with the rest of the
    /// 128-byte line fetched into L2.
    ///
    /// # Safety
    /// As for `read`, and nothing writes the value while the kernel runs.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_constant(self) -> T {
        const { check_width::<T>() };
        by_target! {
            gpu: load!("ld.global.nc.L2::128B", reg64, self.address),
            // SAFETY: the bytes are allocated and aligned, and nothing writes them during the kernel.
            cpu: unsafe { self.read() },
        }
    }

    /// As [`read`](Self::read), for a value that is not read again. The caches give it up first.
    ///
    /// # Safety
    /// As for `read`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read_once(self) -> T {
        const { check_width::<T>() };
        by_target! {
            gpu: load!("ld.global.cs", reg64, self.address),
            // SAFETY: the bytes are allocated and aligned, and no write races with this.
            cpu: unsafe { self.read() },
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
            gpu: store!("st.global", reg64, self.address, value),
            cpu: falchion_emulator::execute(|cx| {
                cx.check_alignment(self.address, size_of::<T>())?;
                cx.write_global(self.address, bytemuck::bytes_of(&value))
            }),
        }
    }
}

impl GlobalPtr<u64> {
    /// Stores `value` if it is less than the word, in one indivisible step.
    ///
    /// # Safety
    /// The word is allocated, aligned and initialised, and only this call races with this.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn lower_to(self, value: u64) {
        by_target! {
            gpu: ptx!("red.global.min.u64 [{}], {};", in(reg64) self.address, in(reg64) value),
            cpu: falchion_emulator::execute(|cx| {
                let mut word = [0; 8];
                cx.check_alignment(self.address, word.len())?;
                cx.read_global(self.address, &mut word)?;
                cx.write_global(self.address, &value.min(u64::from_ne_bytes(word)).to_ne_bytes())
            }),
        }
    }
}

/// A flag that one block raises for another.
impl GlobalPtr<u32> {
    /// Stores `value`, after all of this thread's earlier writes have become visible.
    ///
    /// # Safety
    /// The word is allocated and aligned.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn publish(self, value: u32) {
        by_target! {
            gpu: ptx!("st.release.gpu.global.b32 [{}], {};", in(reg64) self.address, in(reg32) value),
            // SAFETY: the word is allocated and aligned, and the emulator runs one thread at a time.
            cpu: unsafe { self.write(value) },
        }
    }

    /// Spins until the word holds `value`, and then sees what its publisher wrote before it.
    ///
    /// # Safety
    /// The word is allocated and aligned, and its publisher can run while this thread spins.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn wait_for(self, value: u32) {
        by_target! {
            gpu: while {
                let seen: u32 = ptx!(reg32 = "ld.acquire.gpu.global.b32 {}, [{}];", in(reg64) self.address);
                seen != value
            } {},
            cpu: falchion_emulator::wait("a flag", falchion_emulator::Signal::GlobalWrite, |cx| {
                let mut seen = [0; 4];
                cx.check_alignment(self.address, seen.len())?;
                cx.read_global(self.address, &mut seen)?;
                Ok(u32::from_ne_bytes(seen) == value)
            }),
        }
    }
}
