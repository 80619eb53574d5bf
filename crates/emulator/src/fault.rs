//! What went wrong in an emulated kernel, and where.

use std::{fmt, panic::Location};

/// A line of kernel source.
pub(crate) type Site = &'static Location<'static>;

/// The kinds of mistake that the emulator catches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside any allocation, or to the shared memory of a block that may have exited.
    OutOfBounds,
    /// An address that is not a multiple of what the instruction needs.
    Misaligned,
    /// A read of memory that nothing wrote.
    Uninitialized,
    /// Two accesses to shared memory, one of them a write, with nothing to order them; or an access
    /// to global memory that may overlap the previous launch.
    Race,
    /// Threads wait for something that cannot happen.
    Deadlock,
    /// Threads that must execute one instruction together reached different ones.
    Divergence,
    /// An instruction, or a launch, broke one of its own rules.
    Illegal,
    /// The kernel panicked, where the GPU would trap.
    Panic,
}

/// A thread at a line of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The block's index in the grid, with x varying fastest.
    pub block: u64,
    /// The thread's index in its block, with x varying fastest.
    pub thread: u32,
    /// The line that the thread was executing.
    pub site: &'static Location<'static>,
}

/// The first mistake that a kernel made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    kind: FaultKind,
    place: Place,
    detail: String,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, place: Place, detail: impl fmt::Display) -> Self {
        Self { kind, place, detail: detail.to_string() }
    }

    /// The kind of mistake.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// Who made it, and on which line.
    pub fn place(&self) -> Place {
        self.place
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "out-of-bounds access",
            Self::Misaligned => "misaligned access",
            Self::Uninitialized => "read of uninitialised memory",
            Self::Race => "race",
            Self::Deadlock => "deadlock",
            Self::Divergence => "divergence",
            Self::Illegal => "illegal operation",
            Self::Panic => "panic",
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { block, thread, site } = self;
        write!(f, "block {block}, thread {thread}, at {}:{}", site.file(), site.line())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}: {}", self.kind, self.place, self.detail)
    }
}

impl std::error::Error for Fault {}
