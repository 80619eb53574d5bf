//! One line for each shipped kernel. `cargo xtask build-ptx` compiles this file for the GPU.

mod elementwise;

use falchion_arch::mma::{self, And, Mma, Product, Xor};
use falchion_epilogue::{FusedCombination, IntegerCombination};
use falchion_gemm_kernel::{
    Compress, CountBits, Expand, Fast, MmaSparse, MmaSync, Multistage, RegisterCopy, Repack,
    RepackBits, Simt, Sparse, Wgmma, WideReduce, WidenNibbles, Wmma, WmmaBits, gemm_kernels,
};
use falchion_numeric::{bf16, bin1, e4m3, half_t, s4, tf32};

type Mma16<T> = MmaSync<Mma<T, T, f32, 16, 8, 16>, 4>;
type MmaTf32 = MmaSync<Mma<tf32, tf32, f32, 16, 8, 8>, 4>;
type MmaF64<const M: u32, const K: u32, const DOWN: usize> =
    MmaSync<Mma<f64, f64, f64, M, 8, K>, DOWN>;
type MmaFp8 = MmaSync<Mma<e4m3, e4m3, f32, 16, 8, 32>, 2>;
type MmaInt<T, const K: u32, Operation = Product> = MmaSync<Mma<T, T, i32, 16, 8, K, Operation>, 4>;
type TuringInt<T, const K: u32> = MmaSync<Mma<T, T, i32, 8, 8, K>, 8>;
type MmaSp<T, Sum, const K: u32> = MmaSparse<Mma<T, T, Sum, 16, 8, K, mma::Sparse>, 4>;

gemm_kernels! {
    /// The kernels that sum in `f32`, the preferred one first where two would take the same time.
    pub F32_GEMMS: FusedCombination<f32> {
        wgmma_f16_128x256_c2: Wgmma<half_t, 128, 256, 4, 2>,
        wgmma_f16_128x192_c2: Wgmma<half_t, 128, 192, 4, 2>,
        wgmma_f16_192x96: Wgmma<half_t, 192, 96, 4, 1>,
        wgmma_f16_128x128_c2: Wgmma<half_t, 128, 128, 6, 2>,
        wgmma_f16_64x128: Wgmma<half_t, 64, 128, 4, 1>,
        wgmma_f16_64x64_c2: Wgmma<half_t, 64, 64, 12, 2>,
        wgmma_f16_64x64: Wgmma<half_t, 64, 64, 6, 1>,
        wgmma_f16_64x32_deep: Wgmma<half_t, 64, 32, 16, 1>,
        wgmma_f16_64x32: Wgmma<half_t, 64, 32, 8, 1>,
        wgmma_bf16_128x256_c2: Wgmma<bf16, 128, 256, 4, 2>,
        wgmma_bf16_128x192_c2: Wgmma<bf16, 128, 192, 4, 2>,
        wgmma_bf16_192x96: Wgmma<bf16, 192, 96, 4, 1>,
        wgmma_bf16_128x128_c2: Wgmma<bf16, 128, 128, 6, 2>,
        wgmma_bf16_64x128: Wgmma<bf16, 64, 128, 4, 1>,
        wgmma_bf16_64x64_c2: Wgmma<bf16, 64, 64, 12, 2>,
        wgmma_bf16_64x64: Wgmma<bf16, 64, 64, 6, 1>,
        wgmma_bf16_64x32_deep: Wgmma<bf16, 64, 32, 16, 1>,
        wgmma_bf16_64x32: Wgmma<bf16, 64, 32, 8, 1>,
        wgmma_tf32_128x256_c2: Wgmma<tf32, 128, 256, 4, 2>,
        wgmma_tf32_128x128: Wgmma<tf32, 128, 128, 6, 1>,
        mma_f16_256x128x64: Multistage<Mma16<half_t>, 256, 128, 64, 3>,
        mma_f16_256x128x32: Multistage<Mma16<half_t>, 256, 128, 32, 4>,
        mma_bf16_256x128x64: Multistage<Mma16<bf16>, 256, 128, 64, 3>,
        mma_bf16_256x128x32: Multistage<Mma16<bf16>, 256, 128, 32, 4>,
        mma_tf32_128x128: Multistage<MmaTf32, 128, 128, 32, 3>,
        wmma_f16_256x128: Multistage<Wmma, 256, 128, 32, 2, RegisterCopy>,
        simt_f32_128x256: Multistage<Simt, 128, 256, 16, 3>,
        simt_f32_128x128: Multistage<Simt, 128, 128, 8, 4>,
        simt_f32_128x128_sm75: Multistage<Simt, 128, 128, 8, 2, RegisterCopy>,
        wgmma_sparse_f16_128x256_c2: Wgmma<Sparse<half_t>, 128, 256, 5, 2>,
        wgmma_sparse_bf16_128x256_c2: Wgmma<Sparse<bf16>, 128, 256, 5, 2>,
        mma_sparse_bf16_128x256: Multistage<MmaSp<bf16, f32, 32>, 128, 256, 64, 3>,
        mma_sparse_f16_128x256: Multistage<MmaSp<half_t, f32, 32>, 128, 256, 64, 3>,
        mma_sparse_f16_128x128: Multistage<MmaSp<half_t, f32, 32>, 128, 128, 64, 3>,
        mma_sparse_bf16_128x128: Multistage<MmaSp<bf16, f32, 32>, 128, 128, 64, 3>,
        wgmma_fp8_128x256_c2: Wgmma<e4m3, 128, 256, 4, 2>,
        wgmma_fp8_128x128: Wgmma<e4m3, 128, 128, 6, 1>,
        wgmma_fp8_64x64: Wgmma<e4m3, 64, 64, 12, 1>,
        wgmma_fp8_64x32: Wgmma<e4m3, 64, 32, 8, 1>,
        wgmma_fp8_fast_128x256_c2: Wgmma<Fast<e4m3>, 128, 256, 4, 2>,
        wgmma_sparse_fp8_128x256_c2: Wgmma<Sparse<e4m3>, 128, 256, 5, 2>,
        wgmma_sparse_fp8_fast_128x256_c2: Wgmma<Fast<Sparse<e4m3>>, 128, 256, 5, 2>,
        mma_fp8_128x128: Multistage<MmaFp8, 128, 128, 64, 5>,
    }
}

gemm_kernels! {
    /// The kernels that sum in `f64`.
    pub F64_GEMMS: FusedCombination<f64> {
        mma_f64_128x128_sm90: Multistage<MmaF64<16, 4, 2>, 128, 128, 32, 3>,
        mma_f64_64x128: Multistage<MmaF64<8, 4, 2>, 64, 128, 16, 4>,
    }
}

gemm_kernels! {
    /// The kernels for integers of either sign, and for bits.
    pub INTEGER_GEMMS: IntegerCombination {
        wgmma_int8_128x256_c2: Wgmma<i8, 128, 256, 4, 2>,
        wgmma_int8_128x128: Wgmma<i8, 128, 128, 6, 1>,
        wgmma_int8_64x64: Wgmma<i8, 64, 64, 12, 1>,
        wgmma_int8_64x32: Wgmma<i8, 64, 32, 8, 1>,
        wgmma_sparse_int8_128x256_c2: Wgmma<Sparse<i8>, 128, 256, 5, 2>,
        wgmma_b1_128x256_c2: Wgmma<bin1, 128, 256, 4, 2>,
        mma_int8_256x128: Multistage<MmaInt<i8, 32>, 256, 128, 64, 4>,
        mma_int8_256x128_sm75: Multistage<TuringInt<i8, 16>, 256, 128, 64, 2, RegisterCopy>,
        mma_sparse_int8_128x128: Multistage<MmaSp<i8, i32, 64>, 128, 128, 128, 3>,
        mma_int4_256x128: Multistage<MmaInt<s4, 64>, 256, 128, 64, 4>,
        mma_int4_256x128_sm75: Multistage<TuringInt<s4, 32>, 256, 128, 64, 2, RegisterCopy>,
        mma_b1_xor_256x128: Multistage<MmaInt<bin1, 256, Xor>, 256, 128, 64, 4>,
        mma_b1_and_256x128: Multistage<MmaInt<bin1, 256, And>, 256, 128, 64, 4>,
        wmma_b1_xor_256x128: Multistage<WmmaBits<Xor>, 256, 128, 64, 2, RegisterCopy>,
        wmma_b1_and_256x128: Multistage<WmmaBits<And>, 256, 128, 64, 3>,
    }
}

falchion_arch::entry! {
    pub increment: elementwise::Increment;
    pub compress_8: Compress<u8>;
    pub compress_16: Compress<u16>;
    pub expand_8: Expand<u8>;
    pub expand_16: Expand<u16>;
    pub reduce_wide: WideReduce;
    pub count_bits: CountBits;
    pub widen_nibbles: WidenNibbles;
    pub repack_bits: RepackBits;
    pub repack_8: Repack<u8, 16>;
    pub repack_16: Repack<u16, 8>;
    pub repack_8_sm90: Repack<u8, 16, true>;
    pub repack_16_sm90: Repack<u16, 8, true>;
    pub repack_32: Repack<u32, 4>;
    pub repack_64: Repack<u64, 2>;
}
