//! The layer, and what it fuses.

use crate::support::{
    ACTIVATIONS, Inputs, TYPES, assert_close, assert_rounds, on_each_device, plain,
};
use candle_core::{DType, Module, Result, Tensor};
use falchion_candle::Linear;

/// What candle's layer gives in f64, with the weight and bias of this one.
fn exact(layer: &Linear, x: &Tensor) -> Result<Tensor> {
    let bias = layer.bias().map(plain).transpose()?;
    candle_nn::Linear::new(plain(layer.weight())?, bias).forward(&plain(x)?)
}

#[track_caller]
fn check(layer: &Linear, x: &Tensor, residual: &Tensor) -> Result<()> {
    let exact = exact(layer, x)?;
    assert_rounds(&layer.forward(x)?, &exact)?;
    let found = layer.forward_with_residual(x, residual)?;
    assert_rounds(&found, &exact.broadcast_add(&plain(residual)?)?)
}

#[test]
fn each_type_agrees_with_and_without_a_bias_and_a_residual() -> Result<()> {
    on_each_device(|device| {
        TYPES.into_iter().try_for_each(|dtype| {
            let mut inputs = Inputs::new(dtype, device);
            let (x, residual) = (inputs.next(&[2, 5, 24])?, inputs.next(&[2, 5, 16])?);
            [None, Some(inputs.next(&[16])?)].into_iter().try_for_each(|bias| {
                let theirs = candle_nn::Linear::new(inputs.next(&[16, 24])?, bias);
                assert_eq!(Linear::from(&theirs).bias().is_some(), theirs.bias().is_some());
                check(&theirs.into(), &x, &residual)
            })
        })
    })
}

#[test]
fn every_input_may_be_a_view_of_one_storage() -> Result<()> {
    on_each_device(|device| {
        let all = Inputs::new(DType::BF16, device).next(&[3, 12, 12])?;
        let weight = all.get(1)?.t()?.narrow(0, 1, 7)?;
        let bias = all.get(2)?.get_on_dim(1, 3)?.narrow(0, 2, 7)?;
        let residual = all.t()?.narrow(1, 2, 9)?.narrow(2, 5, 7)?;
        check(&Linear::new(weight, Some(bias)), &all.narrow(1, 1, 9)?, &residual)
    })
}

#[test]
fn a_bias_and_a_residual_broadcast() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::F16, device);
        let (x, weight) = (inputs.next(&[2, 3, 16])?, inputs.next(&[8, 16])?);
        let shapes: [[&[usize]; 2]; 5] =
            [[&[8], &[3, 8]], [&[1, 8], &[2, 1, 8]], [&[1], &[2, 3, 1]], [&[], &[8]], [&[8], &[]]];
        shapes.into_iter().try_for_each(|[bias, residual]| {
            let layer = Linear::new(weight.clone(), Some(inputs.next(bias)?));
            check(&layer, &x, &inputs.next(residual)?)
        })
    })
}

#[test]
fn each_activation_follows_the_bias_and_the_residual() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::F32, device);
        let layer = Linear::new((inputs.next(&[8, 16])? / 8.0)?, Some(inputs.next(&[8])?));
        let (x, residual) = (inputs.next(&[6, 16])?, inputs.next(&[6, 8])?);
        let sum = (exact(&layer, &x)? + plain(&residual)?)?;
        ACTIVATIONS.into_iter().try_for_each(|(ours, theirs)| {
            let found = layer.clone().with_activation(ours).forward_with_residual(&x, &residual)?;
            // The two GELUs differ by up to 5e-4.
            assert_close(&found, &theirs(&sum)?, 1e-5)
        })
    })
}

#[test]
fn no_rows_give_no_rows_and_no_inputs_give_the_addends() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = Inputs::new(DType::BF16, device);
        let (bias, residual) = (inputs.next(&[8])?, inputs.next(&[2, 3, 8])?);
        let layer = Linear::new(inputs.next(&[8, 4])?, Some(bias.clone()));
        assert_eq!(layer.forward(&inputs.next(&[2, 0, 4])?)?.dims(), [2, 0, 8]);

        let layer = Linear::new(inputs.next(&[8, 0])?, Some(bias.clone()));
        let found = layer.forward_with_residual(&inputs.next(&[2, 3, 0])?, &residual)?;
        assert_rounds(&found, &plain(&residual)?.broadcast_add(&plain(&bias)?)?)
    })
}
