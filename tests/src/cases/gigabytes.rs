//! Addresses that do not fit 32 bits.

use crate::{
    harness::Outcome,
    subject::{Subject, assert_all},
};
use falchion::{
    Element, ElementType::*, Layout, MatrixMut, MatrixRef, Multiplicand, Number, Strides, bf16,
    bin1, e4m3, half_t, s4,
};
use falchion_reference::{Case, Fill, Side};
use std::fs::File;

/// Calls `$test` with an element of the narrow output, whose bits as operands are all ones.
macro_rules! with_ones {
    ($test:ident, $subject:ident) => {{
        let _turn = wait_for_turn()?;
        match $subject.operands[0] {
            F16 => $test($subject, half_t::ONE),
            Bf16 => $test($subject, bf16::ONE),
            F32 => $test($subject, 1f32),
            F64 => $test($subject, 1f64),
            E4m3 => $test($subject, bf16::from_bits(0x3838)),
            S8 => $test($subject, 1i8),
            S4 => $test($subject, 0x11i8),
            B1 => $test($subject, -1i8),
            other => Err(format!("there is no such test of {other}").into()),
        }
    }};
}

pub(super) fn offsets_past_32_bits(subject: Subject) -> Outcome {
    with_ones!(offsets, subject)
}

pub(super) fn strides_past_32_bits(subject: Subject) -> Outcome {
    with_ones!(strides, subject)
}

/// Tests in other processes may share the GPU, which has room for only one of these at a time.
fn wait_for_turn() -> Outcome<File> {
    let file = File::create(std::env::temp_dir().join("falchion-gigabytes.lock"))?;
    file.lock()?;
    Ok(file)
}

/// Copies by taking `source` as the C of an empty product.
fn copy<T: Element>(subject: Subject, source: MatrixRef<T>, target: MatrixMut<T>) -> Outcome {
    let empty =
        subject.stage(Case::new(source.shape().rows, source.shape().columns, 0), T::TYPE)?;
    Ok(empty.gemm()?.c(source).run(target)?)
}

/// One row of a matrix that is too large to download.
fn fetch<T: Element>(subject: Subject, matrix: MatrixRef<T>, row: usize) -> Outcome<Vec<T>> {
    let mut near = subject.device.zeros((1, matrix.shape().columns))?;
    copy(subject, matrix.slice(row..=row, ..)?, near.view_mut())?;
    Ok(near.download()?)
}

fn offsets<T: Element + Number>(subject: Subject, _: T) -> Outcome {
    let (m, n, sum) = (65537, 65536, subject.sum_of_ones(16));
    let tall = subject.stage(subject.ones(m, 1, 16), T::TYPE)?;
    let wide = subject.stage(subject.ones(1, n, 16), T::TYPE)?;
    let gemm = tall.gemm_of(tall.multiplicand(Side::A)?, wide.multiplicand(Side::B)?)?;
    let mut d = subject.device.zeros::<T>((m, n))?;
    for (gemm, expected) in [(gemm, sum), (gemm.accumulate(), 2.0 * sum)] {
        gemm.run(&mut d)?;
        for row in [0, m / 2, m - 1] {
            assert_all(&fetch(subject, d.view(), row)?, expected);
        }
    }
    Ok(())
}

fn strides<T: Element + Number>(subject: Subject, ones: T) -> Outcome {
    const STRIDE: usize = 1 << 31;
    let (device, k) = (subject.device, subject.unit().max(16));
    let (sum, identity) = (subject.sum_of_ones(k), Fill::Constant(subject.identity()));
    let near = subject.stage(Case::new(8, 8, k).fill(identity, identity), T::TYPE)?;
    let (ones, zeros) = (device.upload(&[ones; 2 * 32], (2, 32))?, device.zeros::<T>((1, 32))?);
    let mut far = device.zeros::<T>((1, 2 * STRIDE + 32))?;
    let rows =
        |columns| Layout::strided((3, columns), Strides { batch: 0, row: STRIDE, column: 1 });
    // Aligned, and so read by TMA; then misaligned, and so repacked.
    for offset in [0, 1] {
        // An offset that wrapped would reach the first row, so that one alone holds zeros.
        copy(subject, zeros.view(), far.view_mut_as(0, rows(32))?.slice(..1, ..)?)?;
        copy(subject, ones.view(), far.view_mut_as(0, rows(32))?.slice(1.., ..)?)?;
        let [far_a, far_b] = operands(subject, far.view_as(offset, rows(16))?, k)?;
        let as_b = near.gemm_of(near.multiplicand(Side::A)?, far_b)?;
        let as_a = near.gemm_of(far_a, near.multiplicand(Side::B)?)?;
        let as_a = subject.sparse.is_none().then_some((as_a, Layout::row_major((3, 8))));
        for (gemm, layout) in [(as_b, Layout::column_major((8, 3)))].into_iter().chain(as_a) {
            let mut d = device.zeros::<T>((3, 8))?;
            // Halved, since 128 does not fit 8 bits.
            gemm.alpha(0.5).run(d.view_mut_as(0, layout)?)?;
            let d = d.download()?;
            assert_all(&d[..8], 0.0);
            assert_all(&d[8..], sum / 2.0);
        }

        let small = subject.stage(subject.ones(3, 8, 16), T::TYPE)?;
        small.gemm()?.run(far.view_mut_as(offset, rows(8))?)?;
        for row in 0..3 {
            let found = fetch(subject, far.view_as(offset, rows(8))?, row)?;
            assert_all(&found, subject.sum_of_ones(16));
        }
    }
    Ok(())
}

/// The first `k` operands that each row of `memory` holds, as an A and as a B.
fn operands<'a, T: Element>(
    subject: Subject,
    memory: MatrixRef<'a, T>,
    k: usize,
) -> Outcome<[Multiplicand<'a>; 2]> {
    fn recast<T: Element, U: Element>(memory: MatrixRef<'_, T>) -> Outcome<MatrixRef<'_, U>> {
        let strides = memory.layout().strides();
        let row = strides.row * size_of::<T>() / size_of::<U>();
        let layout = Layout::strided(memory.shape(), Strides { row, ..strides });
        // SAFETY: `U` is a byte, so each of these rows is the start of one that is borrowed.
        Ok(unsafe { MatrixRef::from_raw_parts(memory.device(), memory.address(), layout) }?)
    }
    macro_rules! both_ways {
        ($rows:expr) => {{
            let rows = $rows;
            [rows.into(), rows.t().into()]
        }};
    }
    Ok(match subject.operands[0] {
        E4m3 => both_ways!(recast::<T, e4m3>(memory)?),
        S4 => both_ways!(recast::<T, u8>(memory)?.packed::<s4>(k)?),
        B1 => both_ways!(recast::<T, u8>(memory)?.packed::<bin1>(k)?),
        _ => both_ways!(memory),
    })
}
