//! What a host must know to choose a GEMM kernel and prepare its parameters.

use core::fmt;
use falchion_numeric::ElementType;

/// The instructions that a kernel multiplies with, the slowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum OpClass {
    /// Fused multiply-adds on the CUDA cores.
    Simt,
    /// Tensor cores, through WMMA's opaque fragments.
    Wmma,
    /// Tensor cores, through `mma.sync`.
    Mma,
    /// Hopper's tensor cores, through wgmma.
    Wgmma,
}

impl OpClass {
    /// Its name in kernel names and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Simt => "simt",
            Self::Wmma => "wmma",
            Self::Mma => "mma",
            Self::Wgmma => "wgmma",
        }
    }
}

impl fmt::Display for OpClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How a main loop reads A and B, which decides the operands that it can read where they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loading {
    /// By TMA, in either major.
    Tma,
    /// By TMA, and only with k contiguous.
    TmaAlongK,
    /// In whole, aligned units of 16 bytes.
    Units,
    /// As `Units` along m or n, and an element at a time along k.
    UnitsOrElements,
}

/// A kernel's types and tiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The type that it multiplies. A tf32 kernel reads `f32`, and rounds it.
    pub operand: ElementType,
    /// The instructions that it multiplies with.
    pub op_class: OpClass,
    /// The m, n and k of what a block multiplies in one step.
    pub tile: [u32; 3],
    /// How many steps of operands shared memory holds.
    pub stages: u32,
    /// How many blocks, one below the other, work as a cluster.
    pub cluster: u32,
    pub(crate) loading: Loading,
    /// The type of output that its writer can store by TMA.
    pub(crate) tma_output: Option<ElementType>,
}
