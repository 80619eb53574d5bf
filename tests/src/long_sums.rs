//! Integer sums past 32 bits, as a user asks for them. `cases` has them for each kernel, on a GPU.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::epilogues::{OFFSET, Offset},
};
use falchion::{Device, Element, Gemm, SparseMatrix};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        each_output_type_gets_the_true_sum,
        a_sparse_sum_is_true,
        a_custom_epilogue_gets_the_nearest_i32,
        parts_that_cancel_leave_no_trace,
    );
    add_tests!(suite.on_emulator:
        only_a_long_k_is_cut,
        an_input_is_wide_only_if_d_is,
        a_kernel_that_cuts_no_tile_is_refused,
    );
}

fn only<D: Element>(device: &Device, gemm: Gemm) -> Outcome<D> {
    let mut d = device.zeros::<D>((1, 1))?;
    gemm.run(&mut d)?;
    Ok(d.download()?[0])
}

fn each_output_type_gets_the_true_sum(device: &Device) -> Outcome {
    let x = device.upload(&[200u8; 60_000], (1, 60_000))?;
    assert_eq!(only::<i64>(device, Gemm::new(&x, x.t()))?, 2_400_000_000);
    assert_eq!(only::<i32>(device, Gemm::new(&x, x.t()).split_k(1))?, i32::MAX);
    let y = device.upload(&[255u8; 40_000], (1, 40_000))?;
    assert_eq!(only::<f32>(device, Gemm::new(&y, y.t()))?, 2_601_000_000.0);
    // No float holds this result.
    let c = device.upload(&[i64::MAX - 2_601_000_001], (1, 1))?;
    assert_eq!(only::<i64>(device, Gemm::new(&y, y.t()).c(&c))?, i64::MAX - 1);
    assert_refused(
        only::<i64>(device, Gemm::new(&y, y.t()).alpha(3e9)),
        "alpha is 3000000000, which does not fit i32: give it as an i64, by `alpha_from`",
    );
    Ok(())
}

fn a_sparse_sum_is_true(device: &Device) -> Outcome {
    let x = device.upload(&vec![255u8; 70_000], (1, 70_000))?;
    let sparse = SparseMatrix::prune(&x)?;
    assert_eq!(only::<i64>(device, Gemm::new(&sparse, x.t()))?, 255 * 255 * 35_000);
    Ok(())
}

fn a_custom_epilogue_gets_the_nearest_i32(device: &Device) -> Outcome {
    let x = device.upload(&[255u8; 34_000], (1, 34_000))?;
    let (offset, mut d) = (device.upload(&[-7], (1, 1))?, device.zeros::<i32>((1, 1))?);
    Gemm::new(&x, x.t()).epilogue(&OFFSET, Offset, &offset).run(&mut d)?;
    assert_eq!(d.download()?, [i32::MAX - 7]);
    Ok(())
}

/// The total passes 2³¹ on its way, so saturating each addition would not do.
fn parts_that_cancel_leave_no_trace(device: &Device) -> Outcome {
    let signs = [vec![127i8; 70_000], vec![-127; 69_999]].concat();
    let a = device.upload(&signs, (1, signs.len()))?;
    let b = device.upload(&vec![255u8; signs.len()], (signs.len(), 1))?;
    assert_eq!(only::<i32>(device, Gemm::new(&a, &b))?, 127 * 255);
    Ok(())
}

fn only_a_long_k_is_cut(device: &Device) -> Outcome {
    let (x, d) = (device.zeros::<u8>((1, 33_040))?, device.zeros::<i32>((1, 1))?);
    for (k, schedule) in [(33_025, "whole tiles"), (33_026, "split-K in 2")] {
        let x = x.view().slice(.., ..k)?;
        let plan = Gemm::new(x, x.t()).split_k(1).plan(&d)?;
        assert_eq!(plan.choice().ok_or("no choice")?.schedule().to_string(), schedule);
    }
    Ok(())
}

fn an_input_is_wide_only_if_d_is(device: &Device) -> Outcome {
    let (x, c) = (device.zeros::<i8>((1, 16))?, device.zeros::<i64>((1, 1))?);
    assert_refused(
        only::<i32>(device, Gemm::new(&x, x.t()).c(&c)),
        "C is s64, and with these operands it needs to be s32 or s8 or u8 or f16 or bf16 or f32",
    );
    Ok(())
}

fn a_kernel_that_cuts_no_tile_is_refused(device: &Device) -> Outcome {
    let x = device.zeros::<i8>((1, 16))?;
    assert_refused(
        only::<i64>(device, Gemm::new(&x, x.t()).kernel("wgmma_int8_64xn")),
        "sums for a D of s64, or over so long a k, are added up from pieces, and kernel `wgmma_int8_64xn` cuts no tile: name another, or none",
    );
    Ok(())
}
