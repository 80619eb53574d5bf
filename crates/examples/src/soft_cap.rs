//! Causal attention with a change to its scores.

use crate::kernels::soft_cap::{CAPPED_ALIBI, CappedAlibi};
use crate::{Outcome, compare, dot};
use falchion::{Attention, Device, Float, bf16};
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    let (shape @ (heads, tokens, width), cap) = ((2, 70, 128), 2.0);
    let host = [1, 2, 3].map(|seed| normal::<bf16>(heads * tokens * width, seed));
    let (q, k, v) = (
        device.upload(&host[0], shape)?,
        device.upload(&host[1], shape)?,
        device.upload(&host[2], shape)?,
    );
    let mut o = device.zeros::<bf16>(shape)?;
    let scores = CappedAlibi { cap: cap as f32, heads: heads as f32 };
    Attention::new(&q, &k, &v)
        .heads(heads, heads)
        .causal(true)
        .score_mod(&CAPPED_ALIBI, scores)
        .run(&mut o)?;

    let [q, k, v] = host.each_ref().map(|it| Vec::from_iter(it.chunks(width)));
    compare(&o.download()?, 1e-2, |index| {
        let (query, column) = (index / width, index % width);
        let slope = (-8.0 * (query / tokens + 1) as f64 / heads as f64).exp2();
        let (mut sum, mut total) = (0.0, 0.0);
        for key in query / tokens * tokens..=query {
            let score = dot(q[query], k[key]) / (width as f64).sqrt();
            let weight = (cap * (score / cap).tanh() - slope * (query - key) as f64).exp();
            (sum, total) = (sum + weight * v[key][column].as_f64(), total + weight);
        }
        sum / total
    })
}
