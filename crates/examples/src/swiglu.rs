//! Gate and up projections in one GEMM, with an output half as wide.

use crate::kernels::swiglu::{SWIGLU, SwiGlu};
use crate::{Outcome, compare, dot};
use falchion::{Device, Gemm, bf16};
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    let (tokens, outputs, k) = (150, 200, 72);
    let tokens_by_k = normal::<bf16>(tokens * k, 1);
    let (gate, up) = (normal::<bf16>(outputs * k, 2), normal::<bf16>(outputs * k, 3));
    // Once, when the model is loaded: each gate row goes next to its up row.
    let pairs = gate.chunks(k).zip(up.chunks(k)).flat_map(|(gate, up)| [gate, up]);
    let weights = device.upload(&pairs.collect::<Vec<_>>().concat(), (2 * outputs, k))?;

    let x = device.upload(&tokens_by_k, (tokens, k))?;
    let mut y = device.zeros::<bf16>((tokens, outputs))?;
    Gemm::new(&x, weights.t()).epilogue(&SWIGLU, SwiGlu, ()).run(&mut y)?;

    compare(&y.download()?, 1.0 / 200.0, |index| {
        let (token, row) = (&tokens_by_k[index / outputs * k..][..k], index % outputs * k);
        let (gate, up) = (dot(token, &gate[row..]), dot(token, &up[row..]));
        gate / (1.0 + (-gate).exp()) * up
    })
}
