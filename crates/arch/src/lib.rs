//! Typed wrappers for NVIDIA GPU instructions, each with a model that runs on the CPU.
//!
//! A kernel written over this crate holds no `cfg`: built for the GPU each wrapper is its PTX,
//! and built for the host it is a model that `falchion-emulator` runs and checks. A wrapper
//! called on the host outside an emulated kernel panics.
//!
//! ```
//! use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread};
//!
//! /// Reverses 64 words in place, through shared memory.
//! struct Reverse;
//!
//! impl Kernel for Reverse {
//!     type Params = GlobalPtr<u32>;
//!     type Shared = [u32; 64];
//!     const TARGET: Target = Target::Sm75;
//!     const THREADS: u32 = 64;
//!
//!     unsafe fn run(words: Param<'_, GlobalPtr<u32>>, shared: SharedPtr<[u32; 64]>) {
//!         let me = thread::thread_idx_x();
//!         // SAFETY: the caller passes 64 words, and the barrier parts the writes from the reads.
//!         unsafe {
//!             shared.at(me).write(words.add(me.into()).read());
//!             thread::sync_threads();
//!             words.add(me.into()).write(shared.at(63 - me).read());
//!         }
//!     }
//! }
//!
//! use falchion_arch::emulator::{GlobalMemory, Options};
//!
//! let mut memory = GlobalMemory::default();
//! let address = memory.allocate(256);
//! let mut words: [u32; 64] = std::array::from_fn(|i| i as u32);
//! memory.write(address, bytemuck::bytes_of(&words))?;
//! let params = GlobalPtr::new(address);
//! // SAFETY: `params` points to 64 words.
//! unsafe { falchion_arch::emulate::<Reverse>(&Options::default(), [1; 3], &mut memory, &params) }?;
//! memory.read(address, bytemuck::bytes_of_mut(&mut words))?;
//! assert_eq!(words[..3], [63, 62, 61]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg_attr(target_arch = "nvptx64", no_std, feature(asm_experimental_arch))]
// A wrapper's `unsafe` is its contract with the GPU; its model needs none.
#![cfg_attr(target_arch = "nvptx64", allow(unused_unsafe))]

#[macro_use]
mod ptx;

pub mod async_copy;
pub mod bits;
pub mod cluster;
#[cfg(not(target_arch = "nvptx64"))]
mod entry;
pub mod grid;
pub mod hint;
mod kernel;
pub mod matrix;
pub mod mbarrier;
mod memory;
pub mod mma;
pub mod sparse;
mod target;
mod tensor_core;
pub mod thread;
pub mod tma;
mod trace;
pub mod warp;
pub mod warpgroup;
pub mod wgmma;
pub mod wmma;

pub use kernel::{Kernel, fingerprint};
#[cfg(not(target_arch = "nvptx64"))]
pub use memory::bytes_of_params;
pub use memory::{CACHE_LINE_BYTES, GlobalPtr, Param, SharedPtr};
pub use target::{Capability, Target};
#[cfg(all(feature = "trace", not(target_arch = "nvptx64")))]
#[doc(hidden)]
pub use tracing;
#[cfg(not(target_arch = "nvptx64"))]
pub use {
    entry::{Blocks, Code, Entry, Launch, Module, Modules, emulate},
    falchion_emulator as emulator,
};

#[doc(hidden)]
pub use seq_macro::seq;
