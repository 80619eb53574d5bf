//! Falchion's GEMMs on [candle](candle_core)'s tensors: [`matmul`], and a [`Linear`] layer that fuses its
//! bias, a residual and an activation. A [`QuantisedLinear`] does so with a weight of 4 or 8 bits.
//! [`grouped_matmul`] and [`moe`] are for mixtures of experts, and [`Attention`] for inference.
//!
//! ```
//! use candle_core::{DType, Device, Module, Tensor};
//! use falchion_candle::{Activation, Linear, with_emulator};
//!
//! let device = Device::Cpu; // or Device::new_cuda(0)?, which needs no `with_emulator`
//! let weight = Tensor::ones((2, 64), DType::F32, &device)?;
//! let layer = candle_nn::Linear::new(weight, Some(Tensor::new(&[-60f32, -70.0], &device)?));
//! let layer = Linear::from(layer).with_activation(Activation::Relu);
//!
//! let x = Tensor::ones((1, 64), DType::F32, &device)?;
//! let y = with_emulator(|| layer.forward(&x))?;
//! assert_eq!(y.to_vec2::<f32>()?, [[4.0, 0.0]]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! The tensors of a `matmul` or a layer have one type, f16, bf16, f32 or f64, and any strides and offsets. Each has a
//! gradient. On a GPU, which needs the feature `cuda`, a call allocates from candle, queues its work on
//! candle's stream, and does not wait.

// With neither feature nothing can launch, and each call is an error that names the one it needs.
#![cfg_attr(not(any(feature = "cuda", feature = "emulator")), allow(unused))]

mod attention;
mod call;
mod computed;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "emulator")]
mod emulator;
mod error;
mod gradient;
mod grouped;
mod job;
mod linear;
mod matrices;
mod op;
mod quantised;
mod work;

pub use attention::Attention;
#[cfg(feature = "emulator")]
pub use emulator::with_emulator;
pub use falchion::{Activation, Codes, RotaryPairs, Scheme};
pub use falchion_formats::Checkpoint;
pub use grouped::{grouped_matmul, moe};
pub use linear::Linear;
pub use quantised::QuantisedLinear;

use call::{Call, Factor, Kind};
use candle_core::{Result, Tensor};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/candle.md")]
struct Manual;

/// The product of `a`, of shape (…, m, k), and `b`, of shape (…, k, n).
///
/// Their batches broadcast as in [`Tensor::broadcast_matmul`], but neither needs to be made contiguous.
///
/// ```
/// # use candle_core::{DType, Device, Tensor};
/// // Attention's scores, straight from a projection of shape (batch, tokens, heads, 8).
/// let q = Tensor::ones((2, 5, 3, 8), DType::BF16, &Device::Cpu)?.transpose(1, 2)?;
/// let scores = falchion_candle::with_emulator(|| falchion_candle::matmul(&q, &q.t()?))?;
/// assert_eq!(scores.dims(), [2, 3, 5, 5]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// # Errors
/// If the types, devices or shapes do not agree, or the tensors are on the CPU outside `with_emulator`.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let b = Factor::Dense(b);
    op::apply(Call { kind: Kind::Matmul, a, b, bias: None, residual: None, activation: None })
}
