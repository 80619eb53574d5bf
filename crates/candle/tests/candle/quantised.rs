//! The layer for a quantised weight.

use crate::support::{Inputs, assert_close, assert_rounds, on_each_device, plain};
use candle_core::{DType, Module, Result, Tensor, Var};
use falchion_candle::{Activation, Checkpoint, Codes, QuantisedLinear, Scheme};

#[test]
fn a_rounded_layer_fuses_all_that_a_dense_one_does() -> Result<()> {
    on_each_device(|device| {
        for (dtype, has_bias) in [(DType::F16, true), (DType::BF16, false)] {
            let mut inputs = Inputs::new(dtype, device);
            // With a 7 in each row, the codes are the values.
            let sevens = (Tensor::ones((16, 1), dtype, device)? * 7.0)?;
            let weight = Tensor::cat(&[sevens, inputs.next(&[16, 39])?], 1)?;
            let theirs =
                candle_nn::Linear::new(weight, has_bias.then(|| inputs.next(&[16])).transpose()?);
            let layer = QuantisedLinear::quantise(&theirs, Scheme::new(Codes::Int4))?;
            let (x, residual) = (inputs.next(&[2, 5, 40])?, inputs.next(&[5, 16])?);
            let exact = candle_nn::Linear::new(
                plain(theirs.weight())?,
                theirs.bias().map(plain).transpose()?,
            )
            .forward(&plain(&x)?)?;
            assert_rounds(&layer.forward(&x)?, &exact)?;
            let found =
                layer.with_activation(Activation::Relu).forward_with_residual(&x, &residual)?;
            assert_rounds(&found, &exact.broadcast_add(&plain(&residual)?)?.relu()?)?;
        }
        Ok(())
    })
}

#[test]
fn a_checkpoint_keeps_its_codes_and_has_no_gradient() -> Result<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../formats/tests/packages/gptq-4-act-order");
    let checkpoint = Checkpoint::open(path).map_err(candle_core::Error::wrap)?;
    let decoded = candle_core::safetensors::load(
        format!("{path}/model.safetensors"),
        &candle_core::Device::Cpu,
    )?;
    on_each_device(|device| {
        let (layer, values) =
            (QuantisedLinear::load(&checkpoint, "l", DType::F16, device)?, &decoded["decoded"]);
        let x = Var::from_tensor(&Tensor::eye(values.dim(1)?, DType::F16, device)?)?;
        let y = layer.forward(&x)?;
        assert_close(&y, &values.t()?, 1e-3)?;
        assert!(y.backward().is_err_and(|it| it.to_string().contains("falchion-quantised-linear")));
        let wide = layer.forward(&x.to_dtype(DType::F32)?);
        assert!(wide.is_err_and(|it| it.to_string().contains("needs to be dense f16 or bf16")));
        let dense = QuantisedLinear::load(&checkpoint, "decoded", DType::F16, device);
        assert!(dense.is_err_and(|it| it.to_string().contains("cannot read decoded: it is f32")));
        Ok(())
    })
}
