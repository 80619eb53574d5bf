//! Quaternions, and the rotations that they stand for.

use crate::{SmallMatrix, Vector};
use bytemuck::{Pod, Zeroable};
use core::ops::{Div, DivAssign, Mul, MulAssign};
use falchion_numeric::{Number, Real, math};

/// `w + x·i + y·j + z·k`, stored in that order. `*` is Hamilton's product, so `i * j` is `k`.
///
/// ```
/// use falchion_array::{Quaternion, Vector};
///
/// let z_axis = Vector::new([0.0, 0.0, 1.0]);
/// let quarter_turn = Quaternion::from_axis_angle(z_axis, 90f32.to_radians());
/// let turned = quarter_turn.rotate(Vector::new([1.0, 0.0, 0.0]));
/// approx::assert_abs_diff_eq!(turned, Vector::new([0.0, 1.0, 0.0]), epsilon = 1e-6);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
#[repr(C)]
pub struct Quaternion<T> {
    /// The real part.
    pub w: T,
    /// The coefficient of i.
    pub x: T,
    /// The coefficient of j.
    pub y: T,
    /// The coefficient of k.
    pub z: T,
}

// SAFETY: four `Pod` fields of one type in C's layout leave no padding.
unsafe impl<T: Pod> Pod for Quaternion<T> {}

impl<T: Copy> Quaternion<T> {
    /// `w + x·i + y·j + z·k`.
    #[inline(always)]
    pub const fn new(w: T, x: T, y: T, z: T) -> Self {
        Self { w, x, y, z }
    }

    /// The quaternion with this real part and this vector part.
    #[inline(always)]
    pub fn from_parts(w: T, vector: Vector<T, 3>) -> Self {
        let [x, y, z] = vector.to_array();
        Self { w, x, y, z }
    }

    /// Its vector part.
    #[inline(always)]
    pub fn vector(self) -> Vector<T, 3> {
        Vector::new([self.x, self.y, self.z])
    }

    #[inline(always)]
    fn coordinates(self) -> Vector<T, 4> {
        Vector::new([self.w, self.x, self.y, self.z])
    }

    #[inline(always)]
    fn map(self, f: impl Fn(T) -> T) -> Self {
        Self::from_parts(f(self.w), self.vector().map(f))
    }

    #[inline(always)]
    fn zip_map(self, other: Self, f: impl Fn(T, T) -> T) -> Self {
        Self::from_parts(f(self.w, other.w), self.vector().zip_map(other.vector(), f))
    }
}

impl<T: Real> Quaternion<T> {
    /// One, which as a rotation moves nothing.
    pub const ONE: Self = Self::new(T::ONE, T::ZERO, T::ZERO, T::ZERO);

    /// The same real part and the opposite vector part.
    #[inline(always)]
    #[must_use]
    pub fn conjugate(self) -> Self {
        Self::from_parts(self.w, -self.vector())
    }

    /// The square of its length.
    #[inline(always)]
    pub fn norm_squared(self) -> T {
        self.coordinates().norm_squared()
    }

    /// Its length.
    #[inline(always)]
    pub fn norm(self) -> T {
        self.coordinates().norm()
    }

    /// What it must be multiplied by to give one. That of zero is all NaN.
    #[inline(always)]
    #[must_use]
    pub fn reciprocal(self) -> Self {
        let norm = self.norm();
        self.conjugate() / norm / norm
    }

    /// e to this power.
    #[inline(always)]
    #[must_use]
    pub fn exp(self) -> Self {
        let (axis, angle) = self.direction_and_length();
        let size = math::exp(self.w);
        // A real power that overflows is still real, though infinity times zero is NaN.
        let scale = |part: T| if part == T::ZERO { part } else { part * size };
        Self::from_parts(math::cos(angle), axis * math::sin(angle)).map(scale)
    }

    /// The principal logarithm. That of a negative real has π as its `x`, like a complex number's.
    #[inline(always)]
    #[must_use]
    pub fn log(self) -> Self {
        let (axis, length) = self.direction_and_length();
        Self::from_parts(math::log(self.norm()), axis * math::atan2(length, self.w))
    }

    /// Turns by `angle` radians about `axis`, of any length but zero, by the right-hand rule.
    #[inline(always)]
    pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
        let half = angle * 0.5.convert();
        Self::from_parts(math::cos(half), axis / axis.norm() * math::sin(half))
    }

    /// The unit axis and the angle, from 0 to 2π, of its rotation. A real one gives the x axis.
    #[inline(always)]
    pub fn to_axis_angle(self) -> (Vector<T, 3>, T) {
        let (axis, length) = self.direction_and_length();
        let half = math::atan2(length, self.w);
        (axis, half + half)
    }

    /// Turns `vector` by this quaternion, whose length must be one.
    #[inline(always)]
    pub fn rotate(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        let swing = self.vector().cross(vector + vector);
        vector + swing * self.w + self.vector().cross(swing)
    }

    /// The matrix that turns as [`rotate`](Self::rotate) does.
    #[inline(always)]
    pub fn to_matrix(self) -> SmallMatrix<T, 3, 3> {
        let (Self { w, x, y, z }, v) = (self, self.vector());
        let skew = SmallMatrix::from_rows([[w, -z, y], [z, w, -x], [-y, x, w]]);
        (v + v) * v.transpose() + skew * (w + w) - SmallMatrix::identity()
    }

    /// Of the vector part. A real quaternion has no direction, so any will do.
    #[inline(always)]
    fn direction_and_length(self) -> (Vector<T, 3>, T) {
        let length = self.vector().norm();
        let x_axis = Vector::new([T::ONE, T::ZERO, T::ZERO]);
        (if length == T::ZERO { x_axis } else { self.vector() / length }, length)
    }
}

impl<T: Real> Mul for Quaternion<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, right: Self) -> Self {
        let (a, b) = (self.vector(), right.vector());
        Self::from_parts(self.w * right.w - a.dot(b), b * self.w + a * right.w + a.cross(b))
    }
}

/// Multiplies by the reciprocal, on the right.
impl<T: Real> Div for Quaternion<T> {
    type Output = Self;

    #[inline(always)]
    fn div(self, right: Self) -> Self {
        self.mul(right.reciprocal())
    }
}

impl<T: Real> MulAssign for Quaternion<T> {
    #[inline(always)]
    fn mul_assign(&mut self, right: Self) {
        *self = *self * right;
    }
}

impl<T: Real> DivAssign for Quaternion<T> {
    #[inline(always)]
    fn div_assign(&mut self, right: Self) {
        *self = *self / right;
    }
}

element_wise!([] Quaternion<T>: Add, Sub; by scalar: Mul, Div);
approximate!([T: Number] Quaternion<T>, |quaternion| quaternion.coordinates().to_array());

impl<T: Real> SmallMatrix<T, 3, 3> {
    /// Turns by `angle` about `axis`, of any length but zero, by the right-hand rule.
    #[inline(always)]
    pub fn rotation_about(axis: Vector<T, 3>, angle: T) -> Self {
        Quaternion::from_axis_angle(axis, angle).to_matrix()
    }
}
