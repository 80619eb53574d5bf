//! What the host API accepts, and what it says when it does not.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::assert_all,
};
use falchion::{
    Device, DeviceError, Error, Gemm, Layout, Matrix, MatrixRef, OpClass, Operand, Shape, Strides,
    bf16, half_t,
};
use falchion_reference::Case;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both:
        wrong_arguments_are_named,
        the_checks_do_not_overflow,
        lines_of_four_gibibytes_can_be_planned,
        slices_are_checked_and_move_no_data,
        a_plan_serves_other_matrices_of_its_kind,
        running_out_of_memory_is_survivable,
        c_may_have_a_type_of_its_own,
    );
}

fn ones(device: &Device, shape: impl Into<Shape>) -> Outcome<Matrix<bf16>> {
    let shape = shape.into();
    Ok(device.upload(&vec![bf16::ONE; shape.elements().ok_or("too large")?], shape)?)
}

fn wrong_arguments_are_named(device: &Device) -> Outcome {
    let (a, b, mut d) = (ones(device, (2, 3))?, ones(device, (3, 4))?, ones(device, (2, 4))?);
    let (three, elsewhere) = (ones(device, (3, 2, 3))?, ones(&Device::emulator(), (3, 4))?);
    let (halves, singles) = (device.zeros::<half_t>((3, 4))?, device.zeros::<f32>((4, 4))?);
    let (like_d, doubles) = (ones(device, (2, 4))?, device.zeros::<f64>((2, 4))?);
    let gemm = Gemm::new(&a, &b);
    let refusals = [
        (Gemm::new(&a, &a), "A is 2x3 and B is 2x3: A needs as many columns as B has rows"),
        (Gemm::new(b.t(), &b), "D is 2x4, and the result is 4x4"),
        (gemm.c(&b), "C is 3x4, and the result is 2x4"),
        (Gemm::new(&three, &b), "A is a batch of 3, and D of 1: it needs as many, or just one"),
        (Gemm::new(&a, &elsewhere), "B is on another device than D"),
        (gemm.beta(2), "beta is given, and there is no C for it to scale"),
        (
            gemm.c(&like_d).accumulate(),
            "C is given, and D is to be accumulated into: only one of them can be added",
        ),
        (gemm.alpha_from(&b), "alpha is 3x4, and the result is 2x4"),
        (gemm.c(&doubles), "C is f64, and with these operands it needs to be f16 or bf16 or f32"),
        (
            Gemm::new(&a, &halves),
            "A is bf16 and B is f16: they need the same type, or to be both integers or both \
             8-bit floats",
        ),
        (
            gemm.tf32(),
            "A and B are bf16: to multiply as tf32 they need to be f32, with `Gemm::tf32` set",
        ),
        (gemm.op_class(OpClass::Wmma), "no wmma kernel multiplies bf16; use wgmma or mma or simt"),
        (gemm.split_k(0), "k is to be split into 0 parts: give at least 1, which leaves it whole"),
        (gemm.alpha(1e60), "alpha is 1e60, which is outside the range of f32"),
        (gemm.accumulate().beta(1e-60), "beta is 1e-60, which is outside the range of f32"),
    ];
    for (gemm, message) in refusals {
        assert_refused(gemm.run(&mut d), message);
    }
    let (bytes, empty) = (device.zeros::<i8>((2, 2))?, device.zeros::<bf16>((0, 4))?);
    let words = device.zeros::<i32>((2, 2))?;
    let unsupported = Gemm::new(&words, &words).run(&mut device.zeros::<i32>((2, 2))?);
    assert!(matches!(unsupported, Err(Error::UnsupportedType { .. })), "{unsupported:?}");
    let unused_alpha = Gemm::new(empty.t().slice(..2, ..)?, &empty).alpha_from(&bytes).run(&mut d);
    assert_refused(unused_alpha, "alpha is 2x2, and the result is 2x4");
    assert_refused(
        Gemm::new(doubles.view().slice(.., ..2)?, &doubles).run(&mut d),
        "D is bf16, and with these operands it needs to be f64",
    );
    let unknown = gemm.kernel("nonesuch").run(&mut d);
    assert!(
        matches!(&unknown, Err(Error::UnknownKernel { available, .. }) if !available.is_empty())
    );
    assert_refused(
        device.upload(&[0f32; 5], singles.shape()),
        "5 elements cannot fill a 4x4 matrix",
    );
    assert_all(&d.download()?, 1.0);
    Ok(())
}

fn the_checks_do_not_overflow(device: &Device) -> Outcome {
    let (empty, small) = (device.zeros::<bf16>((0, 0))?, ones(device, (4, 4))?);
    let strided = |shape: (usize, usize), row, column| {
        Layout::strided(shape, Strides { batch: 0, row, column })
    };
    let outside =
        |view: Result<MatrixRef<bf16>, _>| matches!(view, Err(DeviceError::ViewOutOfBounds { .. }));
    assert!(outside(small.view_as(0, strided((2, 2), usize::MAX, 1))));
    assert!(outside(small.view_as(0, strided((3, 1), 1 << 63, 1))));
    assert!(outside(small.view_as(usize::MAX, Layout::row_major((1, 1)))));
    assert!(outside(empty.view_as(0, Layout::row_major((65536, 65536)))));
    // SAFETY: it is refused, and so never used.
    assert!(outside(unsafe {
        MatrixRef::from_raw_parts(device, 256, strided((2, 1), 1 << 63, 1))
    }));
    assert!(matches!(device.zeros::<f32>((1 << 31, 1 << 31)), Err(DeviceError::TooLarge { .. })));

    // A stride of zero describes a huge operand in a small buffer.
    let mut d = device.zeros::<f32>((1, 1))?;
    let long = small.view_as(0, strided((1, 1 << 40), 0, 0))?;
    let refusal = Gemm::new(long, long.t()).run(&mut d);
    assert!(matches!(refusal, Err(Error::ExtentTooLarge { operand: Operand::A, .. })));
    let (mut d, wide) =
        (device.zeros::<f32>((64, 64))?, small.view_as(0, strided((64, 1 << 30), 0, 0))?);
    let refusal = Gemm::new(wide, wide.t()).run(&mut d);
    assert!(matches!(refusal, Err(Error::TooLargeToCopy { operand: Operand::A, .. })));
    Ok(())
}

/// The kernels that copy with their own threads cannot step so far, in place or in a copy.
fn lines_of_four_gibibytes_can_be_planned(device: &Device) -> Outcome {
    let (one, d) = (device.zeros::<f32>((1, 1))?, device.zeros::<f32>((2, 2))?);
    let a =
        one.view_as(0, Layout::strided((2, 1 << 30), Strides { batch: 0, row: 0, column: 0 }))?;
    // Each copy has lines of 2 elements, padded to 16 bytes.
    let gemm = Gemm::new(a, a.t()).split_k(1).kernel("simt_f32_128x128");
    assert_eq!(gemm.plan(&d)?.workspace_size(), 2 * (16 << 30));
    Ok(())
}

fn slices_are_checked_and_move_no_data(device: &Device) -> Outcome {
    let counting: Vec<_> = (0..24u8).map(bf16::from).collect();
    let (a, b) = (device.upload(&counting, (2, 3, 4))?, ones(device, (2, 1))?);
    let mut d = device.zeros::<f32>((3, 2))?;
    let part = a.view().slice_batch(1..)?.slice(1.., 1..=2)?;
    Gemm::new(part, &b).run(d.view_mut().slice(1.., 1..)?)?;
    assert_eq!(d.download()?, [0.0, 0.0, 0.0, 17.0 + 18.0, 0.0, 21.0 + 22.0]);
    assert_refused(a.view().slice(2..4, ..), "rows 2..4 are not among the 3 that the view has");
    Ok(())
}

fn a_plan_serves_other_matrices_of_its_kind(device: &Device) -> Outcome {
    let (a, b, mut d) =
        (ones(device, (8, 16))?, ones(device, (16, 8))?, device.zeros::<f32>((8, 8))?);
    let plan = Gemm::new(&a, &b).alpha(0).plan(&d)?;
    assert_eq!(plan.workspace_size(), 0);
    let stream = device.stream()?;
    let mut workspace = plan.workspace(&stream)?;
    let (other, c) = (ones(device, (1, 200))?, ones(device, (8, 8))?);
    let at = |offset| other.view_as(offset, a.view().layout());
    plan.launch(&Gemm::new(at(8)?, &b).alpha(2).c(&c), &mut d, &mut workspace)?;
    assert_all(&d.download()?, 33.0);

    let taller = ones(device, (16, 16))?;
    plan.launch(&Gemm::new(taller.view().slice(8.., ..)?, &b), &mut d, &mut workspace)?;
    assert_all(&d.download()?, 16.0);

    let halves = device.zeros::<half_t>((8, 16))?;
    let refusals = [
        (Gemm::new(at(1)?, &b), "A is off a multiple of 16 bytes, and was planned as on one"),
        (
            Gemm::new(&a, a.t()),
            "B is 16x8 with strides (1, 16), and was planned as 16x8 with strides (8, 1)",
        ),
        (Gemm::new(&halves, &b), "A is f16, and was planned as bf16"),
    ];
    for (gemm, message) in refusals {
        assert_refused(
            plan.launch(&gemm, &mut d, &mut workspace),
            &format!("{message}: make a new plan"),
        );
    }
    Ok(())
}

fn running_out_of_memory_is_survivable(device: &Device) -> Outcome {
    assert_refused(
        device.zeros::<f32>((1 << 20, 1 << 20)),
        "there is no room for 4398046511104 more bytes",
    );
    Case::new(8, 8, 8).run::<bf16, f32>(device)?;
    Ok(())
}

fn c_may_have_a_type_of_its_own(device: &Device) -> Outcome {
    let (a, mut d) = (ones(device, (8, 8))?, device.zeros::<half_t>((8, 8))?);
    Gemm::new(&a, &a).c(&device.upload(&[0.25f32; 64], (8, 8))?).run(&mut d)?;
    assert_all(&d.download()?, 8.25);
    Ok(())
}
