//! Conjugates, and factors that have two parts.

use crate::{
    harness::Outcome,
    subject::{COLUMNS, ROWS, Subject, crossed, split_k},
};
use falchion::{Complex, Element, ElementType, Gemm, Layout, Schedule};
use falchion_reference::{
    Case,
    Factors::{PerColumn, PerRow, PerTensor},
    Fill::{Normal, SmallIntegers},
};

const CONJUGATES: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

pub(super) fn no_conjugate_is_dropped(subject: Subject) -> Outcome {
    match subject.operands[0] {
        ElementType::C32 => known_products::<f32>(subject)?,
        _ => known_products::<f64>(subject)?,
    }
    let ((m, n), k) = (subject.two_tiles(), subject.step() + 3);
    let orders = crossed(crossed([ROWS, COLUMNS], [ROWS, COLUMNS]), [ROWS, COLUMNS]);
    for (((a, b), d), [of_a, of_b]) in subject.share(crossed(orders, CONJUGATES)) {
        let case = Case::new(m.min(80), n.min(80), k).place(a, b, d).conjugate(of_a, of_b);
        subject.run(case, subject.wide())?;
    }
    Ok(())
}

/// [1 + 2i, 3 - i] by [2 + i, i]ᵀ, in each place of a batch of matrices of 2 by 2.
fn known_products<T: From<i8>>(subject: Subject) -> Outcome
where
    Complex<T>: Element + PartialEq,
{
    let z = |re: i8, im: i8| Complex::new(T::from(re), T::from(im));
    let stored = |[x, y]: [Complex<T>; 2], is_along_k: bool| {
        let matrix = if is_along_k { [x, y, x, y] } else { [x, x, y, y] };
        subject.device.upload(&matrix.repeat(3), (3, 2, 2))
    };
    let expected = CONJUGATES.into_iter().zip([z(1, 8), z(3, 0), z(3, 0), z(1, -8)]);
    for (([of_a, of_b], product), layouts) in crossed(expected, 0..8) {
        let [a_along_k, b_along_k, d_by_rows] = [0, 1, 2].map(|which| layouts >> which & 1 == 0);
        let a = stored([z(1, 2), z(3, -1)], a_along_k)?;
        let b = stored([z(2, 1), z(0, 1)], b_along_k)?;
        let a = if a_along_k { a.view() } else { a.t() };
        let b = if b_along_k { b.t() } else { b.view() };
        let gemm = match [of_a, of_b] {
            [false, false] => Gemm::new(a, b),
            [true, false] => Gemm::new(a.conj(), b),
            [false, true] => Gemm::new(a, b.conj()),
            [true, true] => Gemm::new(a.conj(), b.conj()),
        };
        let mut d = subject.device.zeros::<Complex<T>>((3, 2, 2))?;
        let layout =
            if d_by_rows { Layout::row_major((3, 2, 2)) } else { Layout::column_major((3, 2, 2)) };
        gemm.kernel(subject.kernel.name()).run(d.view_mut_as(0, layout)?)?;
        assert_eq!(d.download()?, [product; 12], "conjugates {of_a} and {of_b}, layouts {layouts}");
    }
    Ok(())
}

pub(super) fn factors_are_complex(subject: Subject) -> Outcome {
    let (alpha, beta, own) = (Complex::new(0.5, -2.0), Complex::new(0.0, 3.0), subject.wide());
    let case = Case::new(21, 40, subject.step() + 5).fill(Normal, Normal).conjugate(false, true);
    let cases = [
        case.alpha(alpha),
        case.alpha(alpha).c(beta, Normal, COLUMNS),
        case.accumulate(beta, Normal).bias(PerRow(own, Normal)),
        case.alpha_from(PerTensor(own, Normal))
            .c(1.0, SmallIntegers, ROWS)
            .beta_from(PerColumn(own, Normal)),
        case.row_scales(PerRow(own, Normal)).column_scales(PerColumn(own, Normal)),
    ];
    for (case, schedule) in subject.share(crossed(cases, [Schedule::Whole, split_k(2)])) {
        subject.scheduled(schedule).run(case, own)?;
    }
    Ok(())
}
