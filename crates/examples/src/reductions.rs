//! Epilogues that reduce: over each row, with nothing stored, and over the whole matrix.

use crate::kernels::{
    arg_max::{ARG_MAX, ArgMax},
    fp8_output::{QUANTISE, Quantise},
    residual_norm::{RESIDUAL_NORM, ResidualNorm},
};
use crate::{Outcome, compare, dot};
use falchion::{Device, Float, Gemm, Matrix, bf16, e4m3};
use falchion_reference::normal;

/// Random inputs and weights, and their product in row-major order.
fn layer(
    device: &Device,
    [m, n, k]: [usize; 3],
) -> Result<([Matrix<bf16>; 2], Vec<f64>), falchion::Error> {
    let (inputs, weights) = (normal::<bf16>(m * k, 1), normal::<bf16>(n * k, 2));
    let sums = inputs.chunks(k).flat_map(|input| weights.chunks(k).map(move |row| dot(input, row)));
    Ok(([device.upload(&inputs, (m, k))?, device.upload(&weights, (n, k))?], sums.collect()))
}

pub(crate) fn residual_norm(device: &Device) -> Outcome {
    let (m, n) = (150, 328);
    let (([x, w], sums), skipped) = (layer(device, [m, n, 40])?, normal::<bf16>(m * n, 3));
    let skip = device.upload(&skipped, (m, n))?;
    let (mut hidden, mut squares) = (device.zeros::<bf16>((m, n))?, device.zeros::<f32>((m, 1))?);
    Gemm::new(&x, w.t())
        .epilogue(&RESIDUAL_NORM, ResidualNorm, &skip)
        .run((&mut hidden, &mut squares))?;

    let expected = |index: usize| sums[index] + skipped[index].as_f64();
    compare(&hidden.download()?, 5e-3, expected)?;
    compare(&squares.download()?, 1e-5, |row| {
        (row * n..(row + 1) * n).map(|it| expected(it).powi(2)).sum()
    })
}

pub(crate) fn arg_max(device: &Device) -> Outcome {
    let (m, vocabulary) = (3, 49_152);
    let ([x, w], logits) = layer(device, [m, vocabulary, 16])?;
    let mut tokens = device.zeros::<u32>((m, 1))?;
    Gemm::new(&x, w.t()).epilogue(&ARG_MAX, ArgMax, ()).run(&mut tokens)?;

    let rows = || logits.chunks(vocabulary);
    let chosen =
        Vec::from_iter(rows().zip(tokens.download()?).map(|(row, token)| row[token as usize]));
    let best = Vec::from_iter(rows().map(|row| row.iter().copied().fold(f64::MIN, f64::max)));
    compare(&chosen, 1e-6, |row| best[row])
}

pub(crate) fn fp8_output(device: &Device) -> Outcome {
    let (m, n, scale) = (150, 272, 8.0);
    let ([x, w], sums) = layer(device, [m, n, 40])?;
    let (mut y, mut largest) = (device.zeros::<e4m3>((m, n))?, device.zeros::<f32>((1, 1))?);
    Gemm::new(&x, w.t()).epilogue(&QUANTISE, Quantise { scale }, ()).run((&mut y, &mut largest))?;

    compare(&y.download()?, 1.0 / 16.0, |index| f64::from(scale) * sums[index])?;
    compare(&largest.download()?, 1e-5, |_| sums.iter().map(|sum| sum.abs()).fold(0.0, f64::max))
}
