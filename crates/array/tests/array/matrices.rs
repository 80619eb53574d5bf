//! Small matrices against nalgebra's.

use crate::{any_matrix, assert_close, theirs};
use approx::assert_relative_eq;
use falchion_array::{SmallMatrix, Vector};
use nalgebra::{Matrix3, Matrix4, Reflection3, Rotation2, Rotation3, Unit};
use proptest::prelude::*;

macro_rules! square {
    ($($name:ident: $n:literal),*) => {proptest! {$(
        #[test]
        fn $name(a in any_matrix::<$n, $n>()) {
            assert_relative_eq!(a.trace(), theirs(a).trace(), epsilon = 1e-12);
            assert_relative_eq!(a.determinant(), theirs(a).determinant(), epsilon = 1e-11);
            assert_close(a.diagonal(), theirs(a).diagonal());
            prop_assume!(a.determinant().abs() > 0.5);
            assert_close(a.inverse().unwrap(), theirs(a).try_inverse().unwrap());
        }
    )*}};
}

square!(inverse_1x1: 1, inverse_2x2: 2, inverse_3x3: 3, inverse_4x4: 4);

proptest! {
    #[test]
    fn parts(
        a in any_matrix::<3, 4>(),
        block in any_matrix::<2, 2>(),
        top in 0..2usize,
        left in 0..3usize,
    ) {
        let mut expected = theirs(a);
        assert_close(a.transpose(), expected.transpose());
        assert_eq!([a.to_rows()[top]], a.row(top).to_rows());
        assert_close(a.row(top), expected.row(top).into());
        assert_close(a.column(left), expected.column(left).into());
        assert_close(a.slice(top, left), expected.fixed_view::<2, 2>(top, left).into());
        expected.fixed_view_mut::<2, 2>(top, left).copy_from(&theirs(block));
        assert_close(a.with_slice(top, left, block), expected);
        assert_eq!(a.column(0).beside(a.slice::<3, 3>(0, 1)), a);
        assert_eq!(a.slice::<2, 4>(0, 0).above(a.row(2)), a);
        let v = a.column(0);
        assert_close(SmallMatrix::from_diagonal(v), Matrix3::from_diagonal(&theirs(v)));
    }

    #[test]
    fn arithmetic(a in any_matrix::<3, 4>(), b in any_matrix::<3, 4>(), c in any_matrix::<4, 2>()) {
        let (x, y) = (theirs(a), theirs(b));
        assert_close(-a + b * 3.0 - a / 4.0, -x + y * 3.0 - x / 4.0);
        assert_close(a.zip_map(b, |a, b| a * b), x.component_mul(&y));
        assert_close(a * c, x * theirs(c));
        let mut product = c;
        product *= a.slice::<2, 2>(0, 0);
        assert_close(product, theirs(c) * x.fixed_view::<2, 2>(0, 0));
        assert_close(a.column(0).cross(b.column(0)), x.column(0).cross(&y.column(0)));
        assert_close(
            Vector::new([a.sum(), a.dot(b), a.norm(), a.norm_squared(), a.norm_l1(), a.norm_max()]),
            [x.sum(), x.dot(&y), x.norm(), x.norm_squared(), x.lp_norm(1), x.amax()].into(),
        );
    }

    #[test]
    fn transforms(v in any_matrix::<3, 1>(), angle in -7.0..7.0, view in 0.1..3.0) {
        let unit = Unit::new_normalize(theirs(v));
        let rotation = Rotation3::from_axis_angle(&unit, angle);
        assert_close(SmallMatrix::rotation(angle), Rotation2::new(angle).into());
        let found = SmallMatrix::rotation_about(v, angle);
        assert_close(found.to_homogeneous(), rotation.to_homogeneous());
        let mut mirrored = Matrix3::identity();
        Reflection3::new(unit, 0.0).reflect(&mut mirrored);
        assert_close(SmallMatrix::reflection(v), mirrored);
        assert_close(SmallMatrix::translation(v), Matrix4::new_translation(&theirs(v)));
        let found = SmallMatrix::perspective(1.5, view, 0.3, 9.0);
        assert_close(found, Matrix4::new_perspective(1.5, view, 0.3, 9.0));
    }

    #[test]
    fn parallel_rows_leave_no_inverse(a in any_matrix::<4, 4>(), i in 0..4usize, j in 1..4usize) {
        let singular = a.with_slice((i + j) % 4, 0, a.row(i) * -2.0);
        assert_eq!(singular.inverse(), None);
        assert_eq!(singular.transpose().map(|x| x as f32).inverse(), None);
    }
}

#[test]
fn an_inverse_depends_on_rank_and_not_on_scale() {
    assert_eq!(SmallMatrix::<f32, 3, 3>::from_fn(|i, j| (3 * i + j) as f32).inverse(), None);
    assert_eq!(SmallMatrix::<f32, 2, 2>::zeros().inverse(), None);
    assert_eq!(SmallMatrix::<f32, 2, 2>::splat(f32::NAN).inverse(), None);
    let uneven = SmallMatrix::from_diagonal(Vector::new([1e-12f32, 1.0, 1e6]));
    assert_relative_eq!(uneven.inverse().unwrap() * uneven, SmallMatrix::identity());
}

#[test]
fn norms_survive_the_ends_of_the_range() {
    for scale in [f32::from_bits(1), 2f32.powi(-70), 0.0, 2f32.powi(125), f32::INFINITY] {
        assert_eq!((Vector::new([3.0, -4.0]) * scale).norm(), 5.0 * scale);
    }
    assert!(Vector::new([f32::NAN, 1.0]).norm_max().is_nan());
}
