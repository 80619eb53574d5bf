//! Parts from another crate fit every skeleton.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::parts::{SIDE, STAIRS},
};
use falchion::{Device, Gemm, bf16};
use falchion_epilogue::LinearCombination;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: each_tile_sums_its_own_steps);
}

/// Each block meets tiles of three steps, two, one and none.
fn each_tile_sums_its_own_steps(device: &Device) -> Outcome {
    let tiles_down = device.info().multiprocessors as usize;
    let (m, n, k) = (tiles_down * SIDE - 8, 13 * SIDE - 8, 3 * SIDE);
    let weight = |step: usize| (1 << step) as f32;
    let a = Vec::from_iter((0..m * k).map(|it| bf16::from_f32(weight(it % k / SIDE))));
    let (a, w) = (device.upload(&a, (m, k))?, device.upload(&vec![bf16::ONE; n * k], (n, k))?);
    let expected = |column: usize| SIDE as f32 * (column / SIDE % 4..3).map(weight).sum::<f32>();
    for name in ["stairs_backwards", "stairs_in_turns", "stairs_mma"] {
        let mut d = device.upload(&vec![f32::NAN; m * n], (m, n))?;
        let (epilogue, one) = (LinearCombination::new(1.0, 0.0), device.zeros::<f32>((1, 1))?);
        let gemm = Gemm::new(&a, w.t()).epilogue(&STAIRS, epilogue, (&one, &one, &one));
        gemm.kernel(name).run(&mut d)?;
        let wrong = d.download()?.into_iter().enumerate().find(|&(at, it)| it != expected(at % n));
        assert_eq!(wrong, None, "{name}");
    }
    Ok(())
}
