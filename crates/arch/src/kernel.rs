//! What a kernel is, and its entry point on the GPU.

use crate::{Param, SharedPtr, Target};

/// A GPU program with all that its launch must know. [`entry!`](crate::entry) gives it a name.
pub trait Kernel {
    /// What the host passes. It must be `repr(C)`, since two compilations have to agree on it.
    type Params: Copy + 'static;
    /// The block's shared memory, which starts uninitialised and aligned to 1024 bytes.
    type Shared;

    /// The bytes of shared memory. A kernel that asks for more than [`Shared`](Self::Shared) divides
    /// up what follows that itself.
    const SHARED_BYTES: u32 = size_of::<Self::Shared>() as u32;
    /// The instruction set that it needs.
    const TARGET: Target;
    /// The threads of each block. A kernel that has none is left out of a build.
    const THREADS: u32;
    /// How many blocks must fit one multiprocessor, which limits each thread's registers.
    const BLOCKS_PER_SM: u32 = 1;
    /// The blocks of each cluster. With 1, a launch may still ask for clusters of any size.
    const CLUSTER: u32 = 1;
    /// Whether it may start before the previous kernel of its stream has ended. If so, it calls
    /// [`grid::wait_for_previous`](crate::grid::wait_for_previous) before it touches global memory.
    const STARTS_EARLY: bool = false;

    /// Whatever else the host relies on when it prepares the parameters, for its [`fingerprint`].
    const TRAITS: &[&[u32]] = &[];

    /// What each thread does.
    ///
    /// # Safety
    /// Every thread of a launch calls it once, with the same `params`, and these meet the
    /// kernel's own stated needs.
    unsafe fn run(params: Param<'_, Self::Params>, shared: SharedPtr<Self::Shared>);
}

/// A digest of all that a launch relies on. PTX is found by a kernel's name alone, so this tells
/// whether the host's kernel and the GPU's are the same one.
pub const fn fingerprint<K: Kernel>() -> u32 {
    /// FNV-1a, a word at a time.
    const fn mix(digest: u32, words: &[u32], then: &[&[u32]]) -> u32 {
        match (words, then) {
            ([first, rest @ ..], _) => mix((digest ^ *first).wrapping_mul(0x0100_0193), rest, then),
            ([], [next, later @ ..]) => mix(digest, next, later),
            ([], []) => digest,
        }
    }
    let (params, shared) = (size_of::<K::Params>() as u32, K::SHARED_BYTES);
    let launch = [params, shared, K::TARGET as u32, K::THREADS, K::CLUSTER, K::STARTS_EARLY as u32];
    mix(0x811C_9DC5, &launch, K::TRAITS)
}

/// Makes an entry point for each kernel.
#[cfg(target_arch = "nvptx64")]
#[macro_export]
macro_rules! entry {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $kernel:ty;)*) => {$(
        $(#[$attribute])*
        const _: () = { $crate::entry_point!(stringify!($name), $kernel); };
    )*};
}

#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    ($name:expr, $kernel:ty) => {const _: () = {
        /// rustc crashes on a parameter that is aligned above 16. The build restores the alignment.
        #[repr(C, packed(16))]
        struct Passed<P>(P);

        #[unsafe(export_name = $name)]
        unsafe extern "ptx-kernel" fn entry_point(params: Passed<<$kernel as $crate::Kernel>::Params>) {
            const TARGET: $crate::Target = <$kernel as $crate::Kernel>::TARGET;
            let address;
            // SAFETY: the build and the loader hold the launch to the kernel's constants, and
            // the `unsafe` launch requires parameters and a grid that suit the kernel.
            unsafe {
                // Rust has no attributes for these, so `falchion-build` reads them from here.
                ::core::arch::asm!(
                    "// falchion-entry target={} specific={} threads={} blocks={} cluster={} param_align=64 fingerprint={}",
                    const TARGET.capability().major * 10 + TARGET.capability().minor,
                    const TARGET.is_specific() as u32,
                    const <$kernel as $crate::Kernel>::THREADS,
                    const <$kernel as $crate::Kernel>::BLOCKS_PER_SM,
                    const <$kernel as $crate::Kernel>::CLUSTER,
                    const $crate::fingerprint::<$kernel>(),
                    options(nomem, nostack),
                );
                // Taking the address in Rust would copy the parameters to local memory.
                ::core::arch::asm!(
                    concat!("mov.u64 {0}, ", $name, "_param_0;"),
                    out(reg64) address,
                    options(pure, nomem, nostack),
                );
                let params = $crate::Param::new(&*&raw const params.0, address);
                <$kernel as $crate::Kernel>::run(params, $crate::SharedPtr::base());
            }
        }
    };};
}
