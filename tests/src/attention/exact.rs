//! Problems whose Q is zero, so that a result is the mean of the values that its query sees.

use super::KERNELS;
use crate::harness::{Outcome, Suite, add_tests};
use falchion::{Attention, Device, Matrix, Shape, bf16};
use falchion_reference::normal;

pub(super) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper:
        the_causal_corner, an_unused_cache_may_hold_anything, heads_are_shared, a_rows_bits_are_its_own, no_number_on_the_device_leads_out_of_bounds);
    add_tests!(suite.on_both: one_graph_serves_every_step);
}

/// So many `matrices`, in which each row has one of the `values` in all its eight columns.
pub(super) fn rows(device: &Device, values: &[f32], matrices: usize) -> Outcome<Matrix<bf16>> {
    let elements = Vec::from_iter(values.iter().flat_map(|&it| [bf16::from_f32(it); 8]));
    Ok(device.upload(&elements, (matrices, values.len() / matrices, 8))?)
}

pub(super) fn firsts(o: &Matrix<bf16>) -> Outcome<Vec<f32>> {
    Ok(o.download()?.chunks(8).map(|it| it[0].to_f32()).collect())
}

#[track_caller]
fn assert_each_kernel_gives(
    device: &Device,
    attention: &Attention,
    shape: Shape,
    expected: &[f32],
) -> Outcome {
    let all = attention.kernels()?;
    for kernel in all.iter().filter(|it| KERNELS.iter().any(|end| it.name.ends_with(end))) {
        for splits in [1, 2] {
            let mut o = rows(device, &vec![f32::NAN; expected.len()], shape.batch)?;
            attention.clone().kernel(kernel.name).split_keys(splits).run(&mut o)?;
            assert_eq!(firsts(&o)?, expected, "{} in {splits}", kernel.name);
        }
    }
    Ok(())
}

fn the_causal_corner(device: &Device) -> Outcome {
    let v = rows(device, &[2.0, 4.0, 6.0, 8.0], 1)?;
    for (keys, expected) in [(4, &[4.0, 5.0][..]), (2, &[0.0, 0.0, 2.0, 3.0])] {
        let (q, v) = (device.zeros::<bf16>((expected.len(), 8))?, v.view().slice(..keys, ..)?);
        assert_each_kernel_gives(
            device,
            &Attention::new(&q, v, v).causal(true),
            q.shape(),
            expected,
        )?;
    }
    Ok(())
}

fn an_unused_cache_may_hold_anything(device: &Device) -> Outcome {
    let (q, length) = (device.zeros::<bf16>((1, 8))?, device.upload(&[3], (1, 1))?);
    for rest in [f32::NAN, f32::INFINITY] {
        let cache = rows(device, &[&[2.0, 4.0, 9.0][..], &[rest; 125]].concat(), 1)?;
        assert_each_kernel_gives(
            device,
            &Attention::new(&q, &cache, &cache).key_lengths(&length),
            q.shape(),
            &[5.0],
        )?;
    }
    Ok(())
}

fn heads_are_shared(device: &Device) -> Outcome {
    let (q, v) = (device.zeros::<bf16>((6, 1, 8))?, rows(device, &[1.0, 1.0, 2.0, 2.0], 2)?);
    assert_each_kernel_gives(
        device,
        &Attention::new(&q, &v, &v).heads(6, 2),
        q.shape(),
        &[1.0, 1.0, 1.0, 2.0, 2.0, 2.0],
    )
}

/// Every second query is far larger in one run, which has its warp rescale at other steps.
fn a_rows_bits_are_its_own(device: &Device) -> Outcome {
    let (usual, k) =
        (normal::<bf16>(16 * 8, 1), device.upload(&normal::<bf16>(700 * 8, 2), (700, 8))?);
    for kernel in KERNELS.map(|it| format!("attention_bf16_64{it}")) {
        let mut results = Vec::new();
        for factor in [1.0, 300.0] {
            let scaled = |(at, it): (usize, &bf16)| {
                it * bf16::from_f32(if at / 8 % 2 == 1 { factor } else { 1.0 })
            };
            let (q, mut o) = (
                device.upload(&Vec::from_iter(usual.iter().enumerate().map(scaled)), (16, 8))?,
                device.zeros::<bf16>((16, 8))?,
            );
            Attention::new(&q, &k, &k).kernel(&kernel).split_keys(1).run(&mut o)?;
            results.push(Vec::from_iter(o.download()?.chunks(8).step_by(2).flatten().copied()));
        }
        assert_eq!(results[0], results[1], "{kernel}");
    }
    Ok(())
}

fn no_number_on_the_device_leads_out_of_bounds(device: &Device) -> Outcome {
    let (q, v) = (device.zeros::<bf16>((4, 1, 8))?, rows(device, &[2.0, 6.0, 10.0, 14.0], 2)?);
    let lengths = device.upload(&[i64::MAX, -1, (1 << 32) + 1, 4], (4, 1))?;
    let table = device.upload(&[0, 1, 0, 1, 1, -1, i64::MIN, 1 << 32], (4, 2))?;
    let paged = Attention::new(&q, &v, &v).page_table(&table).key_lengths(&lengths);
    assert_each_kernel_gives(device, &paged, q.shape(), &[8.0, 0.0, 6.0, 0.0])?;

    let (q, lengths) = (device.zeros::<bf16>((2, 1, 8))?, device.upload(&[i32::MAX, 1], (2, 1))?);
    let padding = device.upload(&[i32::MIN, 2], (2, 1))?;
    let padded = Attention::new(&q, &v, &v).key_lengths(&lengths).left_padding(&padding);
    assert_each_kernel_gives(device, &padded, q.shape(), &[4.0, 0.0])?;

    let (q, v) = (device.zeros::<bf16>((5, 8))?, rows(device, &[2.0, 6.0, 10.0, 14.0], 1)?);
    let (of_q, of_v) =
        (device.upload(&[1, 3, -7, i32::MAX], (1, 4))?, device.upload(&[-5, 2, 1, 99], (1, 4))?);
    let packed = Attention::new(&q, &v, &v).query_offsets(&of_q).key_offsets(&of_v);
    assert_each_kernel_gives(device, &packed, q.shape(), &[0.0, 4.0, 4.0, 10.0, 10.0])
}

fn one_graph_serves_every_step(device: &Device) -> Outcome {
    let (q, stream) = (device.zeros::<bf16>((1, 8))?, device.stream()?);
    let v = rows(device, &[[1.0; 512], [5.0; 512]].concat(), 2)?;
    let (mut table, mut length, mut o) =
        (device.zeros::<i32>((1, 2))?, device.zeros::<i32>((1, 1))?, device.zeros::<bf16>((1, 8))?);
    let graph = stream.capture(|stream| {
        Attention::new(&q, &v, &v).page_table(&table).key_lengths(&length).launch(&mut o, stream)
    })?;
    for (pages, keys, expected) in
        [([0, 1], 1, 1.0), ([1, 0], 512, 5.0), ([1, 0], 1024, 3.0), ([0, 0], 0, 0.0)]
    {
        table.write(&pages).and_then(|()| length.write(&[keys]))?;
        graph.launch(&stream)?;
        assert_eq!(firsts(&o)?, [expected]);
    }
    Ok(())
}
