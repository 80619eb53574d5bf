//! One line for each shipped kernel. `cargo xtask build-ptx` compiles this file for the GPU.

use falchion_epilogue::LinearCombination;
use falchion_gemm_kernel::{Persistent, Repack, Wgmma};
use falchion_numeric::{bf16, half_t};

falchion_gemm_kernel::gemm_kernels! {
    /// Every GEMM kernel, the preferred one first where two would take the same time.
    pub GEMMS with LinearCombination {
        wgmma_f16_128x256_c2: Wgmma<half_t, 128, 256, 4, 2>, Persistent;
        wgmma_f16_128x128: Wgmma<half_t, 128, 128, 6, 1>, Persistent;
        wgmma_bf16_128x256_c2: Wgmma<bf16, 128, 256, 4, 2>, Persistent;
        wgmma_bf16_128x128: Wgmma<bf16, 128, 128, 6, 1>, Persistent;
    }
}

falchion_arch::entry! {
    /// Copies a 16-bit operand that TMA cannot read where it lies.
    pub repack_16: Repack;
}
