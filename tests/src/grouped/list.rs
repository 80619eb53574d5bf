//! Unrelated problems in one launch.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    kernels::epilogues::{PLACED_IN_LIST, Placed},
    mirrored::Mirrored,
};
use falchion::{
    Backend, Device, Element, Float, Gemm, GemmList, Layout, OpClass, Strides, bf16, half_t,
};
use falchion_epilogue::Position;
use fastrand::Rng;
use std::iter::zip;

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_both: random_problems, each_type_has_one_launch, a_graph_outlives_its_list);
    add_tests!(suite.on_hopper: a_custom_epilogue_has_each_problems_positions);
    add_tests!(suite.on_emulator: an_error_names_its_problem);
}

pub(super) fn run_once(device: &Device) -> Outcome {
    each_kernel(device, 2, [20, 20, 40])
}

fn random_problems(device: &Device) -> Outcome {
    if device.info().backend == Backend::Emulator {
        return each_kernel(device, 5, [140, 140, 100]);
    }
    each_kernel(device, 40, [300, 300, 150])?;
    run::<bf16>(device, None, 1000, [24, 24, 80])?;
    // A block then has several tiles.
    run::<half_t>(device, None, 4, [3000, 3000, 2])
}

fn each_kernel(device: &Device, count: usize, most: [usize; 3]) -> Outcome {
    for class in [None, Some(OpClass::Mma)] {
        run::<bf16>(device, class, count, most)?;
        run::<half_t>(device, class, count, most)?;
    }
    run::<f32>(device, None, count, most)?;
    run::<f64>(device, None, count, most)
}

/// So many problems of at `most` that m, n and k, each with its own layouts and epilogue. The gaps in each D stay as they were.
fn run<T: Float + Element>(
    device: &Device,
    class: Option<OpClass>,
    count: usize,
    most: [usize; 3],
) -> Outcome {
    let (mut random, mut inputs, mut outputs) =
        (Rng::with_seed(count as u64), Vec::new(), Vec::new());
    for index in 0..count {
        let multiple = [8, 8, 1][index % 3];
        let [m, n, k] = most.map(|it| random.usize(1..=it).next_multiple_of(multiple));
        let (batch, k) = (1 + usize::from(index % 4 == 1), if index % 7 == 4 { 0 } else { k });
        let mut matrix = |shape: (usize, usize, usize)| {
            let layout =
                if random.bool() { Layout::row_major(shape) } else { Layout::column_major(shape) };
            Mirrored::<T>::new(device, layout, random.u64(..))
        };
        let added = matrix((1, if index % 2 == 0 { 1 } else { m }, n))?;
        inputs.push([matrix((batch, m, k))?, matrix((batch, k, n))?, added]);
        let strides = Strides { batch: (m + 1) * (n + 8), row: n + 8, column: 1 };
        outputs.push(Mirrored::<T>::new(device, Layout::strided((batch, m, n), strides), 1)?);
    }
    let mut problems = Vec::new();
    for (index, ([a, b, added], d)) in zip(&inputs, &mut outputs).enumerate() {
        let gemm = Gemm::new(a.view()?, b.view()?).alpha(1 + index as u32 % 2);
        let gemm = if index % 2 == 0 { gemm.bias(added.view()?) } else { gemm.c(added.view()?) };
        problems.push((class.map_or(gemm, |it| gemm.op_class(it)), d.view_mut()?));
    }
    let list = GemmList::new(device, problems)?;
    assert_eq!(list.launches(), 1);
    list.run()?;
    for (index, ([a, b, added], d)) in zip(&inputs, outputs).enumerate() {
        let (found, (shape, strides)) = (d.1.download()?, (d.2.shape(), d.2.strides()));
        let is_gap = |it: &usize| {
            it % strides.row >= shape.columns || it % strides.batch >= shape.rows * strides.row
        };
        assert!(
            (0..found.len()).filter(is_gap).all(|it| found[it] == d.0[it]),
            "a stray write beside {index}"
        );
        d.check(|at| {
            let term = |k| {
                a.get(Position::new(at.batch, at.row, k))
                    * b.get(Position::new(at.batch, k, at.column))
            };
            (1 + index % 2) as f32 * (0..a.2.shape().columns as u32).map(term).sum::<f32>()
                + added.get(at)
        })?;
    }
    Ok(())
}

fn each_type_has_one_launch(device: &Device) -> Outcome {
    let (halves, floats) =
        (device.upload(&[bf16::ONE; 8], (1, 8))?, device.upload(&[2f32; 4], (1, 4))?);
    let gemms = [
        Gemm::new(&halves, halves.t()),
        Gemm::new(&floats, floats.t()),
        Gemm::new(&halves, halves.t()).alpha(3),
    ];
    let mut d: Vec<_> = (0..3).map(|_| device.zeros::<f32>((1, 1))).collect::<Result<_, _>>()?;
    let (no_rows, mut empty) = (device.zeros::<f32>((0, 4))?, device.zeros::<f32>((0, 1))?);
    let list = GemmList::new(
        device,
        zip(gemms, &mut d).chain([(Gemm::new(&no_rows, floats.t()), &mut empty)]),
    )?;
    assert_eq!(list.launches(), 2);
    list.run()?;
    assert_eq!([d[0].download()?, d[1].download()?, d[2].download()?], [[8.0], [16.0], [24.0]]);
    Ok(GemmList::new(device, zip(gemms, &mut d).take(0))?.run()?)
}

/// Its rows of 10 bytes are copied at each replay.
fn a_graph_outlives_its_list(device: &Device) -> Outcome {
    let (mut a, mut d) = (device.upload(&[bf16::ONE; 10], (2, 5))?, device.zeros::<f32>((2, 2))?);
    let (list, stream) =
        (GemmList::new(device, [(Gemm::new(&a, a.t()), &mut d)])?, device.stream()?);
    let graph = stream.capture(|stream| list.launch(stream))?;
    drop(list);
    a.write(&[bf16::round_from(2.0); 10])?;
    graph.launch(&stream)?;
    assert_eq!(d.download()?, [20.0; 4]);
    Ok(())
}

fn a_custom_epilogue_has_each_problems_positions(device: &Device) -> Outcome {
    let (a, b) =
        (device.upload(&[bf16::ONE; 16], (2, 8))?, device.upload(&[bf16::ONE; 16], (1, 16))?);
    let mut d = [device.zeros::<f32>((2, 2))?, device.zeros::<f32>((1, 1))?];
    let gemms = [&a, &b].map(|it| Gemm::new(it, it.t()).epilogue(&PLACED_IN_LIST, Placed, ()));
    GemmList::new(device, zip(gemms, &mut d))?.run()?;
    assert_eq!((d[0].download()?, d[1].download()?), (vec![8.0, 18.0, 108.0, 118.0], vec![16.0]));
    Ok(())
}

fn an_error_names_its_problem(device: &Device) -> Outcome {
    let (halves, bytes) = (device.zeros::<bf16>((8, 8))?, device.zeros::<i8>((8, 8))?);
    let mut d = [device.zeros::<f32>((8, 8))?, device.zeros::<f32>((8, 8))?];
    let gemm = Gemm::new(&halves, &halves);
    for (other, product) in [
        (Gemm::new(&bytes, &bytes), "s8"),
        (gemm.gate(&halves, falchion::Gating::Silu), "gated bf16"),
    ] {
        assert_refused(
            GemmList::new(device, zip([gemm, other], &mut d)),
            &format!(
                "in problem 1 of the list: no kernel multiplies {product} in a list: those need dense f16, bf16, f32 or f64, and no gate or groups"
            ),
        );
    }
    let foreign = GemmList::new(&Device::emulator(), zip([gemm], &mut d));
    assert!(foreign.is_err_and(|it| it.to_string().contains("problem 0")));
    Ok(())
}
