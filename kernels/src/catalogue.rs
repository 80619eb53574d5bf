//! One line for each shipped kernel. `cargo xtask build-ptx` compiles this file for the GPU.

use falchion_arch::mma::Mma;
use falchion_epilogue::LinearCombination;
use falchion_gemm_kernel::{
    MmaSync, Multistage, Persistent, RegisterCopy, Repack, Simt, Wgmma, Wmma, gemm_kernels,
};
use falchion_numeric::{bf16, half_t, tf32};

type Mma16<T> = MmaSync<Mma<T, T, f32, 16, 8, 16>, 4>;
type MmaTf32 = MmaSync<Mma<tf32, tf32, f32, 16, 8, 8>, 4>;
type MmaF64<const M: u32, const K: u32, const DOWN: usize> =
    MmaSync<Mma<f64, f64, f64, M, 8, K>, DOWN>;

gemm_kernels! {
    /// The kernels that sum in `f32`, the preferred one first where two would take the same time.
    pub F32_GEMMS with LinearCombination<f32> {
        wgmma_f16_128x256_c2: Wgmma<half_t, 128, 256, 4, 2>, Persistent;
        wgmma_f16_128x128: Wgmma<half_t, 128, 128, 6, 1>, Persistent;
        wgmma_bf16_128x256_c2: Wgmma<bf16, 128, 256, 4, 2>, Persistent;
        wgmma_bf16_128x128: Wgmma<bf16, 128, 128, 6, 1>, Persistent;
        wgmma_tf32_128x256_c2: Wgmma<tf32, 128, 256, 4, 2>, Persistent;
        wgmma_tf32_128x128: Wgmma<tf32, 128, 128, 6, 1>, Persistent;
        mma_f16_256x128x64: Multistage<Mma16<half_t>, 256, 128, 64, 3>, Persistent;
        mma_f16_256x128x32: Multistage<Mma16<half_t>, 256, 128, 32, 4>, Persistent;
        mma_bf16_256x128x64: Multistage<Mma16<bf16>, 256, 128, 64, 3>, Persistent;
        mma_bf16_256x128x32: Multistage<Mma16<bf16>, 256, 128, 32, 4>, Persistent;
        mma_tf32_128x128: Multistage<MmaTf32, 128, 128, 32, 3>, Persistent;
        wmma_f16_256x128: Multistage<Wmma, 256, 128, 32, 2, RegisterCopy>, Persistent;
        simt_f32_128x256: Multistage<Simt, 128, 256, 16, 3>, Persistent;
        simt_f32_128x128: Multistage<Simt, 128, 128, 8, 4>, Persistent;
        simt_f32_128x128_sm75: Multistage<Simt, 128, 128, 8, 2, RegisterCopy>, Persistent;
    }
}

gemm_kernels! {
    /// The kernels that sum in `f64`.
    pub F64_GEMMS with LinearCombination<f64> {
        mma_f64_128x128_sm90: Multistage<MmaF64<16, 4, 2>, 128, 128, 16, 6>, Persistent;
        mma_f64_64x128: Multistage<MmaF64<8, 4, 2>, 64, 128, 16, 4>, Persistent;
    }
}

falchion_arch::entry! {
    pub repack_16: Repack<u16, 8>;
    pub repack_32: Repack<u32, 4>;
    pub repack_64: Repack<u64, 2>;
}
