//! What an epilogue of your own is written with, or a change to attention's scores. This module, the element types and
//! [`Activation`](crate::Activation) are there when `falchion-build` compiles it for the GPU too.
//!
//! ```
//! use bytemuck::{Pod, Zeroable};
//! use falchion::fuse::{Epilogue, Position, gemm_kernels};
//! use falchion::{Device, Gemm, bf16};
//!
//! /// Attention scores, with those of later tokens masked.
//! #[derive(Clone, Copy, Pod, Zeroable)]
//! #[repr(C)]
//! struct Causal {
//!     scale: f32,
//! }
//!
//! impl Epilogue for Causal {
//!     type Sums = f32;
//!     type Inputs = [f32; 0];
//!     type Outputs = f32;
//!
//!     fn apply(&self, sum: f32, []: [f32; 0], at: Position) -> f32 {
//!         if at.column <= at.row { self.scale * sum } else { f32::NEG_INFINITY }
//!     }
//! }
//!
//! gemm_kernels!(CAUSAL: Causal, bf16);
//!
//! let device = Device::emulator();
//! let tokens = device.upload(&[bf16::ONE; 2 * 64], (2, 64))?;
//! let mut scores = device.zeros::<f32>((2, 2))?;
//! Gemm::new(&tokens, tokens.t()).epilogue(&CAUSAL, Causal { scale: 0.125 }, ()).run(&mut scores)?;
//! assert_eq!(scores.download()?, [8.0, f32::NEG_INFINITY, 8.0, 8.0]);
//! # Ok::<(), falchion::Error>(())
//! ```

pub use falchion_arch::mma::{And, Mma, SparseProduct, Xor};
pub use falchion_attention::{ScoreMod, ScorePosition, Unchanged, attention_kernels};
pub use falchion_epilogue::{
    Epilogue, Fragment, InputShape, IntOrFloat, Max, Mode, Outputs, Position, Reduced, Reduction,
    Sums, Total, Values, WithNeighbour,
};
pub use falchion_gemm_kernel::{
    AsyncCopy, BlockScaled, BlockScaledStore, BlockScaledWgmma, Cluster, Cooperative,
    DefaultKernels, Fma, GatedMatvec, GatedTma, GatedWgmma, Gemv, Grouped, GroupedK, InList,
    ListedTiles, Matvec, MmaBlockScaled, MmaComplex, MmaQuantised, MmaSparse, MmaSync, Multistage,
    PingPong, ProblemList, Promoted, Quantised, QuantisedTma, QuantisedWgmma, RegisterCopy,
    ScaledTma, Simt, Skeleton, SlicedReduce, SparseTma, SparseWgmma, StackedWgmma, Staged, Stages,
    Staggered, Step, TileShape, Tiny, TinyMma, Tma, Triangular, UnalignedCopy, Wgmma, WholeTiles,
    WithZeroPoints, Wmma, WmmaBits, gemm_kernels,
};
pub use falchion_numeric::{Overflow, Real, Rounding, math};
