//! The matrices of geometry. They multiply column vectors, and angles are in radians.

use super::{SmallMatrix, Vector};
use falchion_numeric::{Number, Real, math};

impl<T: Real> SmallMatrix<T, 2, 2> {
    /// Turns the x axis towards the y axis by `angle`.
    #[inline(always)]
    pub fn rotation(angle: T) -> Self {
        let (sin, cos) = (math::sin(angle), math::cos(angle));
        Self::from_rows([[cos, -sin], [sin, cos]])
    }
}

impl<T: Real, const N: usize> SmallMatrix<T, N, N> {
    /// Mirrors in the plane through the origin with this normal, of any length but zero.
    #[inline(always)]
    pub fn reflection(normal: Vector<T, N>) -> Self {
        let unit = normal / normal.norm();
        Self::identity() - (unit + unit) * unit.transpose()
    }

    /// Moves by `offset`, in homogeneous coordinates: `N` is `D + 1`.
    #[inline(always)]
    pub fn translation<const D: usize>(offset: Vector<T, D>) -> Self {
        const { assert!(N == D + 1, "homogeneous coordinates have one more dimension") };
        Self::identity().with_slice(0, D, offset)
    }

    /// The same map in homogeneous coordinates: `H` is `N + 1`.
    #[inline(always)]
    pub fn to_homogeneous<const H: usize>(self) -> SmallMatrix<T, H, H> {
        const { assert!(H == N + 1, "homogeneous coordinates have one more dimension") };
        SmallMatrix::identity().with_slice(0, 0, self)
    }
}

impl<T: Real> SmallMatrix<T, 4, 4> {
    /// Projects as OpenGL does: the eye looks down -z, and depths `near` and `far` go to -1 and 1.
    ///
    /// `aspect` is the width of the view over its height.
    #[inline(always)]
    pub fn perspective(aspect: T, vertical_angle: T, near: T, far: T) -> Self {
        let half_angle = vertical_angle * 0.5.convert();
        let focal_length = math::cos(half_angle) / math::sin(half_angle);
        let (zero, depth) = (T::ZERO, near - far);
        Self::from_rows([
            [focal_length / aspect, zero, zero, zero],
            [zero, focal_length, zero, zero],
            [zero, zero, (near + far) / depth, (near + near) * far / depth],
            [zero, zero, -T::ONE, zero],
        ])
    }
}
