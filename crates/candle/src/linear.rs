//! The layer.

use crate::{
    call::{Call, Factor, Kind},
    op,
};
use candle_core::{Module, Result, Tensor};
use falchion::Activation;

/// A layer that computes activation(x·weightᵀ + bias + residual) in one GEMM.
///
/// It shares the tensors of the [`candle_nn::Linear`] that it is made from, so an optimiser's steps reach it.
#[derive(Clone, Debug)]
pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
    activation: Option<Activation>,
}

impl Linear {
    /// One with a `weight` of shape (outputs, inputs), and perhaps a `bias` for each output. Each call checks them.
    pub fn new(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self { weight, bias, activation: None }
    }

    /// The same layer, which ends with this `activation`.
    ///
    /// candle's `gelu` is [`Activation::GeluTanh`], and its `gelu_erf` is [`Activation::Gelu`].
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Its weight.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// Its bias.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// Its activation.
    pub fn activation(&self) -> Option<Activation> {
        self.activation
    }

    /// As [`forward`](Module::forward), with a `residual` that is added before the activation. It broadcasts to
    /// the result.
    pub fn forward_with_residual(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        op::apply(Call { residual: Some(residual), ..self.call(x) })
    }

    fn call<'a>(&'a self, x: &'a Tensor) -> Call<'a> {
        let (bias, activation) = (self.bias(), self.activation);
        Call {
            kind: Kind::Linear,
            a: x,
            b: Factor::Dense(&self.weight),
            bias,
            residual: None,
            activation,
        }
    }
}

impl Module for Linear {
    /// From `x`, of shape (…, rows, inputs), to shape (…, rows, outputs).
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        op::apply(self.call(x))
    }
}

impl From<&candle_nn::Linear> for Linear {
    fn from(layer: &candle_nn::Linear) -> Self {
        Self::new(layer.weight().clone(), layer.bias().cloned())
    }
}

impl From<candle_nn::Linear> for Linear {
    fn from(layer: candle_nn::Linear) -> Self {
        Self::from(&layer)
    }
}
