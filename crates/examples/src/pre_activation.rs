//! Bias and GELU with a second output, planned once and launched on a stream.

use crate::kernels::pre_activation::{BIAS_GELU, BiasGelu};
use crate::{Outcome, compare, dot};
use falchion::{Activation, Device, Gemm, half_t};
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    let (m, n, k) = (150, 264, 40);
    let (inputs, weights) = (normal::<half_t>(m * k, 1), normal::<half_t>(n * k, 2));
    let biases = normal::<f32>(n, 3);

    let (x, w) = (device.upload(&inputs, (m, k))?, device.upload(&weights, (n, k))?);
    let bias = device.upload(&biases, (1, n))?;
    let (mut after, mut before) = (device.zeros::<half_t>((m, n))?, device.zeros::<f32>((m, n))?);

    let layer = Gemm::new(&x, w.t()).epilogue(&BIAS_GELU, BiasGelu, &bias);
    let (plan, stream) = (layer.plan((&after, &before))?, device.stream()?);
    plan.launch(&layer, (&mut after, &mut before), &mut plan.workspace(&stream)?)?;

    let linear = |index: usize| {
        let (row, column) = (index / n, index % n);
        dot(&inputs[row * k..][..k], &weights[column * k..]) + f64::from(biases[column])
    };
    compare(&before.download()?, 1e-4, linear)?;
    compare(&after.download()?, 1e-3, |index| Activation::Gelu.apply(linear(index)))
}
