//! Devices, inputs and comparisons.

use candle_core::{DType, Device, Result, Tensor};
use falchion_candle::Activation;
use std::{
    iter::{repeat_with, zip},
    sync::{PoisonError, RwLock},
};

pub(crate) const TYPES: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

type Unary = fn(&Tensor) -> Result<Tensor>;

/// Each with candle's own.
pub(crate) const ACTIVATIONS: [(Activation, Unary); 7] = [
    (Activation::Relu, Tensor::relu),
    (Activation::LeakyRelu(0.25), |x| candle_nn::ops::leaky_relu(x, 0.25)),
    (Activation::Gelu, Tensor::gelu_erf),
    (Activation::GeluTanh, Tensor::gelu),
    (Activation::Sigmoid, candle_nn::ops::sigmoid),
    (Activation::Silu, Tensor::silu),
    (Activation::Tanh, Tensor::tanh),
];

/// A capture needs it alone: to drop a candle device waits for the whole GPU, which would end the capture.
pub(crate) static GPU: RwLock<()> = RwLock::new(());

/// Runs a `test` on each device that the features allow. A build for a GPU fails without one.
pub(crate) fn on_each_device(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    if cfg!(not(any(feature = "emulator", feature = "cuda"))) {
        candle_core::bail!("the tests need the feature `emulator` or `cuda`");
    }
    #[cfg(feature = "emulator")]
    falchion_candle::with_emulator(|| test(&Device::Cpu))?;
    if cfg!(feature = "cuda") {
        on_gpu(test)?;
    }
    Ok(())
}

pub(crate) fn on_gpu(test: impl Fn(&Device) -> Result<()>) -> Result<()> {
    let _shared = GPU.read().unwrap_or_else(PoisonError::into_inner);
    test(&Device::new_cuda(0)?)
}

/// Makes tensors of small whole numbers, whose sums are exact until they are stored.
pub(crate) struct Inputs {
    random: fastrand::Rng,
    dtype: DType,
    device: Device,
}

impl Inputs {
    pub(crate) fn new(dtype: DType, device: &Device) -> Self {
        Self { random: fastrand::Rng::with_seed(1), dtype, device: device.clone() }
    }

    pub(crate) fn next(&mut self, shape: &[usize]) -> Result<Tensor> {
        let values = repeat_with(|| f64::from(self.random.i8(-2..=2)));
        let values = Vec::from_iter(values.take(shape.iter().product()));
        Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(self.dtype)?.to_device(&self.device)
    }
}

/// The same values as candle's CPU code takes them: contiguous, in f64, and untracked.
pub(crate) fn plain(tensor: &Tensor) -> Result<Tensor> {
    tensor.detach().to_device(&Device::Cpu)?.to_dtype(DType::F64)?.contiguous()
}

pub(crate) fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    plain(tensor)?.flatten_all()?.to_vec1()
}

/// Asserts that `found` is `exact`, rounded once to its type.
#[track_caller]
pub(crate) fn assert_rounds(found: &Tensor, exact: &Tensor) -> Result<()> {
    assert_close(found, &exact.to_dtype(found.dtype())?, 0.0)
}

/// The `tolerance` is relative, and absolute for values under 1.
#[track_caller]
pub(crate) fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64) -> Result<()> {
    assert_eq!(found.dims(), expected.dims());
    let (dtype, device) = (found.dtype(), found.device().location());
    for (index, (found, expected)) in zip(values(found)?, values(expected)?).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * expected.abs().max(1.0),
            "element {index} is {found}, and not {expected}, in {dtype:?} on {device:?}"
        );
    }
    Ok(())
}
