//! Loading and launching a kernel that is all one's own.

use crate::kernels::softmax::{MOST_COLUMNS, Rows, softmax};
use crate::{Outcome, compare};
use falchion::Device;
use falchion_arch::GlobalPtr;
use falchion_reference::normal;

pub(crate) fn run(device: &Device) -> Outcome {
    let (rows, columns) = (5, MOST_COLUMNS as usize - 7);
    // Their exponentials overflow unless the largest is taken off first.
    let scores = Vec::from_iter(normal::<f32>(rows * columns, 1).iter().map(|it| 100.0 + 3.0 * it));
    let mut matrix = device.upload(&scores, (rows, columns))?;

    let params =
        Rows { first: GlobalPtr::new(matrix.view_mut().address()), columns: columns as u32 };
    // SAFETY: the matrix is dense and narrow enough, has a row for each block, and outlives the work.
    unsafe {
        device.load(&softmax)?.launch(&device.default_stream(), [rows as u32, 1, 1], &params)
    }?;

    compare(&matrix.download()?, 1e-6, |index| {
        let row = &scores[index / columns * columns..][..columns];
        f64::from(scores[index]).exp() / row.iter().map(|&it| f64::from(it).exp()).sum::<f64>()
    })
}
