//! Parts from another crate fit every skeleton.

use crate::{
    harness::{Outcome, Suite, add_tests},
    kernels::parts::{SIDE, STAIRS},
};
use falchion::{Device, Gemm, Matrix, Schedule, Tiling, bf16};
use falchion_epilogue::LinearCombination;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: each_tile_sums_its_own_steps, each_piece_loads_its_own_steps);
}

fn weight(step: usize) -> f32 {
    (1 << step) as f32
}

/// Each term of a step is its [`weight`], so a sum shows which steps it has.
fn operands(device: &Device, [m, n, k]: [usize; 3]) -> Outcome<[Matrix<bf16>; 2]> {
    let a = Vec::from_iter((0..m * k).map(|it| bf16::from_f32(weight(it % k / SIDE))));
    Ok([device.upload(&a, (m, k))?, device.upload(&vec![bf16::ONE; n * k], (n, k))?])
}

/// Each block meets tiles of three steps, two, one and none.
fn each_tile_sums_its_own_steps(device: &Device) -> Outcome {
    let tiles_down = device.info().multiprocessors as usize;
    let (m, n, k) = (tiles_down * SIDE - 8, 13 * SIDE - 8, 3 * SIDE);
    let [a, w] = operands(device, [m, n, k])?;
    let expected = |column: usize| SIDE as f32 * (column / SIDE % 4..3).map(weight).sum::<f32>();
    for name in
        ["stairs_backwards", "stairs_dynamic", "stairs_in_turns", "stairs_staggered", "stairs_mma"]
    {
        let mut d = device.upload(&vec![f32::NAN; m * n], (m, n))?;
        let (epilogue, one) = (LinearCombination::new(1.0, 0.0), device.zeros::<f32>((1, 1))?);
        let gemm = Gemm::new(&a, w.t()).epilogue(&STAIRS, epilogue, (&one, &one, &one));
        let choices = gemm.kernel(name).tiling(Tiling::new(SIDE as u32, [1, 1])).choices(&d)?;
        gemm.choice(choices.iter().find(|it| !it.is_transposed()).ok_or("no choice")?)
            .run(&mut d)?;
        let wrong = d.download()?.into_iter().enumerate().find(|&(at, it)| it != expected(at % n));
        assert_eq!(wrong, None, "{name}");
    }
    Ok(())
}

/// A has fewer rows than a share, which the load does not trim.
fn each_piece_loads_its_own_steps(device: &Device) -> Outcome {
    let (m, n, steps) = (24, 48, 7);
    let ([a, w], mut d) = (operands(device, [m, n, steps * SIDE])?, device.zeros::<f32>((m, n))?);
    let (epilogue, one) = (LinearCombination::new(1.0, 0.0), device.zeros::<f32>((1, 1))?);
    let gemm = Gemm::new(&a, w.t()).epilogue(&STAIRS, epilogue, (&one, &one, &one));
    let schedule = Schedule::ClusterSplitK(3.try_into()?);
    let gemm = gemm.kernel("backwards_in_pieces").schedule(schedule);
    assert_eq!(gemm.choices(&d)?[0].schedule(), schedule);
    gemm.run(&mut d)?;
    assert_eq!(d.download()?, vec![SIDE as f32 * (0..steps).map(weight).sum::<f32>(); m * n]);
    Ok(())
}
