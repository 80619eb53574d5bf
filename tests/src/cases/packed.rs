//! Operands of less than a byte.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, assert_all},
};
use falchion::{BitOp, Gemm, SubByte, bin1, s4, u4};
use falchion_reference::{Case, Fill};

/// D, where each byte of A and of B is as given: these owe nothing to the testbed's own packing.
fn of_bytes<T: SubByte>(
    subject: Subject,
    [m, n, k]: [usize; 3],
    [a, b]: [u8; 2],
) -> Outcome<Vec<i32>> {
    let rows = |byte, count: usize| subject.device.upload(&vec![byte; count * 16], (count, 16));
    let (a, b, mut d) = (rows(a, m)?, rows(b, n)?, subject.device.zeros((m, n))?);
    let gemm = Gemm::new(a.view().packed::<T>(k)?, b.view().packed::<T>(k)?.t());
    let gemm = subject.bit_op.map_or(gemm, |bit_op| gemm.bit_op(bit_op));
    gemm.kernel(subject.kernel.name()).run(&mut d)?;
    Ok(d.download()?)
}

pub(super) fn nibble_order(subject: Subject) -> Outcome {
    assert_all(&of_bytes::<s4>(subject, [1, 16, 16], [0xF1, 0x32])?, -8.0);
    assert_all(&of_bytes::<s4>(subject, [1, 16, 1], [0xF1, 0x32])?, 2.0);
    assert_all(&of_bytes::<u4>(subject, [1, 16, 16], [0xF1, 0x32])?, 376.0);
    Ok(())
}

pub(super) fn bit_order(subject: Subject) -> Outcome {
    let table = [(BitOp::Xor, 48.0, 3.0), (BitOp::And, 16.0, 1.0), (BitOp::SignDot, 32.0, -2.0)];
    for usage in subject.variants() {
        let row = table.iter().find(|(bit_op, ..)| usage.bit_op == Some(*bit_op));
        let &(_, whole, first_four) = row.ok_or("this operation has no expected values")?;
        let run = |k| of_bytes::<bin1>(subject.with(usage), [8, 8, k], [0x0F, 0x01]);
        assert_all(&run(128)?, whole);
        assert_all(&run(4)?, first_four);
    }
    Ok(())
}

/// k ends inside a byte, a word or 16 bytes, in rows that are aligned and in rows that are not.
pub(super) fn tails_are_ignored(subject: Subject) -> Outcome {
    let (unit, variants) = (subject.unit(), subject.variants());
    let (byte, word) = (unit / 16, unit / 4);
    let tails = [1, byte, byte + 1, word - 1, word, word + 1, unit - 1];
    let placements = [ROWS.padded_to(4), ROWS.in_bytes(), ROWS.in_bytes().padded_to(16), ROWS];
    let mut random = subject.random();
    for (index, tail) in tails.into_iter().cycle().take(subject.sized(56, 7)).enumerate() {
        let [a, b] = [index, index + index / 4].map(|index| placements[index % 4]);
        let case = Case::new(9, 10, unit + tail).place(a, b, [ROWS, COLUMNS][random.usize(..2)]);
        let usage = variants[random.usize(..variants.len())];
        subject.with(usage).run(case.fill(Fill::FullRange, Fill::FullRange), subject.wide())?;
    }
    Ok(())
}
