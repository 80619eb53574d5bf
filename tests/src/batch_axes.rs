//! Batches of several axes, each matrix with its own.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    mirrored::Mirrored,
    subject::crossed,
};
use falchion::{
    BatchAxis, Device, Element, Float, Gemm, Layout, OpClass, SparseMatrix, bf16, bin1,
};
use falchion_epilogue::Position;

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_hopper: grouped_queries_need_no_copy, every_pass_follows_the_axes);
    add_tests!(suite.on_emulator: a_slice_keeps_to_whole_steps);
}

const EXTENTS: [usize; 3] = [2, 3, 2];
const BATCH: usize = 12;

fn batched(matrix: Layout, strides: [usize; 3]) -> Layout {
    let axes = [0, 1, 2].map(|axis| BatchAxis { extent: EXTENTS[axis], stride: strides[axis] });
    matrix.batched(&axes).expect("there are three axes")
}

/// [sequence, token, head, width], as [sequence, heads of keys, heads of each, token, width]. Each
/// token has this `gap` after it.
fn heads(tokens: usize, width: usize, each: usize, gap: usize) -> Layout {
    let row = 3 * each * width + gap;
    let matrix = Layout::row_major((1, 1)).with_matrices([tokens, width], [row, 1]);
    batched(matrix, [tokens * row, each * width, (each - 1) * width])
}

/// Scores, with a mask for each sequence and a bias for each head of a group.
fn attend<T: Float + Element>(
    device: &Device,
    op_class: OpClass,
    gap: usize,
    parts: u32,
) -> Outcome<usize> {
    let (tokens, width) = (40, 72);
    let q = Mirrored::<T>::new(device, heads(tokens, width, 2, gap), 1)?;
    let k = Mirrored::<T>::new(device, heads(tokens, width, 1, gap).transposed(), 2)?;
    let mask = Mirrored::<f32>::new(
        device,
        batched(Layout::row_major((tokens, tokens)), [1600, 0, 0]),
        3,
    )?;
    let bias =
        Mirrored::<T>::new(device, batched(Layout::row_major((1, tokens)), [0, 0, tokens]), 4)?;
    let mut d = Mirrored::<f32>::new(device, heads(tokens, tokens, 2, gap), 5)?;
    let gemm = Gemm::new(q.view()?, k.view()?)
        .c(mask.view()?)
        .bias(bias.view()?)
        .op_class(op_class)
        .split_k(parts);
    let workspace = gemm.plan(d.view()?)?.workspace_size();
    gemm.run(d.view_mut()?)?;
    d.check(|at| {
        let term = |i| {
            q.get(Position::new(at.batch, at.row, i)) * k.get(Position::new(at.batch, i, at.column))
        };
        (0..width as u32).map(term).sum::<f32>() + mask.get(at) + bias.get(at)
    })?;
    Ok(workspace)
}

fn grouped_queries_need_no_copy(device: &Device) -> Outcome {
    for op_class in [OpClass::Wgmma, OpClass::Mma] {
        assert_eq!(attend::<bf16>(device, op_class, 0, 1)?, 0);
    }
    assert_eq!(attend::<f32>(device, OpClass::Simt, 0, 1)?, 0);
    Ok(())
}

/// Copies, cut tiles, bit counts and compression.
fn every_pass_follows_the_axes(device: &Device) -> Outcome {
    for (op_class, (gap, parts)) in crossed([OpClass::Wgmma, OpClass::Mma], [(1, 1), (0, 2)]) {
        assert!(attend::<bf16>(device, op_class, gap, parts)? > 0);
    }

    let (layout, mut random) = (heads(5, 4, 2, 0), fastrand::Rng::with_seed(1));
    let words = Vec::from_iter((0..layout.span().ok_or("too large")?).map(|_| random.u32(..)));
    let (stored, mut distances) =
        (device.upload(&words, (1, words.len()))?, device.zeros::<i32>((BATCH, 5, 5))?);
    let bits = stored.view_as(0, layout)?.packed::<bin1>(128)?;
    Gemm::new(bits, bits.t()).run(&mut distances)?;
    let expected = (0..BATCH * 25).map(|index| {
        let word = |row, column| words[layout.offset(index / 25, row, column)];
        (0..4)
            .map(|column| {
                (word(index / 5 % 5, column) ^ word(index % 5, column)).count_ones() as i32
            })
            .sum()
    });
    assert_eq!(distances.download()?, Vec::<i32>::from_iter(expected));

    let dense = Mirrored::<bf16>::new(device, heads(5, 2, 2, 1), 2)?;
    let expanded = SparseMatrix::compress(dense.view()?)?.expand()?.download()?;
    let expected =
        (0..BATCH as u32 * 10).map(|it| dense.get(Position::new(it / 10, it / 2 % 5, it % 2)));
    assert!(expanded.iter().map(|it| it.as_f32()).eq(expected));
    Ok(())
}

fn a_slice_keeps_to_whole_steps(device: &Device) -> Outcome {
    let keys = Mirrored::<f32>::new(device, heads(2, 2, 1, 0), 1)?;
    let (all, second) = (keys.view()?, keys.view()?.slice_batch(6..)?.slice(1.., ..)?);
    assert_eq!((second.address() - all.address(), second.layout().offset(5, 0, 1)), (4 * 18, 5));
    assert_refused(
        all.slice_batch(1..3),
        "matrices 1..3 of 12x2x2 with strides (2 by 12, 3 by 2, 0, 6, 1) straddle its batch axes: take whole steps of one axis",
    );
    Ok(())
}
