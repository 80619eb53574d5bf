//! GEMM kernels whose epilogues use all that the trait allows.

use bytemuck::{Pod, Zeroable};
use falchion_arch::mma::Mma;
use falchion_epilogue::{Activation, Epilogue, IntOrFloat, Position};
use falchion_gemm_kernel::{
    Cluster, Cooperative, MmaSync, Multistage, Quantised, SparseTma, Stages, Step, TileShape, Tma,
    gemm_kernels,
};
use falchion_numeric::bf16;

/// Two sums, two inputs and two outputs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Gated {
    pub(crate) scale: f32,
}

impl Epilogue for Gated {
    type Sums = [f32; 2];
    type Inputs = [f32; 2];
    type Outputs = [f32; 2];

    fn apply(&self, [gate, up]: [f32; 2], [bias, c]: [f32; 2], at: Position) -> [f32; 2] {
        [gate * up * self.scale + bias + c, gate - (at.row + 2 * at.column) as f32]
    }
}

/// No input, so that TMA can store it, and a result that depends on the position.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Causal {
    pub(crate) masked: f32,
}

impl Epilogue for Causal {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = f32;

    fn apply(&self, sum: f32, []: [f32; 0], at: Position) -> f32 {
        if at.column <= at.row + at.batch { sum } else { self.masked }
    }
}

/// Two sums and one output, which TMA can store if the inputs are vectors.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Paired;

impl Epilogue for Paired {
    type Sums = [f32; 2];
    type Inputs = [f32; 2];
    type Outputs = f32;

    fn apply(&self, [left, right]: [f32; 2], [scale, bias]: [f32; 2], at: Position) -> f32 {
        scale * left - right + bias + (at.row % 3 + at.column % 5) as f32
    }
}

/// Long arithmetic on two inputs, which must fit the registers of the default kernels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Residual;

impl Epilogue for Residual {
    type Sums = f32;
    type Inputs = [f32; 2];
    type Outputs = f32;

    fn apply(&self, sum: f32, [bias, residual]: [f32; 2], _: Position) -> f32 {
        Activation::Gelu.apply(sum + bias) + residual
    }
}

/// Integers that no `f32` holds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Offset;

impl Epilogue for Offset {
    type Sums = i32;
    type Inputs = IntOrFloat;
    type Outputs = IntOrFloat;

    fn apply(&self, sum: i32, offset: IntOrFloat, _: Position) -> IntOrFloat {
        (sum + offset.int()).into()
    }

    fn is_exact(&self) -> bool {
        true
    }
}

gemm_kernels!(pub(crate) GATED: Gated {
    gated: Cooperative<Tma<bf16, TileShape<128, 192>>, Stages<4>>,
    gated_mma: Multistage<MmaSync<Mma<bf16, bf16, f32, 16, 8, 16>, 2>, TileShape<64, 128>, Step<32>, Stages<3>>,
});
gemm_kernels!(pub(crate) CAUSAL: Causal { causal: Cooperative<Tma<bf16, TileShape<128, 128>, Cluster<2>>, Stages<3>> });
gemm_kernels!(pub(crate) PAIRED: Paired {
    paired: Cooperative<Tma<bf16, TileShape<128, 256>, Cluster<2>>, Stages<4>>,
    paired_sparse: Cooperative<SparseTma<bf16, TileShape<128, 128>>, Stages<4>>,
});
gemm_kernels!(pub(crate) PAIRED_DECODING: Paired, Quantised<bf16>);
gemm_kernels!(pub(crate) RESIDUAL: Residual, bf16);
gemm_kernels!(pub(crate) OFFSET: Offset, i8);

/// Adds the position, in decimal places of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Placed;

impl Epilogue for Placed {
    type Sums = f32;
    type Inputs = [f32; 0];
    type Outputs = f32;

    fn apply(&self, sum: f32, []: [f32; 0], at: Position) -> f32 {
        sum + (1000 * at.batch + 100 * at.row + 10 * at.column) as f32
    }
}

gemm_kernels!(pub(crate) PLACED: Placed, falchion_gemm_kernel::Grouped<bf16>);
gemm_kernels!(pub(crate) PLACED_IN_LIST: Placed {
    placed_in_list: <falchion_gemm_kernel::InList<bf16> as falchion_gemm_kernel::DefaultKernels>::Recent,
});
