//! |x - y|² = |x|² + |y|² - 2·x·y, for every pair of points at once.

use bytemuck::{Pod, Zeroable};
use falchion::bf16;
use falchion::fuse::{
    Cooperative, Epilogue, Mma, MmaSync, Multistage, Position, Simt, Stages, Step, TileShape, Tma,
    gemm_kernels,
};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SquaredDistance;

impl Epilogue for SquaredDistance {
    type Sums = f32;
    type Inputs = [f32; 2];
    type Outputs = f32;

    fn apply(&self, dot: f32, [row_norm, column_norm]: [f32; 2], _: Position) -> f32 {
        // Rounding can take the distance between near points below zero.
        (row_norm + column_norm - 2.0 * dot).max(0.0)
    }
}

// Tiles of one's own, on three kinds of core and for two types of operand.
gemm_kernels!(pub(crate) DISTANCE: SquaredDistance {
    distance_wgmma: Cooperative<Tma<bf16, TileShape<128, 192>>, Stages<4>>,
    distance_mma: Multistage<MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 4>, TileShape<128, 128>, Step<32>, Stages<4>>,
    distance_simt: Multistage<Simt, TileShape<128, 128>, Step<8>, Stages<4>>,
});
