//! Runs a grid of GPU threads on the CPU, with checked memory and race detection.
//!
//! This is a test bench, and a hostile one: a seed shuffles the order of blocks and threads,
//! asynchronous work lands only when no thread can run, and shared memory tracks which access
//! happens before which, so a race is reported whether or not it changed the result.
//!
//! The crate knows no instruction: their models are in `falchion-arch`, and act on a
//! [`Context`]. One gets it from [`execute`], from [`wait`] if it blocks, or from [`rendezvous()`] if a
//! whole [`Group`] executes it as one.
//!
//! ```
//! use falchion_emulator::{FaultKind, GlobalMemory, Grid, Options, execute, run};
//!
//! let mut memory = GlobalMemory::default();
//! let bytes = memory.allocate(31);
//! let kernel = || {
//!     execute(|cx| cx.write_global(bytes + u64::from(cx.thread_index()), &[1]));
//! };
//! let result = run(&Options::default(), Grid::linear(1, 32), &mut memory, &kernel);
//! let fault = result.unwrap_err();
//! assert_eq!((fault.kind(), fault.place().thread), (FaultKind::OutOfBounds, 31));
//! ```

mod clock;
mod context;
mod fault;
mod fences;
mod global;
mod grid;
mod machine;
mod meetings;
mod rendezvous;
mod runnable;
mod scheduler;
mod shared;
mod stacks;
mod thread;
mod visits;

pub use clock::{Clock, Stamp};
pub use context::AsyncAccess;
pub use fault::{Fault, FaultKind, Place};
pub use global::{BadAccess, GlobalMemory};
pub use grid::{Grid, Options};
pub use machine::{Context, Signal};
pub use meetings::Group;
pub use rendezvous::{Gathering, rendezvous};
pub use scheduler::run;
pub use thread::{execute, running, wait};
