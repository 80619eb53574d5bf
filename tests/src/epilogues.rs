//! Custom epilogues: all that the trait allows, in either layout of the output, and what is refused.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::epilogues::{
        CAUSAL, Causal, GATED, Gated, OFFSET, Offset, PAIRED, Paired, RESIDUAL, Residual,
    },
    mirrored::{BATCH, M, Mirrored, Operands, SPLITS},
    subject::{assert_all, crossed},
};
use falchion::{
    Activation, Device, Element, Error, Float, Gemm, Layout, OpClass, SparseMatrix, bf16, half_t,
};
use falchion_epilogue::Epilogue;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper:
        several_sums_inputs_and_outputs,
        positions_are_the_callers,
        pairs_of_sums_meet_their_vectors,
        pairs_of_sums_take_a_sparse_b,
        long_arithmetic_agrees_with_the_host,
        integers_can_stay_exact,
    );
    add_tests!(suite.on_emulator: each_argument_is_checked, a_plan_holds_each_output_to_its_layout);
    for &(name, run) in falchion_examples::OWN_KERNELS {
        suite.on_both(&format!("examples::{name}"), run);
    }
    for &(name, run) in falchion_examples::INTEROP {
        suite.on_gpu(&format!("examples::{name}"), run);
    }
}

fn several_sums_inputs_and_outputs(device: &Device) -> Outcome {
    let layouts = [Layout::row_major((BATCH, M, 108)), Layout::column_major((BATCH, M, 104))];
    let kernels = crossed([OpClass::Wgmma, OpClass::Mma], SPLITS);
    for ((op_class, parts), layout) in crossed(kernels, layouts) {
        let (columns, epilogue) = (layout.shape().columns, Gated { scale: 0.5 });
        let operands = Operands::new(device, 2 * columns)?;
        let bias = Mirrored::<f32>::new(device, Layout::row_major((1, columns)), 3)?;
        let c = Mirrored::<bf16>::new(device, layout, 4)?;
        let mut first = Mirrored::<f32>::new(device, layout, 5)?;
        let mut second = Mirrored::<bf16>::new(device, Layout::row_major(layout.shape()), 6)?;
        let gemm = operands.gemm()?.epilogue(&GATED, epilogue, (bias.view()?, c.view()?));
        gemm.op_class(op_class).split_k(parts).run((first.view_mut()?, second.view_mut()?))?;
        let expected = |at| epilogue.apply(operands.sums(at), [bias.get(at), c.get(at)], at);
        first.check(|at| expected(at)[0])?;
        second.check(|at| expected(at)[1])?;
    }
    Ok(())
}

fn positions_are_the_callers(device: &Device) -> Outcome {
    let shapes = [(BATCH, M, 136), (BATCH, M, 131)].into_iter();
    let layouts = shapes.flat_map(|shape| [Layout::row_major(shape), Layout::column_major(shape)]);
    for (layout, parts) in crossed(layouts, SPLITS) {
        let (operands, epilogue) =
            (Operands::new(device, layout.shape().columns)?, Causal { masked: -0.5 });
        let mut d = Mirrored::<bf16>::new(device, layout, 3)?;
        operands.gemm()?.split_k(parts).epilogue(&CAUSAL, epilogue, ()).run(d.view_mut()?)?;
        d.check(|at| epilogue.apply(operands.sums::<1>(at)[0], [], at))?;
    }
    Ok(())
}

fn pairs_of_sums_meet_their_vectors(device: &Device) -> Outcome {
    const N: usize = 168;
    fn check<D: Float + Element>(device: &Device, layout: Layout, is_sparse: bool) -> Outcome {
        let mut operands = Operands::new(device, 2 * N)?;
        let sparse = SparseMatrix::prune(operands.0.view()?)?;
        if is_sparse {
            operands.0.0 = sparse.expand()?.download()?;
        }
        let gemm = if is_sparse {
            Gemm::new(&sparse, operands.1.view()?).split_k(1)
        } else {
            operands.gemm()?
        };
        let scale = Mirrored::<half_t>::new(device, Layout::row_major((M, 1)), 3)?;
        let bias = Mirrored::<f32>::new(device, Layout::row_major((BATCH, 1, N)), 4)?;
        let mut d = Mirrored::<D>::new(device, layout, 5)?;
        gemm.epilogue(&PAIRED, Paired, (scale.view()?, bias.view()?)).run(d.view_mut()?)?;
        d.check(|at| Paired.apply(operands.sums(at), [scale.get(at), bias.get(at)], at))
    }
    let layouts = [Layout::row_major((BATCH, M, N)), Layout::column_major((BATCH, M, N))];
    for (layout, is_sparse) in crossed(layouts, [false, true]) {
        check::<bf16>(device, layout, is_sparse)?;
        check::<f32>(device, layout, is_sparse)?;
    }
    Ok(())
}

fn pairs_of_sums_take_a_sparse_b(device: &Device) -> Outcome {
    let (m, n, k) = (21, 75, 192);
    let x = Mirrored::<bf16>::new(device, Layout::row_major((m, k)), 1)?;
    let dense = Mirrored::<bf16>::new(device, Layout::row_major((2 * n, k)), 2)?;
    let sparse = SparseMatrix::prune(dense.view()?)?;
    let (pruned, bias) =
        (sparse.expand()?, Mirrored::<f32>::new(device, Layout::row_major((1, n)), 3)?);
    let run = |gemm: Gemm, layout| -> Outcome<_> {
        let mut d = Mirrored::<f32>::new(device, layout, 4)?;
        gemm.epilogue(&PAIRED, Paired, (bias.view()?, bias.view()?)).run(d.view_mut()?)?;
        Ok(d.1.download()?)
    };
    for (layout, parts) in
        crossed([Layout::row_major((m, n)), Layout::column_major((m, n))], SPLITS)
    {
        let found = run(Gemm::new(x.view()?, sparse.t()).split_k(parts), layout)?;
        assert_eq!(found, run(Gemm::new(x.view()?, pruned.t()), layout)?);
    }
    Ok(())
}

fn long_arithmetic_agrees_with_the_host(device: &Device) -> Outcome {
    let (layout, vector) = (Layout::row_major((BATCH, M, 264)), Layout::row_major((1, 264)));
    let (operands, bias) = (Operands::new(device, 264)?, Mirrored::<f32>::new(device, vector, 3)?);
    for (op_class, spread) in crossed([OpClass::Wgmma, OpClass::Mma], [layout, vector]) {
        let residual = Mirrored::<bf16>::new(device, spread, 4)?;
        let mut d = Mirrored::<f32>::new(device, layout, 5)?;
        let gemm = operands.gemm()?.epilogue(&RESIDUAL, Residual, (bias.view()?, residual.view()?));
        gemm.op_class(op_class).run(d.view_mut()?)?;
        d.check_within(|at| {
            let ([sum], inputs) = (operands.sums(at), [bias.get(at), residual.get(at)]);
            // The GPU's GELU and the host's are each within 4ε·|x|, and each then rounds a sum.
            let value = Residual.apply(sum, inputs, at);
            (value, f32::EPSILON * (8.0 * (sum + inputs[0]).abs() + value.abs()))
        })?;
    }
    Ok(())
}

fn integers_can_stay_exact(device: &Device) -> Outcome {
    let (ones, offset) =
        (device.upload(&[1i8; 8 * 16], (8, 16))?, device.upload(&[16_777_217], (1, 1))?);
    let gemm = Gemm::new(&ones, ones.t()).epilogue(&OFFSET, Offset, &offset);
    for op_class in [OpClass::Wgmma, OpClass::Mma] {
        let mut d = device.zeros::<i32>((8, 8))?;
        gemm.op_class(op_class).run(&mut d)?;
        assert_all(&d.download()?, 16_777_233.0);
    }
    assert_refused(
        gemm.run(&mut device.zeros::<f32>((8, 8))?),
        "D is f32, and with these operands it needs to be s32 or s8 or u8",
    );
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let (square, odd) = (device.zeros::<bf16>((4, 4))?, device.zeros::<bf16>((4, 3))?);
    let halves = device.zeros::<half_t>((4, 4))?;
    let (one, integer) = (device.zeros::<f32>((1, 1))?, device.zeros::<i32>((1, 1))?);
    let (elsewhere, product) =
        (Device::emulator().zeros::<f32>((1, 1))?, Gemm::new(&square, &square));
    let mut d = device.upload(&[1f32; 8], (4, 2))?;
    let refusals = [
        (
            Gemm::new(&square, &odd),
            "B has 3 columns, and needs a multiple of 2: the epilogue takes that many sums",
        ),
        (
            Gemm::new(&halves, &halves),
            "the operands are f16, and the epilogue's kernels are for bf16 or sparse bf16",
        ),
        (product.kernel("gated"), "no kernel for bf16 is named \"gated\"; there is paired"),
        (
            product.activation(Activation::Relu),
            "`Gemm::activation` needs the stock epilogue: do that in your own, which replaces it",
        ),
    ];
    for (gemm, message) in refusals {
        assert_refused(gemm.epilogue(&PAIRED, Paired, (&one, &one)).run(&mut d), message);
    }
    let refusals = [
        (
            product.epilogue(&PAIRED, Paired, (&one, &square)),
            "input 1 is 4x4, and the result is 4x2",
        ),
        (
            product.epilogue(&PAIRED, Paired, (&elsewhere, &one)),
            "input 0 is on another device than D",
        ),
        (
            product.epilogue(&PAIRED, Paired, (&one, &integer)),
            "input 1 is s32, and with these operands it needs to be f16 or bf16 or f32",
        ),
    ];
    for (gemm, message) in refusals {
        assert_refused(gemm.run(&mut d), message);
    }
    // Every matrix of the batch would be written to the same place.
    let gated = product.epilogue(&GATED, Gated { scale: 1.0 }, (&one, &one));
    assert_refused(
        gated.run((&mut device.zeros::<f32>((3, 4, 2))?, &mut d)),
        "output 1 is 4x2, and the result is 3x4x2",
    );
    assert_all(&d.download()?, 1.0);
    Ok(())
}

fn a_plan_holds_each_output_to_its_layout(device: &Device) -> Outcome {
    let (a, b) = (device.zeros::<bf16>((2, 8))?, device.zeros::<bf16>((8, 4))?);
    let (one, stream) = (device.upload(&[1f32], (1, 1))?, device.stream()?);
    let (mut first, mut second) = (device.zeros::<f32>((2, 2))?, device.zeros::<f32>((2, 2))?);
    let gemm = Gemm::new(&a, &b).epilogue(&GATED, Gated { scale: 1.0 }, (&one, &one));
    let plan = gemm.plan((&first, &second))?;
    let mut workspace = plan.workspace(&stream)?;
    let refusal = plan.launch(&gemm, (&mut first, second.view_mut().t()), &mut workspace);
    assert!(matches!(refusal, Err(Error::NotAsPlanned { .. })), "{refusal:?}");
    plan.launch(&gemm, (&mut first, &mut second), &mut workspace)?;
    assert_all(&first.download()?, 2.0);
    Ok(())
}
