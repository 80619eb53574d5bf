//! A Gram matrix by a scheduler of our own, on wgmma where there is that, and on `mma.sync`.

use crate::kernels::triangle::TRIANGLE;
use crate::{Outcome, compare, dot};
use falchion::{Device, Gemm, OpClass, bf16};
use falchion_epilogue::LinearCombination;
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    let (n, k) = (264, 40);
    let points = normal::<bf16>(n * k, 1);
    let (x, unread) = (device.upload(&points, (n, k))?, device.zeros::<f32>((1, 1))?);
    let epilogue = LinearCombination::new(1.0, 0.0);
    let gram = Gemm::new(&x, x.t()).epilogue(&TRIANGLE, epilogue, (&unread, &unread, &unread));
    for gram in [gram, gram.op_class(OpClass::Mma)] {
        let mut d = device.zeros::<f32>((n, n))?;
        gram.run(&mut d)?;
        compare(&d.download()?, 1e-4, |index| match (index / n, index % n) {
            (row, column) if column / 128 > row / 128 => 0.0,
            (row, column) => dot(&points[row * k..][..k], &points[column * k..]),
        })?;
    }
    Ok(())
}
