//! From the gradient of a result, `grad`, to those of its inputs.

use crate::{call::Kind, matmul};
use candle_core::{D, Result, Tensor, bail};
use candle_nn::ops;
use falchion::Activation;

/// Each is computed only if it is tracked, so a frozen weight costs nothing.
pub(crate) fn of_operands(
    kind: Kind,
    a: &Tensor,
    b: &Tensor,
    grad: &Tensor,
) -> Result<(Option<Tensor>, Option<Tensor>)> {
    let of_a = || match kind {
        Kind::Linear => matmul(grad, b),
        Kind::Matmul => sum_to(matmul(grad, &b.t()?)?, a),
    };
    // For one matrix of B, the GEMM itself sums over the batch.
    let rows = |it: &Tensor| it.flatten_to(D::Minus2);
    let of_b = || match kind {
        Kind::Linear => matmul(&rows(grad)?.t()?, &rows(a)?),
        Kind::Matmul if b.rank() == 2 => matmul(&rows(a)?.t()?, &rows(grad)?),
        Kind::Matmul => sum_to(matmul(&a.t()?, grad)?, b),
    };
    Ok((a.track_op().then(of_a).transpose()?, b.track_op().then(of_b).transpose()?))
}

/// That of a bias or a residual.
pub(crate) fn of_addend(addend: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
    addend.track_op().then(|| sum_to(grad.clone(), addend)).transpose()
}

/// Sums `grad` over the axes along which its `input` was repeated.
fn sum_to(grad: Tensor, input: &Tensor) -> Result<Tensor> {
    let missing = grad.rank() - input.rank();
    let extent = |axis: usize| axis.checked_sub(missing).map_or(1, |own| input.dims()[own]);
    let repeated = Vec::from_iter((0..grad.rank()).filter(|&it| grad.dims()[it] != extent(it)));
    let summed = if repeated.is_empty() { grad } else { grad.sum_keepdim(repeated)? };
    summed.reshape(input.shape())
}

/// An `activation` as candle's own operation, which has a gradient.
pub(crate) fn activate(x: &Tensor, activation: Activation) -> Result<Tensor> {
    match activation {
        Activation::Relu => x.relu(),
        Activation::LeakyRelu(slope) => ops::leaky_relu(x, slope),
        Activation::Gelu => x.gelu_erf(),
        Activation::GeluTanh => x.gelu(),
        Activation::Sigmoid => ops::sigmoid(x),
        Activation::Silu => x.silu(),
        Activation::Tanh => x.tanh(),
        other => bail!("the activation {other:?} has no gradient in candle"),
    }
}
