//! GEMM kernels whose epilogues see their neighbours, or reduce.

use bytemuck::{Pod, Zeroable};
use falchion_arch::mma::Mma;
use falchion_epilogue::{Epilogue, Position, Reduced, Reduction, Total, WithNeighbour};
use falchion_gemm_kernel::{
    BlockScaled, Cluster, Cooperative, MmaSync, Multistage, PingPong, Quantised, StackedWgmma,
    Stages, Staggered, Step, TileShape, Tma, gemm_kernels,
};
use falchion_numeric::bf16;

/// Tells a sum from its neighbour, and from any other; and adds up each row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Apart<const DISTANCE: u32>;

impl<const DISTANCE: u32> Epilogue for Apart<DISTANCE> {
    type Sums = WithNeighbour<f32, DISTANCE>;
    type Inputs = f32;
    type Outputs = Reduced<f32, Total>;

    fn apply(&self, sums: Self::Sums, c: f32, at: Position) -> Self::Outputs {
        let value = sums.own - 2.0 * sums.neighbour + c;
        Reduced(value, Total(value + (at.column % 3) as f32))
    }
}

/// The largest sum, and the first column that has it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Largest(f32, i32);

impl Reduction for Largest {
    type Result = i32;
    const IDENTITY: Self = Self(f32::NEG_INFINITY, i32::MAX);

    fn combine(self, other: Self) -> Self {
        if (other.0 > self.0) | (other.0 == self.0) & (other.1 < self.1) { other } else { self }
    }

    fn finish(self) -> i32 {
        self.1
    }
}

/// A term of two words, beside an output that may be stored in 8 bits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Peak;

impl Epilogue for Peak {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = Reduced<f32, Largest>;

    const STORES_FP8: bool = true;

    fn apply(&self, sum: f32, []: [f32; 0], at: Position) -> Self::Outputs {
        // All are below zero, so a zero from past an edge would win.
        Reduced(sum, Largest(sum - 65_536.0, at.column as i32))
    }
}

type Square = TileShape<128, 128>;
type Portable =
    Multistage<MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>, Square, Step<32>, Stages<4>>;

gemm_kernels!(pub(crate) NEAR: Apart<4> {
    near: PingPong<Tma<bf16, TileShape<64, 96>>, Stages<4>>,
    near_mma: Portable,
});
gemm_kernels!(pub(crate) MIDDLE: Apart<16> {
    middle: Cooperative<Tma<bf16, TileShape<64, 32>>, Stages<4>>,
    middle_mma: Portable,
});
gemm_kernels!(pub(crate) HALVES: Apart<32> {
    halves: Staggered<Tma<bf16, TileShape<128, 64>, Cluster<2>>, Stages<4>>,
    halves_mma: Portable,
});
gemm_kernels!(pub(crate) FAR: Apart<64> {
    far: Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
    far_mma: Portable,
});
gemm_kernels!(pub(crate) STACKED: Apart<64> {
    stacked: PingPong<Tma<bf16, Square>, Stages<4>, StackedWgmma>,
    stacked_mma: Portable,
});
gemm_kernels!(pub(crate) DECODING: Apart<64>, Quantised<bf16>);
gemm_kernels!(pub(crate) SCALED: Apart<64>, BlockScaled);
gemm_kernels!(pub(crate) PEAK: Peak {
    peak: PingPong<Tma<bf16, Square>, Stages<4>, StackedWgmma>,
    peak_mma: Portable,
});
