//! One line for each shipped kernel. `cargo xtask build-ptx` compiles this file for the GPU.

mod elementwise;

use falchion_arch::mma::{self, And, Mma, Product, Xor};
use falchion_attention::{Append, ListSequences, Merge, Unchanged, attention_kernels};
use falchion_epilogue::{ComplexCombination, FusedCombination, IntegerCombination};
use falchion_gemm_kernel::{
    AsyncCopy, BlockScaledStore, BlockScaledWgmma, BoxTma, ByWarps, Cluster, ClusterReduce,
    Cooperative, DefaultKernels, Dynamic, DynamicBlockScaled, DynamicPromoted, DynamicWgmma, Fma,
    GatedMatvec, GatedTma, GatedWgmma, GatherTma, Gemv, Grouped, GroupedK, InList, ListedTiles,
    Matvec, MmaBlockScaled, MmaComplex, MmaQuantised, MmaSparse, MmaSync, Multistage, PingPong,
    ProblemList, Promoted, QuantisedSkinny, QuantisedTma, QuantisedWgmma, RaggedRows, RaggedTma,
    RegisterCopy, ScaledTma, Simt, Skinny, SlicedReduce, SparseTma, SparseWgmma, SplitTf32,
    SplitTma, StackedWgmma, Staged, Stages, Staggered, Step, TileShape, Tiny, TinyMma, Tma,
    TmaStore, TransposedTma, Triangular, UnalignedCopy, Wgmma, WholeTiles, WithZeroPoints, Wmma,
    WmmaBits, XorByAnd,
    block_scaled::Quantise,
    gemm_kernels,
    math::warp::WarpMath,
    moe::{Combine, Dispatch, Route, Swiglu},
    prepass::{CountBits, Gather, Repack, RepackBits, RepackTiles, SplitLines, WidenNibbles},
    quantised::{self, Fields, GgmlBlocks, Prepare, Rounded},
    ragged::{ListGroups, ListTiles},
    reduce::WideReduce,
    sparse::{Compress, Expand},
    zero_points::SumLines,
};
use falchion_numeric::{Complex, bf16, bin1, e4m3, half_t, s4, tf32};

/// Each launch chooses its width, of up to `N`.
type Fitted<T, const M: usize, const N: usize, Math = DynamicWgmma, Writer = ClusterReduce> =
    Cooperative<Tma<T, TileShape<M, N>, Dynamic>, Stages<16>, Math, WholeTiles, Writer>;
/// The same on 128 rows, where no cut within a cluster has been seen to win.
type Wide<T> =
    Staggered<Tma<T, TileShape<128, 256>, Dynamic>, Stages<16>, DynamicWgmma, WholeTiles>;
type Gated<T> = Staggered<GatedTma<T, TileShape<128, 128>>, Stages<16>, GatedWgmma, WholeTiles>;
type SmallGated<T> =
    Cooperative<GatedTma<T, TileShape<64, 128>>, Stages<16>, GatedWgmma, WholeTiles>;
type Quantised<T> = Cooperative<
    QuantisedTma<T, TileShape<128, 128>, Dynamic>,
    Stages<16>,
    QuantisedWgmma<16>,
    WholeTiles,
    ClusterReduce,
>;
type WideQuantised<T> = Staggered<
    QuantisedTma<T, TileShape<128, 256>, Dynamic>,
    Stages<16>,
    QuantisedWgmma<32>,
    WholeTiles,
>;
type FewTokens<T, const N: usize, const WARPS: u32, const STARTS_EARLY: bool = true> =
    QuantisedSkinny<T, TileShape<32, N>, WARPS, STARTS_EARLY>;
type FittedScaled<const M: usize> = Cooperative<
    ScaledTma<TileShape<M, 128>, Dynamic>,
    Stages<16>,
    DynamicBlockScaled,
    WholeTiles,
    ClusterReduce,
>;
type ScaledD<Shape, Blocks, const STAGES: usize> = Cooperative<
    ScaledTma<Shape, Blocks>,
    Stages<STAGES>,
    BlockScaledWgmma,
    WholeTiles,
    BlockScaledStore,
>;
type Ragged<L, Math> = Staggered<RaggedTma<L>, Stages<16>, Math, RaggedRows>;
type Gathering<T> = Staggered<GatherTma<T>, Stages<16>, GatedWgmma, RaggedRows>;
type RaggedScaled = Cooperative<
    RaggedTma<ScaledTma<TileShape<128, 128>, Dynamic>>,
    Stages<16>,
    DynamicBlockScaled,
    RaggedRows,
>;
type PortableRagged<Math, const K: usize> =
    Multistage<Math, TileShape<128, 128>, Step<K>, Stages<3>, AsyncCopy, RaggedRows>;
type PortableList<Math, Shape, const K: usize> =
    ProblemList<Multistage<Math, Shape, Step<K>, Stages<4>, AsyncCopy, ListedTiles>>;
type Recent<T> = <T as DefaultKernels>::Recent;
type Portable<T> = <T as DefaultKernels>::Portable;
type Narrow<T, const STAGES: usize, Math = Wgmma> =
    Cooperative<Tma<T, TileShape<64, 32>>, Stages<STAGES>, Math, WholeTiles>;
type SmallMma16<T> = MmaSync<Mma<T, T, f32, 16, 8, 16>, 2>;
type Mma16<T> = MmaSync<Mma<T, T, f32, 16, 8, 16>, 4>;
type MmaTf32<const DOWN: usize, const ACROSS: usize> =
    MmaSync<Mma<tf32, tf32, f32, 16, 8, 8>, DOWN, ACROSS>;
type MmaF64<const K: u32, const DOWN: usize> = MmaSync<Mma<f64, f64, f64, 16, 8, K>, DOWN, 4>;
type AmpereF64<const ACROSS: usize> = MmaSync<Mma<f64, f64, f64, 8, 8, 4>, 2, ACROSS>;
type HopperComplex<T, const K: u32> = MmaComplex<T, Mma<f64, f64, f64, 16, 8, K>>;
type OfTriangle<T> =
    Cooperative<Tma<T, TileShape<128, 256>, Cluster<2>>, Stages<4>, Wgmma, Triangular, Staged>;
/// This and the next three serve a triangle too.
type Copying<Math, Shape, K, const STAGES: usize, X = AsyncCopy> =
    Multistage<Math, Shape, K, Stages<STAGES>, X, Triangular<true>>;
type Sliced<Math, Shape, K, X = Early> =
    Multistage<Math, Shape, K, Stages<4>, X, Triangular<true>, SlicedReduce>;
type Boxed<Math, Shape, K, const STAGES: usize> = Cooperative<
    BoxTma<<Math as WarpMath>::Element, Shape, K>,
    Stages<STAGES>,
    ByWarps<Math>,
    Triangular<true>,
    Staged,
>;
type BoxedSlices<Math, Shape, const K: usize, const SLICES: u32, const STAGES: usize> = Cooperative<
    BoxTma<<Math as WarpMath>::Element, Shape, Step<K>>,
    Stages<STAGES>,
    ByWarps<Math, SLICES>,
    Triangular<true>,
    SlicedReduce,
>;
type Early = UnalignedCopy<true>;
type OneWarp<Math, const M: usize, const K: usize, const STAGES: usize> =
    Multistage<Math, TileShape<M, 32>, Step<K>, Stages<STAGES>, AsyncCopy, WholeTiles>;
type TinyMma16<T> = OneWarp<MmaSync<Mma<T, T, f32, 16, 8, 16>, 1, 4>, 16, 32, 3>;
type MmaFp8 = MmaSync<Mma<e4m3, e4m3, f32, 16, 8, 32>, 2>;
type MmaInt<T, const K: u32, Operation = Product> = MmaSync<Mma<T, T, i32, 16, 8, K, Operation>, 4>;
type TuringInt<T, const K: u32> = MmaSync<Mma<T, T, i32, 8, 8, K>, 8>;
type MmaSp<T, Sum, const K: u32> = MmaSparse<Mma<T, T, Sum, 16, 8, K, mma::SparseProduct>, 4>;

gemm_kernels! {
    /// The kernels that sum in `f32`, the preferred one first where two would take the same time.
    pub F32_GEMMS: FusedCombination<f32> {
        wgmma_f16_128x256_c2: Staggered<Tma<half_t, TileShape<128, 256>, Cluster<2>>, Stages<3>>,
        wgmma_f16_128x192_c2: Staggered<Tma<half_t, TileShape<128, 192>, Cluster<2>>, Stages<4>>,
        wgmma_f16_128x128_c2: Staggered<Tma<half_t, TileShape<128, 128>, Cluster<2>>, Stages<6>>,
        wgmma_f16_128x128: Staggered<Tma<half_t, TileShape<128, 128>>, Stages<6>>,
        wgmma_f16_128x128_c2_pingpong: PingPong<Tma<half_t, TileShape<128, 128>, Cluster<2>>, Stages<5>, StackedWgmma>,
        wgmma_f16_64x128: Cooperative<Tma<half_t, TileShape<64, 128>>, Stages<4>>,
        wgmma_f16_64x64_deep: Cooperative<Tma<half_t, TileShape<64, 64>>, Stages<12>>,
        wgmma_f16_64x64: Cooperative<Tma<half_t, TileShape<64, 64>>, Stages<6>>,
        wgmma_f16_64x32_deep: Narrow<half_t, 16>,
        wgmma_f16_64x32: Narrow<half_t, 8>,
        wgmma_f16_192xn: Fitted<half_t, 192, 128, DynamicWgmma, TmaStore>,
        wgmma_f16_128xn: Wide<half_t>,
        wgmma_f16_64xn: Fitted<half_t, 64, 192>,
        mma_f16_16x32_sm90: Skinny<half_t, 32, 8, Stages<1>, true>,
        mma_f16_16x32x256_sm90: Skinny<half_t, 32, 4, Stages<1>, true>,
        mma_f16_16x8_sm90: Skinny<half_t, 8, 16, Stages<3>, true>,
        mma_matvec_f16: Matvec<half_t, 6>,
        wgmma_bf16_128x256_c2: Staggered<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<3>>,
        wgmma_bf16_128x192_c2: Staggered<Tma<bf16, TileShape<128, 192>, Cluster<2>>, Stages<4>>,
        wgmma_bf16_128x128_c2: Staggered<Tma<bf16, TileShape<128, 128>, Cluster<2>>, Stages<6>>,
        wgmma_bf16_128x128: Staggered<Tma<bf16, TileShape<128, 128>>, Stages<6>>,
        wgmma_bf16_128x128_c2_pingpong: PingPong<Tma<bf16, TileShape<128, 128>, Cluster<2>>, Stages<5>, StackedWgmma>,
        wgmma_bf16_64x128: Cooperative<Tma<bf16, TileShape<64, 128>>, Stages<4>>,
        wgmma_bf16_64x64_deep: Cooperative<Tma<bf16, TileShape<64, 64>>, Stages<12>>,
        wgmma_bf16_64x64: Cooperative<Tma<bf16, TileShape<64, 64>>, Stages<6>>,
        wgmma_bf16_64x32_deep: Narrow<bf16, 16>,
        wgmma_bf16_64x32: Narrow<bf16, 8>,
        wgmma_bf16_192xn: Fitted<bf16, 192, 128, DynamicWgmma, TmaStore>,
        wgmma_bf16_128xn: Wide<bf16>,
        wgmma_bf16_64xn: Fitted<bf16, 64, 192>,
        mma_bf16_16x32_sm90: Skinny<bf16, 32, 8, Stages<1>, true>,
        mma_bf16_16x32x256_sm90: Skinny<bf16, 32, 4, Stages<1>, true>,
        mma_bf16_16x8_sm90: Skinny<bf16, 8, 16, Stages<3>, true>,
        mma_matvec_bf16: Matvec<bf16, 6>,
        wgmma_gated_f16_128xn: Gated<half_t>,
        wgmma_gated_f16_64xn: SmallGated<half_t>,
        mma_gated_matvec_f16: GatedMatvec<half_t, 6>,
        wgmma_gated_bf16_128xn: Gated<bf16>,
        wgmma_gated_bf16_64xn: SmallGated<bf16>,
        mma_gated_matvec_bf16: GatedMatvec<bf16, 6>,
        wgmma_quantised_f16_128xn: WideQuantised<half_t>,
        wgmma_quantised_f16_128xn_narrow: Quantised<half_t>,
        mma_quantised_f16_32x8_sm90: FewTokens<half_t, 8, 8>,
        mma_quantised_f16_32x8_deep_sm90: FewTokens<half_t, 8, 16>,
        mma_quantised_f16_32x16_sm90: FewTokens<half_t, 16, 8>,
        mma_quantised_f16_32x16_deep_sm90: FewTokens<half_t, 16, 16>,
        mma_quantised_f16_128x128: Multistage<MmaQuantised<half_t, 2>, TileShape<128, 128>, Step<64>, Stages<3>>,
        mma_quantised_f16_32x16: FewTokens<half_t, 16, 8, false>,
        wgmma_quantised_bf16_128xn: WideQuantised<bf16>,
        wgmma_quantised_bf16_128xn_narrow: Quantised<bf16>,
        mma_quantised_bf16_32x8_sm90: FewTokens<bf16, 8, 8>,
        mma_quantised_bf16_32x8_deep_sm90: FewTokens<bf16, 8, 16>,
        mma_quantised_bf16_32x16_sm90: FewTokens<bf16, 16, 8>,
        mma_quantised_bf16_32x16_deep_sm90: FewTokens<bf16, 16, 16>,
        mma_quantised_bf16_128x128: Multistage<MmaQuantised<bf16, 2>, TileShape<128, 128>, Step<64>, Stages<3>>,
        mma_quantised_bf16_32x16: FewTokens<bf16, 16, 8, false>,
        wgmma_tf32_128x256_c2: Staggered<Tma<tf32, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_tf32_128x128: Cooperative<Tma<tf32, TileShape<128, 128>>, Stages<6>>,
        wgmma_tf32_64x128: Cooperative<Tma<tf32, TileShape<64, 128>>, Stages<8>>,
        wgmma_tf32_64x64: Cooperative<Tma<tf32, TileShape<64, 64>>, Stages<6>>,
        wgmma_tf32_64x32: Narrow<tf32, 8>,
        wgmma_transposed_tf32_128x256_c2: Cooperative<TransposedTma<TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_transposed_tf32_64x64: Cooperative<TransposedTma<TileShape<64, 64>>, Stages<6>>,
        wgmma_split_f32_128x128_c2: Cooperative<SplitTma<TileShape<128, 128>, Cluster<2>>, Stages<6>, SplitTf32>,
        wgmma_triangle_f16_128x256_c2: OfTriangle<half_t>,
        wgmma_triangle_bf16_128x256_c2: OfTriangle<bf16>,
        wgmma_triangle_tf32_128x256_c2: OfTriangle<tf32>,
        mma_f16_256x128x64: Multistage<Mma16<half_t>, TileShape<256, 128>, Step<64>, Stages<3>>,
        mma_f16_256x128x32: Multistage<Mma16<half_t>, TileShape<256, 128>, Step<32>, Stages<4>>,
        mma_f16_64x128: Copying<SmallMma16<half_t>, TileShape<64, 128>, Step<64>, 4>,
        mma_f16_16x16: Skinny<half_t, 16, 8, Stages<2>, false>,
        mma_bf16_256x128x64: Multistage<Mma16<bf16>, TileShape<256, 128>, Step<64>, Stages<3>>,
        mma_bf16_256x128x32: Multistage<Mma16<bf16>, TileShape<256, 128>, Step<32>, Stages<4>>,
        mma_bf16_64x128: Copying<SmallMma16<bf16>, TileShape<64, 128>, Step<64>, 4>,
        mma_bf16_16x16: Skinny<bf16, 16, 8, Stages<2>, false>,
        mma_tf32_128x128: Copying<MmaTf32<4, 8>, TileShape<128, 128>, Step<32>, 3>,
        mma_tf32_32x32_sm90: Sliced<MmaTf32<2, 4>, TileShape<32, 32>, Step<64, 4>>,
        wmma_f16_256x128: Multistage<Wmma, TileShape<256, 128>, Step<32>, Stages<2>, RegisterCopy>,
        // A deeper step overflows the instruction cache. A triangle's bounds would take the registers
        // with which ptxas keeps the multiply-adds' banks apart.
        simt_f32_128x256: Multistage<Simt, TileShape<128, 256>, Step<8>, Stages<5>>,
        simt_f32_128x128: Copying<Simt, TileShape<128, 128>, Step<8>, 4>,
        simt_f32_128x128_sm75: Copying<Simt, TileShape<128, 128>, Step<8>, 2, RegisterCopy>,
        simt_tma_f32_64x128: BoxedSlices<Fma<f32, 32, 64>, TileShape<64, 128>, 32, 2, 6>,
        simt_tma_f32_64x64: Boxed<Fma<f32, 32, 32>, TileShape<64, 64>, Step<32>, 6>,
        simt_f32_64x64_sm90: Copying<Fma<f32, 32, 32>, TileShape<64, 64>, Step<32>, 4, Early>,
        simt_f32_64x32_sm90: Copying<Fma<f32, 16, 32>, TileShape<64, 32>, Step<32>, 3, Early>,
        simt_f32_32x32x64_sm90: Sliced<Fma<f32, 32, 32>, TileShape<32, 32>, Step<64, 4>>,
        simt_f32_32x32_sm90: Sliced<Fma<f32, 32, 32>, TileShape<32, 32>, Step<32, 4>>,
        simt_f32_32x32: Sliced<Fma<f32, 32, 32>, TileShape<32, 32>, Step<32, 4>, UnalignedCopy>,
        simt_gemv_f32_sm90: Gemv<f32, 4, true>,
        simt_gemv_f32: Gemv<f32, 4, false>,
        simt_gemv_tf32_sm90: Gemv<tf32, 4, true>,
        simt_gemv_tf32: Gemv<tf32, 4, false>,
        simt_tiny_f16: Tiny<half_t>,
        simt_tiny_bf16: Tiny<bf16>,
        simt_tiny_tf32: Tiny<tf32>,
        simt_tiny_f32: Tiny<f32>,
        mma_tiny_f16_16x16: TinyMma<half_t>,
        mma_tiny_bf16_16x16: TinyMma<bf16>,
        mma_tiny_tf32_16x16: TinyMma<tf32, 8>,
        mma_tiny_f16_16x32: TinyMma16<half_t>,
        mma_tiny_bf16_16x32: TinyMma16<bf16>,
        mma_tiny_tf32_16x32: OneWarp<MmaTf32<1, 4>, 16, 32, 2>,
        simt_tiny_f32_32x32: OneWarp<Fma<f32, 32, 32>, 32, 32, 2>,
        wgmma_sparse_f16_128x256_c2: Cooperative<SparseTma<half_t, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_sparse_bf16_128x256_c2: Cooperative<SparseTma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        mma_sparse_bf16_128x256: Multistage<MmaSp<bf16, f32, 32>, TileShape<128, 256>, Step<64>, Stages<3>>,
        mma_sparse_f16_128x256: Multistage<MmaSp<half_t, f32, 32>, TileShape<128, 256>, Step<64>, Stages<3>>,
        mma_sparse_f16_128x128: Multistage<MmaSp<half_t, f32, 32>, TileShape<128, 128>, Step<64>, Stages<3>>,
        mma_sparse_bf16_128x128: Multistage<MmaSp<bf16, f32, 32>, TileShape<128, 128>, Step<64>, Stages<3>>,
        wgmma_fp8_128x256_c2: Cooperative<Tma<e4m3, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_fp8_128x128: Cooperative<Tma<e4m3, TileShape<128, 128>>, Stages<6>>,
        wgmma_fp8_64x64: Cooperative<Tma<e4m3, TileShape<64, 64>>, Stages<12>>,
        wgmma_fp8_64x32_deep: Narrow<e4m3, 16, Promoted>,
        wgmma_fp8_64x32: Narrow<e4m3, 8, Promoted>,
        wgmma_fp8_128xn: Fitted<e4m3, 128, 128, DynamicPromoted>,
        wgmma_fp8_64xn: Fitted<e4m3, 64, 128, DynamicPromoted>,
        wgmma_fp8_fast_128x256_c2: Cooperative<Tma<e4m3, TileShape<128, 256>, Cluster<2>>, Stages<3>, Wgmma>,
        wgmma_sparse_fp8_128x256_c2: Cooperative<SparseTma<e4m3, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_sparse_fp8_fast_128x256_c2: Cooperative<SparseTma<e4m3, TileShape<128, 256>, Cluster<2>>, Stages<4>, SparseWgmma>,
        mma_fp8_128x128: Multistage<MmaFp8, TileShape<128, 128>, Step<64>, Stages<5>>,
        wgmma_block_fp8_128x256_c2: Cooperative<ScaledTma<TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_block_fp8_128x128: Cooperative<ScaledTma<TileShape<128, 128>>, Stages<6>>,
        wgmma_block_fp8_128xn: FittedScaled<128>,
        wgmma_block_fp8_64xn: FittedScaled<64>,
        mma_block_fp8_128x128: Multistage<MmaBlockScaled, TileShape<128, 128>, Step<128>, Stages<3>>,
        wgmma_block_fp8_to_fp8_128x256_c2: ScaledD<TileShape<128, 256>, Cluster<2>, 4>,
        wgmma_block_fp8_to_fp8_64x128: ScaledD<TileShape<64, 128>, Cluster<1>, 8>,
        mma_block_fp8_to_fp8_128x128: Multistage<MmaBlockScaled, TileShape<128, 128>, Step<128>, Stages<3>, AsyncCopy, WholeTiles, BlockScaledStore>,
        wgmma_ragged_f16_128xn: Recent<Grouped<half_t>>,
        wgmma_ragged_gated_f16_128xn: Ragged<GatedTma<half_t, TileShape<128, 128>>, GatedWgmma>,
        wgmma_gather_gated_f16_128xn: Gathering<half_t>,
        wgmma_ragged_quantised_f16_128xn: Ragged<QuantisedTma<half_t, TileShape<128, 256>, Dynamic>, QuantisedWgmma<32>>,
        wgmma_ragged_k_f16_128x256_c2: Recent<GroupedK<half_t>>,
        mma_ragged_f16_128x128: Portable<Grouped<half_t>>,
        mma_ragged_quantised_f16_128x128: PortableRagged<MmaQuantised<half_t, 2>, 64>,
        mma_ragged_k_f16_128x128: Portable<GroupedK<half_t>>,
        wgmma_ragged_bf16_128xn: Recent<Grouped<bf16>>,
        wgmma_ragged_gated_bf16_128xn: Ragged<GatedTma<bf16, TileShape<128, 128>>, GatedWgmma>,
        wgmma_gather_gated_bf16_128xn: Gathering<bf16>,
        wgmma_ragged_quantised_bf16_128xn: Ragged<QuantisedTma<bf16, TileShape<128, 256>, Dynamic>, QuantisedWgmma<32>>,
        wgmma_ragged_k_bf16_128x256_c2: Recent<GroupedK<bf16>>,
        mma_ragged_bf16_128x128: Portable<Grouped<bf16>>,
        mma_ragged_quantised_bf16_128x128: PortableRagged<MmaQuantised<bf16, 2>, 64>,
        mma_ragged_k_bf16_128x128: Portable<GroupedK<bf16>>,
        wgmma_ragged_block_fp8_128xn: RaggedScaled,
        mma_ragged_block_fp8_128x128: PortableRagged<MmaBlockScaled, 128>,
        wgmma_list_f16_128x128: Recent<InList<half_t>>,
        mma_list_f16_128x128: Portable<InList<half_t>>,
        wgmma_list_bf16_128x128: Recent<InList<bf16>>,
        mma_list_bf16_128x128: Portable<InList<bf16>>,
        simt_list_f32_128x128: PortableList<Simt, TileShape<128, 128>, 8>,
    }
}

gemm_kernels! {
    /// The kernels that sum in `f64`.
    pub F64_GEMMS: FusedCombination<f64> {
        mma_tma_f64_128x128: Boxed<MmaF64<4, 4>, TileShape<128, 128>, Step<32>, 3>,
        mma_tma_f64_64x128: Boxed<MmaF64<8, 2>, TileShape<64, 128>, Step<32>, 4>,
        mma_tma_f64_64x64: Boxed<MmaF64<8, 2>, TileShape<64, 64>, Step<16>, 6>,
        mma_tma_f64_64x32: Boxed<MmaF64<8, 1>, TileShape<64, 32>, Step<32>, 4>,
        mma_tma_f64_32x32: BoxedSlices<MmaF64<8, 1>, TileShape<32, 32>, 32, 2, 6>,
        mma_tma_f64_16x32: BoxedSlices<MmaF64<4, 1>, TileShape<16, 32>, 64, 4, 4>,
        mma_f64_64x64_sm90: Copying<MmaF64<4, 2>, TileShape<64, 64>, Step<32>, 3, Early>,
        mma_f64_32x32_sm90: Sliced<MmaF64<4, 1>, TileShape<32, 32>, Step<32, 2>>,
        mma_f64_16x32_sm90: Sliced<MmaF64<4, 1>, TileShape<16, 32>, Step<32, 4>>,
        mma_f64_64x128: Copying<AmpereF64<8>, TileShape<64, 128>, Step<16>, 4>,
        mma_f64_32x32: Sliced<AmpereF64<4>, TileShape<32, 32>, Step<32, 4>, UnalignedCopy>,
        simt_gemv_f64_sm90: Gemv<f64, 8, true>,
        simt_gemv_f64: Gemv<f64, 8, false>,
        simt_tiny_f64: Tiny<f64>,
        mma_tiny_f64_16x32: OneWarp<AmpereF64<4>, 16, 16, 3>,
        mma_list_f64_64x128: PortableList<AmpereF64<8>, TileShape<64, 128>, 16>,
    }
}

gemm_kernels! {
    /// The kernels for `Complex<f32>`.
    pub C32_GEMMS: ComplexCombination<f32> {
        mma_tma_c32_64x64: Boxed<HopperComplex<f32, 8>, TileShape<64, 64>, Step<32>, 4>,
        mma_tma_c32_64x32: BoxedSlices<HopperComplex<f32, 8>, TileShape<64, 32>, 32, 2, 6>,
        mma_c32_32x32_sm90: Sliced<HopperComplex<f32, 4>, TileShape<32, 32>, Step<32, 2>>,
        simt_c32_64x64: Copying<Fma<Complex<f32>, 16, 64>, TileShape<64, 64>, Step<16>, 4>,
        simt_gemv_c32: Gemv<Complex<f32>, 8, false>,
        simt_tiny_c32: Tiny<Complex<f32>>,
    }
}

gemm_kernels! {
    /// The kernels for `Complex<f64>`.
    pub C64_GEMMS: ComplexCombination<f64> {
        mma_tma_c64_64x64: Boxed<HopperComplex<f64, 16>, TileShape<64, 64>, Step<16>, 5>,
        mma_tma_c64_64x32: BoxedSlices<HopperComplex<f64, 16>, TileShape<64, 32>, 32, 2, 3>,
        mma_tma_c64_32x32: BoxedSlices<HopperComplex<f64, 8>, TileShape<32, 32>, 32, 4, 5>,
        mma_c64_64x32: Copying<MmaComplex<f64, Mma<f64, f64, f64, 8, 8, 4>>, TileShape<64, 32>, Step<8>, 4>,
        simt_gemv_c64: Gemv<Complex<f64>, 2, false>,
        simt_tiny_c64: Tiny<Complex<f64>>,
    }
}

gemm_kernels! {
    /// The kernels for integers of either sign, and for bits.
    pub INTEGER_GEMMS: IntegerCombination {
        wgmma_int8_128x256_c2: Staggered<Tma<i8, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_int8_128x128: Staggered<Tma<i8, TileShape<128, 128>>, Stages<6>>,
        wgmma_int8_128x128_c2_pingpong: PingPong<Tma<i8, TileShape<128, 128>, Cluster<2>>, Stages<6>, StackedWgmma>,
        wgmma_int8_64x64: Cooperative<Tma<i8, TileShape<64, 64>>, Stages<12>>,
        wgmma_int8_64x32_deep: Narrow<i8, 16>,
        wgmma_int8_64x32: Cooperative<Tma<i8, TileShape<64, 32>>, Stages<8>>,
        wgmma_int8_128xn: Wide<i8>,
        wgmma_int8_64xn: Fitted<i8, 64, 128>,
        wgmma_zero_points_int8_128x256_c2: Staggered<Tma<i8, TileShape<128, 256>, Cluster<2>>, Stages<4>, WithZeroPoints>,
        wgmma_zero_points_int8_64xn: Fitted<i8, 64, 128, WithZeroPoints<DynamicWgmma>>,
        mma_zero_points_int8_128x128: Multistage<WithZeroPoints<MmaSync<Mma<i8, i8, i32, 16, 8, 32>, 2>>, TileShape<128, 128>, Step<64>, Stages<4>>,
        wgmma_sparse_int8_128x256_c2: Cooperative<SparseTma<i8, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_b1_128x256_c2: Staggered<Tma<bin1, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
        wgmma_b1_128x128_c2_pingpong: PingPong<Tma<bin1, TileShape<128, 128>, Cluster<2>>, Stages<6>, XorByAnd<StackedWgmma>>,
        mma_int8_256x128: Multistage<MmaInt<i8, 32>, TileShape<256, 128>, Step<64>, Stages<4>>,
        mma_int8_256x128_sm75: Multistage<TuringInt<i8, 16>, TileShape<256, 128>, Step<64>, Stages<2>, RegisterCopy>,
        mma_sparse_int8_128x128: Multistage<MmaSp<i8, i32, 64>, TileShape<128, 128>, Step<128>, Stages<3>>,
        mma_int4_256x128: Multistage<MmaInt<s4, 64>, TileShape<256, 128>, Step<64>, Stages<4>>,
        mma_int4_256x128_sm75: Multistage<TuringInt<s4, 32>, TileShape<256, 128>, Step<64>, Stages<2>, RegisterCopy>,
        mma_b1_xor_256x128: Multistage<MmaInt<bin1, 256, Xor>, TileShape<256, 128>, Step<64>, Stages<4>>,
        mma_b1_and_256x128: Multistage<MmaInt<bin1, 256, And>, TileShape<256, 128>, Step<64>, Stages<4>>,
        wmma_b1_xor_256x128: Multistage<WmmaBits<Xor>, TileShape<256, 128>, Step<64>, Stages<2>, RegisterCopy>,
        wmma_b1_and_256x128: Multistage<WmmaBits<And>, TileShape<256, 128>, Step<64>, Stages<3>>,
    }
}

attention_kernels!(pub attention_f16_64: Unchanged, half_t, 64);
attention_kernels!(pub attention_f16_128: Unchanged, half_t, 128);
attention_kernels!(pub attention_f16_256: Unchanged, half_t, 256);
attention_kernels!(pub attention_bf16_64: Unchanged, bf16, 64);
attention_kernels!(pub attention_bf16_128: Unchanged, bf16, 128);
attention_kernels!(pub attention_bf16_256: Unchanged, bf16, 256);

falchion_arch::entry! {
    pub increment: elementwise::Increment;
    pub compress_8: Compress<u8>;
    pub compress_16: Compress<u16>;
    pub expand_8: Expand<u8>;
    pub expand_16: Expand<u16>;
    pub prepare_fields: Prepare<Fields>;
    pub prepare_blocks: Prepare<GgmlBlocks>;
    pub prepare_rounded: Prepare<Rounded>;
    pub expand_quantised: quantised::Expand;
    pub quantise_blocks: Quantise;
    pub quantise_blocks_sm90: Quantise<true>;
    pub sum_lines: SumLines;
    pub list_tiles: ListTiles;
    pub list_tiles_sm90: ListTiles<true>;
    pub list_groups: ListGroups;
    pub list_groups_sm90: ListGroups<true>;
    pub attention_list: ListSequences;
    pub attention_append: Append<false>;
    pub attention_append_sm90: Append<true>;
    pub attention_merge: Merge<false>;
    pub attention_merge_sm90: Merge<true>;
    pub moe_route: Route;
    pub moe_dispatch: Dispatch;
    pub moe_combine: Combine;
    pub moe_swiglu: Swiglu;
    pub gather: Gather;
    pub gather_sm90: Gather<true>;
    pub reduce_wide: WideReduce;
    pub count_bits: CountBits;
    pub widen_nibbles: WidenNibbles;
    pub repack_bits: RepackBits;
    pub repack_8: Repack<u8, 16>;
    pub repack_16: Repack<u16, 8>;
    pub repack_8_sm90: Repack<u8, 16, true>;
    pub repack_16_sm90: Repack<u16, 8, true>;
    pub repack_32: RepackTiles<false>;
    pub repack_32_sm90: RepackTiles<true>;
    pub split_f32: SplitLines;
    pub repack_64: Repack<u64, 2>;
    pub repack_128: Repack<[u64; 2], 1>;
}
