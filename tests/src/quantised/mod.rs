//! Activations of 16 bits by weights of 4 or 8.

pub(crate) mod kernels;
pub(crate) mod preparing;
mod weight;

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::epilogues::{PAIRED_DECODING, Paired},
    kernels::row_epilogues::{Apart, DECODING},
    mirrored::Mirrored,
    subject::crossed,
};
use falchion::{
    Activation, Codes, Device, Gating, Gemm, Layout, OpClass, QuantisedMatrix, QuantisedRef,
    Scheme, bf16,
};
use falchion_epilogue::{Epilogue, Position, WithNeighbour};
use falchion_reference::normal;
use weight::{Form, Zero};

pub(crate) fn add(suite: &mut Suite) {
    kernels::add(suite);
    preparing::add(suite);
    add_tests!(suite.on_hopper: a_custom_epilogue_sees_neighbours_and_reduces, an_output_has_several_sums);
    add_tests!(suite.on_both: a_gate_has_its_own_format, a_plan_takes_another_order, rows_may_be_batch_invariant);
    add_tests!(suite.on_emulator: each_argument_is_checked);
}

fn tokens(device: &Device, m: usize, k: usize) -> Outcome<Mirrored<bf16>> {
    Mirrored::new(device, Layout::row_major((m, k)), 1)
}

fn a_custom_epilogue_sees_neighbours_and_reduces(device: &Device) -> Outcome {
    let (m, n, k) = (20, 256, 200);
    let (x, weight) = (tokens(device, m, k)?, Form::USUAL.random(device, (n, k), 2)?);
    for (op_class, parts) in crossed([OpClass::Wgmma, OpClass::Mma], [1, 2]) {
        let floats =
            |columns, seed| Mirrored::<f32>::new(device, Layout::row_major((m, columns)), seed);
        let (c, mut d, mut totals) = (floats(n, 3)?, floats(n, 4)?, floats(1, 5)?);
        let gemm = Gemm::new(x.view()?, weight.matrix.t()).epilogue(&DECODING, Apart, c.view()?);
        gemm.op_class(op_class).split_k(parts).run((d.view_mut()?, totals.view_mut()?))?;
        let expected = |at: Position| {
            let [own, neighbour] =
                [0, 64].map(|it| weight.sum(&x, Position::new(0, at.row, at.column ^ it)));
            Apart::<64>.apply(WithNeighbour { own, neighbour }, c.get(at), at)
        };
        d.check(|at| expected(at).0)?;
        totals.check(|at| (0..n as u32).map(|column| expected(at.moved(0, column)).1.0).sum())?;
    }
    Ok(())
}

fn an_output_has_several_sums(device: &Device) -> Outcome {
    let (m, n, k) = (21, 75, 200);
    let (x, weight) = (tokens(device, m, k)?, Form::USUAL.random(device, (2 * n, k), 2)?);
    let scale = Mirrored::<f32>::new(device, Layout::row_major((m, 1)), 3)?;
    let bias = Mirrored::<f32>::new(device, Layout::row_major((1, n)), 4)?;
    let kernels = crossed([OpClass::Wgmma, OpClass::Mma], [1, 2]);
    let layouts = [Layout::row_major((m, n)), Layout::column_major((m, n))];
    for ((op_class, parts), layout) in crossed(kernels, layouts) {
        let mut d = Mirrored::<f32>::new(device, layout, 5)?;
        let gemm = Gemm::new(x.view()?, weight.matrix.t()).op_class(op_class).split_k(parts);
        gemm.epilogue(&PAIRED_DECODING, Paired, (scale.view()?, bias.view()?))
            .run(d.view_mut()?)?;
        d.check(|at| {
            let sums =
                [0, 1].map(|it| weight.sum(&x, Position::new(0, at.row, 2 * at.column + it)));
            Paired.apply(sums, [scale.get(at), bias.get(at)], at)
        })?;
    }
    Ok(())
}

fn a_gate_has_its_own_format(device: &Device) -> Outcome {
    let of_gate = Form { has_act_order: true, ..Form::new(Codes::Int4, Zero::None, 24) };
    let (up, gate) =
        (Form::USUAL.random(device, (40, 72), 2)?, of_gate.random(device, (40, 72), 3)?);
    let (x, mut d) =
        (tokens(device, 3, 72)?, Mirrored::<f32>::new(device, Layout::row_major((3, 40)), 4)?);
    Gemm::new(x.view()?, up.matrix.t()).gate(gate.matrix.t(), Gating::Silu).run(d.view_mut()?)?;
    d.check_within(|at| {
        let (up, gate) = (up.sum(&x, at), gate.sum(&x, at));
        let exact = Activation::Silu.apply(f64::from(gate)) * f64::from(up);
        (exact as f32, 6.0 * f32::EPSILON * (gate * up).abs())
    })
}

fn a_plan_takes_another_order(device: &Device) -> Outcome {
    let (form, stream) = (Form { has_act_order: true, ..Form::USUAL }, device.stream()?);
    let (x, output) =
        (tokens(device, 3, 256)?, || Mirrored::<f32>::new(device, Layout::row_major((3, 20)), 4));
    let plan = Gemm::new(x.view()?, form.random(device, (20, 256), 1)?.matrix.t())
        .plan(output()?.view()?)?;
    let mut workspace = plan.workspace(&stream)?;
    for seed in 2..5 {
        let (weight, mut planned, mut kept) =
            (form.random(device, (20, 256), seed)?, output()?, output()?);
        let gemm = Gemm::new(x.view()?, weight.matrix.t());
        plan.launch(&gemm, planned.view_mut()?, &mut workspace)?;
        gemm.run(kept.view_mut()?)?;
        [planned, kept].into_iter().try_for_each(|d| d.check(|at| weight.sum(&x, at)))?;
    }
    let in_order = Form::USUAL.random(device, (20, 256), 1)?;
    assert_refused(
        plan.launch(
            &Gemm::new(x.view()?, in_order.matrix.t()),
            output()?.view_mut()?,
            &mut workspace,
        ),
        "B is int4 in groups of 128 with zero points, and was planned as int4 in groups of 128 with zero \
         points, reordered: make a new plan",
    );
    Ok(())
}

fn rows_may_be_batch_invariant(device: &Device) -> Outcome {
    let (n, k) = (40, 1024);
    let floats = device.upload(&normal::<f32>(n * k, 1), (n, k))?;
    let weight = QuantisedMatrix::quantise(&floats, Scheme::new(Codes::Int4).group(128))?;
    let x = device.upload(&normal::<bf16>(150 * k, 2), (150, k))?;
    let last_row = |m: usize| -> Outcome<Vec<f32>> {
        let mut d = device.zeros((m, n))?;
        Gemm::new(x.view().slice(150 - m.., ..)?, weight.t()).batch_invariant().run(&mut d)?;
        Ok(d.download()?.split_off((m - 1) * n))
    };
    let alone = last_row(1)?;
    assert_eq!([last_row(9)?, last_row(150)?], [alone.clone(), alone]);
    Ok(())
}

fn each_argument_is_checked(device: &Device) -> Outcome {
    let weight = Form::new(Codes::Int4, Zero::None, 24).random(device, (8, 40), 1)?.matrix;
    let (x, d) = (device.zeros::<bf16>((8, 40))?, device.zeros::<f32>((8, 8))?);
    let needs = "one operand is quantised, so the other needs to be dense f16 or bf16, and it is";
    assert_refused(
        Gemm::new(&device.zeros::<f32>((8, 40))?, weight.t()).plan(&d),
        &format!("{needs} f32"),
    );
    assert_refused(
        Gemm::new(&weight, weight.t()).plan(&d),
        &format!("{needs} int4 in groups of 16, reordered"),
    );
    assert_refused(
        Gemm::new(x.t(), &weight).plan(&d),
        "B is not quantised along k: a quantised matrix is A, or its transpose is B",
    );
    assert_refused(
        Gemm::new(&device.zeros::<bf16>((8, 48))?, weight.t()).plan(&d),
        "A is 8x48 and B is 40x8: A needs as many columns as B has rows",
    );
    let gated = Gemm::new(&x, weight.t()).gate(x.t(), Gating::Silu).plan(&d);
    assert!(gated.is_err_and(|it| it.to_string().starts_with("the gate is bf16")));

    let (layout, words) = (weight.layout(), weight.into_words());
    assert_eq!(QuantisedRef::new(words.view(), layout)?.t().shape(), (40, 8).into());
    assert_refused(
        QuantisedRef::new(words.view().slice(.., 2..)?, layout),
        "the quantised matrix has 152 words in a row that starts on 16 bytes, and these are 1x150",
    );
    Ok(())
}
