//! What a caller may ask of a GEMM kernel.

use core::{fmt, num::NonZeroU32};

/// The instructions that a kernel multiplies with. Where a GPU has two classes, the greater is the
/// faster.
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

/// What a GEMM of bits sums, over each row of A and column of B.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BitOp {
    /// How many bits differ: their Hamming distance.
    #[default]
    Xor,
    /// How many bits are set in both.
    And,
    /// Their dot product, with each bit standing for 1 or -1: k less twice their [`Xor`](Self::Xor).
    SignDot,
}

impl fmt::Display for BitOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Xor => "xor",
            Self::And => "and",
            Self::SignDot => "sign-dot",
        })
    }
}

/// Half of a square matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The elements on the diagonal and below it.
    Lower,
    /// Those on the diagonal and above it.
    Upper,
}

impl Triangle {
    /// The same elements, in the transpose.
    #[must_use]
    pub const fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }

    /// Whether it has the element at this `row` and `column`.
    pub const fn contains(self, row: usize, column: usize) -> bool {
        match self {
            Self::Lower => column <= row,
            Self::Upper => row <= column,
        }
    }
}

impl fmt::Display for Triangle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lower => "lower",
            Self::Upper => "upper",
        })
    }
}

/// How the tiles of D are shared among the multiprocessors.
///
/// The pieces of a tile that is cut along k keep the type of the sums, are added in a fixed order, and
/// meet the epilogue once. Unless a cluster does that, it takes a workspace and a second kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// No tile is cut.
    Whole,
    /// Every tile is cut into at most this many pieces, of whole steps of the main loop.
    SplitK(NonZeroU32),
    /// Every tile is cut into at most this many pieces, of up to 8, which the blocks of one cluster sum
    /// and add up among themselves. That takes no workspace and no second kernel.
    ClusterSplitK(NonZeroU32),
    /// The tiles of the last wave are cut, so that every multiprocessor gets an equal share of it.
    StreamK,
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole => f.write_str("whole tiles"),
            Self::SplitK(parts) => write!(f, "split-K in {parts}"),
            Self::ClusterSplitK(parts) => write!(f, "cluster split-K in {parts}"),
            Self::StreamK => f.write_str("stream-K"),
        }
    }
}
