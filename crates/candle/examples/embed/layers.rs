//! All that differs between the two models.

use candle_core::{Module, Result, Tensor};
use falchion_candle::Activation;

/// A linear layer, with the two things that follow one in BERT.
pub(crate) trait Linear: Module + From<candle_nn::Linear> + 'static {
    fn then_gelu(self) -> Box<dyn Module>;
    fn forward_plus(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor>;
}

impl Linear for candle_nn::Linear {
    fn then_gelu(self) -> Box<dyn Module> {
        Box::new(move |x: &Tensor| self.forward(x)?.gelu_erf())
    }

    fn forward_plus(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.forward(x)? + residual
    }
}

impl Linear for falchion_candle::Linear {
    fn then_gelu(self) -> Box<dyn Module> {
        Box::new(self.with_activation(Activation::Gelu))
    }

    fn forward_plus(&self, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.forward_with_residual(x, residual)
    }
}
