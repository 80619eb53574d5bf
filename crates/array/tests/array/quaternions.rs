//! Quaternions against nalgebra's, and on the real line against the real functions.

use crate::{any_matrix, assert_close, theirs};
use approx::assert_relative_eq;
use falchion_array::{Quaternion, Vector};
use nalgebra::{Unit, UnitQuaternion};
use proptest::prelude::*;
use std::f64::consts::{E, LN_2, PI, TAU};

type Theirs = nalgebra::Quaternion<f64>;

fn any_quaternion() -> impl Strategy<Value = (Quaternion<f64>, Theirs)> {
    let both = |[w, x, y, z]: [f64; 4]| (Quaternion::new(w, x, y, z), Theirs::new(w, x, y, z));
    any_matrix().prop_map(move |vector| both(vector.to_array()))
}

#[track_caller]
fn assert_same(found: Quaternion<f64>, expected: Theirs) {
    assert_close(Vector::new([found.x, found.y, found.z, found.w]), expected.coords);
}

proptest! {
    #[test]
    fn arithmetic((a, p) in any_quaternion(), (b, q) in any_quaternion()) {
        assert_same(-a + b * 3.0 - a / 4.0, -p + q * 3.0 - p / 4.0);
        assert_same(a * b, p * q);
        assert_same(a / b, p.right_div(&q).unwrap());
        assert_same(a.conjugate(), p.conjugate());
        assert_same(a.reciprocal(), p.try_inverse().unwrap());
        assert_relative_eq!(a.norm(), p.norm(), epsilon = 1e-12);
        assert_relative_eq!(a.norm_squared(), p.norm_squared(), epsilon = 1e-12);
        assert_same(a.exp(), p.exp());
        assert_same(a.log(), p.ln());
        let mut c = a;
        c *= b;
        c /= b;
        assert_same(c, p);
    }

    #[test]
    fn rotations(axis in any_matrix(), angle in 0.01..TAU - 0.01, v in any_matrix()) {
        let unit = Unit::new_normalize(theirs(axis));
        let found = Quaternion::from_axis_angle(axis, angle);
        let expected = UnitQuaternion::from_axis_angle(&unit, angle);
        assert_same(found, *expected);
        assert_close(found.rotate(v), expected * theirs(v));
        assert_close(found.to_matrix(), expected.to_rotation_matrix().into());
        let (found_axis, found_angle) = found.to_axis_angle();
        assert_close(found_axis, *unit);
        assert_relative_eq!(found_angle, angle, epsilon = 1e-12);
    }
}

#[test]
fn exp_and_log_are_right_on_the_real_line() {
    let real = |w: f64| Quaternion::new(w, 0.0, 0.0, 0.0);
    assert_eq!(real(0.0).exp(), Quaternion::ONE);
    assert_relative_eq!(real(1.0).exp(), real(E));
    assert_eq!(real(1000.0).exp(), real(f64::INFINITY));
    assert_eq!(real(0.0).log(), real(f64::NEG_INFINITY));
    assert_relative_eq!(real(2.0).log(), real(LN_2));
    assert_relative_eq!(real(-2.0).log(), Quaternion::new(LN_2, PI, 0.0, 0.0));
    assert_relative_eq!(
        Quaternion::new(-1.0, 0.0, 1e-200, 0.0).log(),
        Quaternion::new(0.0, 0.0, PI, 0.0)
    );
    assert_eq!(Quaternion::ONE.to_axis_angle(), (Vector::new([1.0, 0.0, 0.0]), 0.0));
}
