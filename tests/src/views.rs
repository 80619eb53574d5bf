//! Views that are split, views whose type is a run-time value, and GEMMs of either kind.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::epilogues::{CAUSAL, Causal},
    subject::assert_all,
};
use falchion::{Device, ElementType, EpilogueArguments, Error, Gemm, Matrix, SparseMatrix, bf16};
use std::thread;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        parts_of_a_matrix_are_written_separately,
        one_part_is_read_while_the_other_is_written,
        a_type_may_be_a_run_time_value,
        a_wrong_run_time_type_is_refused,
        one_function_takes_either_kind_of_gemm,
        a_kept_plan_serves_only_its_own_kind,
    );
}

fn parts_of_a_matrix_are_written_separately(device: &Device) -> Outcome {
    let (ones, mut d) = (device.upload(&[bf16::ONE; 3 * 8], (3, 8))?, device.zeros::<f32>((3, 3))?);
    let (top, bottom) = d.view_mut().split_at_row(1)?;
    let (left, right) = bottom.split_at_column(2)?;
    thread::scope(|scope| {
        for (alpha, part) in [(1, top), (2, left), (3, right)] {
            let rows = |count| ones.view().slice(..count, ..).unwrap();
            let gemm = Gemm::new(rows(part.shape().rows), rows(part.shape().columns).t());
            scope.spawn(move || gemm.alpha(alpha).launch(part, &device.stream().unwrap()).unwrap());
        }
    });
    assert_eq!(d.download()?, [8.0, 8.0, 8.0, 16.0, 16.0, 24.0, 16.0, 16.0, 24.0]);
    assert_refused(d.view_mut().split_at_row(4), "rows 0..4 are not among the 3 that the view has");
    Ok(())
}

fn one_part_is_read_while_the_other_is_written(device: &Device) -> Outcome {
    let mut both = device.upload(&[1f32, 2.0, 0.0, 0.0, 3.0, 4.0, 0.0, 0.0], (2, 4))?;
    let (x, square) = both.view_mut().split_at_column(2)?;
    Gemm::new(&x, &x).run(square)?;
    assert_eq!(both.download()?, [1.0, 2.0, 7.0, 10.0, 3.0, 4.0, 15.0, 22.0]);
    Ok(())
}

fn a_type_may_be_a_run_time_value(device: &Device) -> Outcome {
    let a = device.upload_bytes(&[200, 0, 0, 100], ElementType::U8, (1, 4))?;
    let (b, bias) = (device.upload(&[-1i8; 4], (4, 1))?, device.upload(&[7i32], (1, 1))?.erase());
    let mut d = device.zeros_of(ElementType::S32, (1, 1))?;
    Gemm::new(&a, &b).bias(&bias).run(&mut d)?;
    Gemm::new(&SparseMatrix::compress_any(a.view())?, b.view().erase()).accumulate().run(&mut d)?;
    // The nibbles of 200 are 8 and 12.
    let nibbles = a.view().packed_as(ElementType::U4, 2)?;
    Gemm::new(nibbles, nibbles.t()).accumulate().run(d.view_mut())?;
    assert_eq!(d.downcast::<i32>()?.download()?, [7 - 2 * 300 + 8 * 8 + 12 * 12]);
    Ok(())
}

fn a_wrong_run_time_type_is_refused(device: &Device) -> Outcome {
    let mut singles = device.zeros_of(ElementType::F32, (1, 4))?;
    assert_refused(singles.view().downcast::<i32>(), "the matrix holds f32, and was taken for s32");
    assert_refused(singles.write_bytes_at(0, &[0; 6]), "6 bytes are not a whole number of f32");
    assert_refused(
        device.upload_bytes(&[0; 5], ElementType::F32, (1, 1)),
        "5 bytes are not a whole number of f32",
    );
    assert_refused(
        device.zeros_of(ElementType::S4, (1, 8)),
        "a matrix holds whole bytes, so s4 has to be packed into u8 or u32",
    );
    assert_refused(
        singles.view().packed_as(ElementType::S4, 8),
        "only types below 8 bits are packed, and into u8 or u32: this is s4 in f32",
    );
    assert_refused(
        SparseMatrix::prune_any(singles.view()),
        "the matrix is f32, and a sparse one needs to be f16 or bf16 or s8 or u8 or e4m3 or e5m2",
    );
    Ok(())
}

fn one_function_takes_either_kind_of_gemm(device: &Device) -> Outcome {
    fn by_every_verb<F>(gemm: &Gemm<F>, d: &mut Matrix<f32>) -> Result<Vec<Vec<f32>>, Error>
    where
        F: EpilogueArguments<Outputs = [(); 1]>,
    {
        let stream = d.view().device().stream()?;
        let (plan, tuned) = (gemm.plan(&*d)?, gemm.tune(&*d)?);
        assert_eq!(gemm.choices(&*d)?[0].to_string(), plan.choice().unwrap().to_string());
        let mut results = Vec::new();
        for verb in 0..4 {
            d.write(&[0.0; 4])?;
            match verb {
                0 => gemm.run(&mut *d),
                1 => gemm.launch(&mut *d, &stream),
                2 => plan.launch(gemm, &mut *d, &mut plan.workspace(&stream)?),
                _ => tuned.launch(gemm, &mut *d, &mut tuned.workspace(&stream)?),
            }?;
            results.push(d.download()?);
        }
        Ok(results)
    }
    let (x, mut d) = (device.upload(&[bf16::ONE; 2 * 8], (2, 8))?, device.zeros((2, 2))?);
    let stock = Gemm::new(&x, x.t());
    assert_eq!(by_every_verb(&stock, &mut d)?, [[8.0; 4]; 4]);
    let custom = stock.epilogue(&CAUSAL, Causal { masked: -1.0 }, ());
    assert_eq!(by_every_verb(&custom, &mut d)?, [[8.0, -1.0, 8.0, 8.0]; 4]);
    Ok(())
}

/// Each of these has the extents of the one before, and needs another plan or other parameters.
fn a_kept_plan_serves_only_its_own_kind(device: &Device) -> Outcome {
    let counting = Vec::from_iter((0..=64u8).map(|it| bf16::from(it / 64 + 1)));
    let (memory, mut d) = (device.upload(&counting, (1, 65))?, device.zeros::<f32>((1, 1))?);
    let [aligned, shifted] =
        [0, 1].map(|first| memory.view().slice(.., first..first + 64).unwrap());
    let gemm = Gemm::new(aligned, aligned.t());
    let two = memory.view().slice(.., 64..)?;
    for (gemm, expected) in [
        (gemm.alpha(0), 0.0),
        (gemm, 64.0),
        (gemm.alpha(2), 128.0),
        (Gemm::new(shifted, aligned.t()), 65.0),
        (gemm.bias(two), 66.0),
        (gemm.row_scales(two), 128.0),
    ] {
        gemm.run(&mut d)?;
        assert_all(&d.download()?, expected);
    }
    assert!(matches!(gemm.kernel("nonesuch").run(&mut d), Err(Error::UnknownKernel { .. })));
    Ok(())
}
