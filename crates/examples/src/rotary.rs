//! Rotary embedding on a QKV projection.

use crate::kernels::rotary::{HALF_HEAD, ROTARY, Rotary};
use crate::{Outcome, compare, dot};
use falchion::{Device, Gemm, bf16};
use falchion_reference::normal;
use std::f64::consts::TAU;

pub(crate) fn run(device: &Device) -> Outcome {
    let half = HALF_HEAD as usize;
    // One head each of Q, K and V.
    let (tokens, n, k) = (40, 3 * 2 * half, 72);
    let (inputs, weights) = (normal::<bf16>(tokens * k, 1), normal::<bf16>(n * k, 2));
    let positions = Vec::from_iter((0..tokens).map(|token| (30_000 + token) as f32));
    let turns = |column: usize| 10_000f64.powf(-((column % half) as f64) / half as f64) / TAU;
    let frequencies =
        Vec::from_iter((0..n).map(|it| if it < 4 * half { turns(it) as f32 } else { 0.0 }));

    let (x, w) = (device.upload(&inputs, (tokens, k))?, device.upload(&weights, (n, k))?);
    let tables = (&device.upload(&positions, (tokens, 1))?, &device.upload(&frequencies, (1, n))?);
    let mut qkv = device.zeros::<bf16>((tokens, n))?;
    Gemm::new(&x, w.t()).epilogue(&ROTARY, Rotary, tables).run(&mut qkv)?;

    compare(&qkv.download()?, 5e-3, |index| {
        let (token, column) = (index / n, index % n);
        let sum = |column: usize| dot(&inputs[token * k..][..k], &weights[column * k..]);
        let (sin, cos) =
            (TAU * f64::from(positions[token]) * f64::from(frequencies[column])).sin_cos();
        let other =
            if column % (2 * half) < half { -sum(column + half) } else { sum(column - half) };
        sum(column) * cos + other * sin
    })
}
