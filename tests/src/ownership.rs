//! What safe code may do to a launch's matrices, plans and streams while it is queued.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::assert_all,
};
use falchion::{
    Backend, Device, Error, Gemm, Graph, Matrix, MatrixMut, MatrixRef, Plan, SparseMatrix, Stream,
    Workspace, bf16,
};
use std::thread;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        all_that_a_launch_uses_may_be_dropped_at_once,
        an_operand_may_be_overwritten_at_once,
        nothing_from_another_device_is_taken,
        a_workspace_is_asked_for_only_if_it_is_needed,
    );
}

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Device, Stream, Workspace, Plan, Gemm, Graph)>();
    crosses_threads::<(Matrix<f32>, MatrixRef<f32>, MatrixMut<f32>, SparseMatrix<bf16>)>();
};

/// A row of ones, whose product with itself is still running on a GPU long after it is launched.
pub(crate) fn long_row(device: &Device) -> Outcome<(Matrix<i8>, usize)> {
    let k = if device.info().backend == Backend::Cuda { 1 << 22 } else { 256 };
    Ok((device.upload(&vec![1; k], (1, k))?, k))
}

fn all_that_a_launch_uses_may_be_dropped_at_once(device: &Device) -> Outcome {
    let ((a, k), mut d) = (long_row(device)?, device.zeros::<i32>((1, 1))?);
    let (stream, gemm) = (device.stream()?, Gemm::new(&a, a.t()).split_k(2));
    let plan = gemm.plan(&d)?;
    plan.launch(&gemm, &mut d, &mut plan.workspace(&stream)?)?;
    let plan = gemm.split_k(1).plan(&d)?;
    plan.launch(&gemm.accumulate(), &mut d, &mut plan.workspace(&stream)?)?;
    thread::spawn(|| drop((a, plan, stream))).join().map_err(|_| "the thread panicked")?;
    // It is likely to get the memory that A had.
    let _next = device.zeros::<i8>((1, k))?;
    assert_all(&d.download()?, 2.0 * k as f64);
    Ok(())
}

fn a_workspace_is_asked_for_only_if_it_is_needed(device: &Device) -> Outcome {
    let ((a, k), mut d) = (long_row(device)?, device.zeros::<i32>((1, 1))?);
    let (stream, gemm) = (device.stream()?, Gemm::new(&a, a.t()).split_k(2).accumulate());
    let room = |bytes| Workspace::new(&stream, bytes).map_err(Error::from);
    (0..3).try_for_each(|_| gemm.launch_with(&mut d, &stream, room))?;
    let too_small = gemm.launch_with(&mut d, &stream, |bytes| room(bytes - 1));
    assert!(matches!(too_small, Err(Error::WorkspaceTooSmall { .. })));
    let refuse = |_| Outcome::<Workspace>::Err("no room".into());
    assert_eq!(
        gemm.launch_with(&mut d, &stream, refuse).map_err(|it| it.to_string()),
        Err("no room".into())
    );
    let short = a.view().slice(.., ..16)?;
    Gemm::new(short, short.t()).accumulate().launch_with(&mut d, &stream, refuse)?;
    assert_all(&d.download()?, 3.0 * k as f64 + 16.0);
    Ok(())
}

fn an_operand_may_be_overwritten_at_once(device: &Device) -> Outcome {
    let ((mut a, k), mut d) = (long_row(device)?, device.zeros::<i32>((1, 1))?);
    let (stream, gemm) = (device.stream()?, Gemm::new(&a, a.t()).split_k(1));
    let plan = gemm.plan(&d)?;
    plan.launch(&gemm, &mut d, &mut plan.workspace(&stream)?)?;
    a.write(&vec![0; k])?;
    assert_all(&d.download()?, k as f64);
    Ok(())
}

fn nothing_from_another_device_is_taken(device: &Device) -> Outcome {
    let other = Device::emulator();
    let [own, foreign] = [device, &other].map(|it| it.zeros::<bf16>((8, 8)));
    let (own, foreign, mut d) = (own?, foreign?, device.zeros::<bf16>((8, 8))?);
    let (sparse, gemm) = (SparseMatrix::compress(&foreign)?, Gemm::new(&own, &own));
    let (row, column) = (foreign.view().slice(..1, ..)?, foreign.view().slice(.., ..1)?);
    for gemm in [
        Gemm::new(&foreign, &own),
        Gemm::new(&sparse, &own),
        gemm.c(&foreign),
        gemm.bias(row),
        gemm.row_scales(column),
        gemm.column_scales(row),
        gemm.alpha_from(row),
    ] {
        let refusal = gemm.run(&mut d).expect_err("it has a foreign matrix").to_string();
        assert!(refusal.ends_with("is on another device than D"), "{refusal}");
    }

    let (stream, foreign_stream) = (device.stream()?, other.stream()?);
    let (plan, foreign_plan) = (gemm.plan(&d)?, Gemm::new(&foreign, &foreign).plan(&foreign)?);
    assert_refused(
        foreign_plan.launch(&gemm, &mut d, &mut plan.workspace(&stream)?),
        "the plan belongs to another device or context",
    );
    assert_refused(
        plan.launch(&gemm, &mut d, &mut plan.workspace(&foreign_stream)?),
        "the workspace belongs to another device or context",
    );
    Ok(())
}
