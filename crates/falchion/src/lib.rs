//! Tensor-core matrix multiplication for NVIDIA GPUs, with kernels written in Rust.
//!
//! ```
//! use falchion::{Device, Gemm, bf16};
//!
//! let device = Device::emulator(); // or Device::cuda(0)?
//! let a = device.upload(&[1.0, 2.0, 3.0, 4.0].map(bf16::from_f32), (2, 2))?;
//! let mut d = device.zeros::<f32>((2, 2))?;
//! Gemm::new(&a, a.t()).run(&mut d)?;
//! assert_eq!(d.download()?, [5.0, 11.0, 11.0, 25.0]);
//! # Ok::<(), falchion::Error>(())
//! ```
#![doc = include_str!("guide.md")]
#![cfg_attr(target_arch = "nvptx64", no_std)]

pub mod fuse;

pub use falchion_arch::{Capability, Target};
pub use falchion_array::{BatchAxis, Layout, Shape, Strides};
pub use falchion_epilogue::{Activation, Gating};
pub use falchion_numeric::{
    Complex, Element, ElementType, Float, Float16, Number, SubByte, TypeTraits, bf16, bin1, e4m3,
    e5m2, half_t, s4, tf32, u4,
};
#[cfg(all(feature = "cudarc", not(target_arch = "nvptx64")))]
pub use falchion_runtime::CudarcSlice;
#[cfg(feature = "emulator")]
pub use falchion_runtime::EmulatorOptions;
#[cfg(not(target_arch = "nvptx64"))]
pub use {
    falchion_arch::Launch,
    falchion_arch::emulator::{Fault, FaultKind, Place},
    falchion_attention::host::AttentionKernels,
    falchion_gemm_device::{
        Attention, BitOp, BlockScaledMatrix, BlockScaledMut, BlockScaledRef, BlockType, Choice,
        Codes, Coefficient, CustomEpilogue, Encoding, EpilogueArguments, Error, Gemm, GemmList,
        KernelInfo, MatrixMuts, MatrixRefs, Moe, MoePass, Multiplicand, OpClass, Operand, Plan,
        QuantisedLayout, QuantisedMatrix, QuantisedRef, RotaryPairs, ScaleBlock, Schedule, Scheme,
        SparseElement, SparseMatrix, SparseRef, StockEpilogue, StoredTensor, StoredWeight, Tiling,
        Triangle, kernels, longest_i32_k, tensor,
    },
    falchion_gemm_kernel::Kernels,
    falchion_runtime::{
        AnyElement, AnyMatrix, AnyMatrixMut, AnyMatrixRef, Backend, ConjugateRef, Device,
        DeviceError, DeviceInfo, DriverVersion, Encoder, ErrorKind, Function, Graph, LaunchList,
        Matrix, MatrixMut, MatrixRef, PackedRef, PackedWord, Region, Stream, Submission, Timestamp,
        Workspace, pack, pack_bools, pack_signs, sign_dot,
    },
};
