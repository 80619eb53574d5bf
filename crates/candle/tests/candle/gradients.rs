//! Gradients, against those of candle's own operations in f64.

use crate::support::{
    ACTIVATIONS, Inputs, TYPES, assert_close, assert_rounds, on_each_device, plain,
};
use candle_core::{DType, Device, Module, Result, Tensor, Var};
use candle_nn::{Optimizer, SGD};
use falchion_candle::{Linear, matmul};
use std::iter::zip;

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;

/// The function's value, and then a gradient for each input that `is_tracked`.
fn differentiate(
    function: Function,
    inputs: &[Tensor],
    is_tracked: impl Fn(usize) -> bool,
) -> Result<Vec<Tensor>> {
    let mut inputs = inputs.to_vec();
    for (_, input) in inputs.iter_mut().enumerate().filter(|(index, _)| is_tracked(*index)) {
        *input = Var::from_tensor(input)?.into_inner();
    }
    let value = function(&inputs)?;
    // Uneven weights tell a gradient from its transpose.
    let weights = Inputs::new(value.dtype(), value.device()).next(value.dims())?;
    let gradients = (&value * weights)?.backward()?;
    let tracked = inputs.iter().filter(|input| input.is_variable());
    let found = tracked.map(|input| gradients.get(input).expect("it has a gradient").clone());
    Ok([value].into_iter().chain(found).collect())
}

#[track_caller]
fn compare(
    [ours, theirs]: [Function; 2],
    inputs: &[Tensor],
    is_tracked: impl Fn(usize) -> bool,
    tolerance: f64,
) -> Result<()> {
    let found = differentiate(ours, inputs, &is_tracked)?;
    let inputs = inputs.iter().map(plain).collect::<Result<Vec<_>>>()?;
    for (found, expected) in zip(found, differentiate(theirs, &inputs, &is_tracked)?) {
        assert_close(&found, &expected, tolerance)?;
    }
    Ok(())
}

fn inputs(shapes: &[&[usize]], dtype: DType, device: &Device) -> Result<Vec<Tensor>> {
    let mut inputs = Inputs::new(dtype, device);
    shapes.iter().map(|shape| inputs.next(shape)).collect()
}

/// Those of x, the weight, the bias and the residual.
const LAYER: [&[usize]; 4] = [&[2, 3, 8], &[5, 8], &[5], &[2, 3, 5]];

fn our_layer(it: &[Tensor]) -> Linear {
    Linear::new(it[1].clone(), Some(it[2].clone()))
}

fn our_sum(it: &[Tensor]) -> Result<Tensor> {
    our_layer(it).forward_with_residual(&it[0], &it[3])
}

fn their_affine(it: &[Tensor]) -> Result<Tensor> {
    candle_nn::Linear::new(it[1].clone(), Some(it[2].clone())).forward(&it[0])
}

fn their_sum(it: &[Tensor]) -> Result<Tensor> {
    their_affine(it)?.broadcast_add(&it[3])
}

#[test]
fn a_product_sums_them_over_the_axes_that_it_broadcast() -> Result<()> {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[3, 8], &[8, 5]],
        [&[2, 3, 8], &[8, 5]],
        [&[3, 8], &[2, 8, 5]],
        [&[2, 1, 3, 8], &[4, 8, 5]],
        [&[2, 3, 8], &[1, 1, 8, 5]],
    ];
    let functions: [Function; 2] =
        [&|it| matmul(&it[0], &it[1]), &|it| it[0].broadcast_matmul(&it[1])];
    on_each_device(|device| {
        shapes.iter().try_for_each(|shapes| {
            compare(functions, &inputs(shapes, DType::F32, device)?, |_| true, 0.0)
        })
    })
}

#[test]
fn both_uses_of_one_strided_tensor_count() -> Result<()> {
    let heads = |it: &[Tensor]| it[0].narrow(1, 1, 4)?.transpose(0, 1);
    let ours = |it: &[Tensor]| matmul(&heads(it)?, &heads(it)?.t()?);
    let theirs = |it: &[Tensor]| heads(it)?.contiguous()?.matmul(&heads(it)?.t()?.contiguous()?);
    on_each_device(|device| {
        compare([&ours, &theirs], &inputs(&[&[3, 5, 8]], DType::F32, device)?, |_| true, 0.0)
    })
}

#[test]
fn a_layer_has_them_in_each_type() -> Result<()> {
    let our_affine = |it: &[Tensor]| our_layer(it).forward(&it[0]);
    on_each_device(|device| {
        TYPES.into_iter().try_for_each(|dtype| {
            let inputs = inputs(&LAYER, dtype, device)?;
            compare([&our_sum, &their_sum], &inputs, |_| true, 0.0)?;
            compare([&our_affine, &their_affine], &inputs[..3], |_| true, 0.0)
        })
    })
}

#[test]
fn any_of_a_layers_inputs_may_be_frozen() -> Result<()> {
    on_each_device(|device| {
        let inputs = inputs(&[LAYER[0], LAYER[1], LAYER[2], &[3, 1]], DType::F32, device)?;
        (1..1 << inputs.len()).try_for_each(|tracked: u8| {
            compare([&our_sum, &their_sum], &inputs, |input| tracked >> input & 1 == 1, 0.0)
        })
    })
}

#[test]
fn each_activation_has_them() -> Result<()> {
    on_each_device(|device| {
        let mut inputs = inputs(&LAYER, DType::F64, device)?;
        inputs[1] = (&inputs[1] / 8.0)?;
        ACTIVATIONS.into_iter().try_for_each(|(activation, activate)| {
            let ours = |it: &[Tensor]| {
                our_layer(it).with_activation(activation).forward_with_residual(&it[0], &it[3])
            };
            compare([&ours, &|it| activate(&their_sum(it)?)], &inputs, |_| true, 1e-6)
        })
    })
}

#[test]
fn an_optimisers_step_reaches_the_layer() -> Result<()> {
    on_each_device(|device| {
        let weight = Var::zeros((2, 4), DType::F32, device)?;
        let layer = Linear::from(candle_nn::Linear::new(weight.as_tensor().clone(), None));
        let x = Tensor::ones((3, 4), DType::F32, device)?;
        SGD::new(vec![weight], 0.5)?.backward_step(&layer.forward(&x)?.sum_all()?)?;
        assert_rounds(&layer.forward(&x)?, &Tensor::full(-6.0, (3, 2), &Device::Cpu)?)
    })
}

#[test]
#[cfg(feature = "emulator")]
fn a_batch_of_no_rows_gives_zeros() -> Result<()> {
    let inputs = inputs(&[&[2, 0, 8], LAYER[1], LAYER[2], &[5]], DType::F32, &Device::Cpu)?;
    let found = falchion_candle::with_emulator(|| differentiate(&our_sum, &inputs, |_| true))?;
    assert_eq!(found.len(), 1 + inputs.len());
    zip(&found[1..], &inputs).try_for_each(|(found, it)| assert_rounds(found, &it.zeros_like()?))
}
