//! Squared Euclidean distances, from one epilogue on wgmma, `mma.sync` and the CUDA cores.

use crate::kernels::distance::{DISTANCE, SquaredDistance};
use crate::{Outcome, compare, dot};
use falchion::{Device, Element, Float, Gemm, OpClass, bf16};
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    if device.info().capability.major == 9 {
        distances::<bf16>(device, OpClass::Wgmma)?;
    }
    distances::<bf16>(device, OpClass::Mma)?;
    distances::<f32>(device, OpClass::Simt)
}

fn distances<T: Element + Float>(device: &Device, op_class: OpClass) -> Outcome {
    let (m, n, k) = (140, 200, 24);
    let (queries, points) = (normal::<T>(m * k, 1), normal::<T>(n * k, 2));
    let norms = |rows: &[T]| Vec::from_iter(rows.chunks(k).map(|row| dot(row, row) as f32));

    let (x, y) = (device.upload(&queries, (m, k))?, device.upload(&points, (n, k))?);
    let row_norms = device.upload(&norms(&queries), (m, 1))?;
    let column_norms = device.upload(&norms(&points), (1, n))?;
    let mut d = device.zeros::<f32>((m, n))?;
    Gemm::new(&x, y.t())
        .epilogue(&DISTANCE, SquaredDistance, (&row_norms, &column_norms))
        .op_class(op_class)
        .run(&mut d)?;

    compare(&d.download()?, 1e-5, |index| {
        let pairs = queries[index / n * k..][..k].iter().zip(&points[index % n * k..]);
        pairs.map(|(x, y)| (x.as_f64() - y.as_f64()).powi(2)).sum()
    })
}
