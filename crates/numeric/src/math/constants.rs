//! The constants that each of `f32` and `f64` has for the functions.

/// Polynomials list their highest power first, and split constants their largest part.
pub struct Constants<T: 'static> {
    /// `exp` is zero or infinite beyond this magnitude.
    pub(super) exp_limit: T,
    /// `erf` rounds to one from here on.
    pub(super) erf_limit: T,
    /// The Newton steps that take six correct bits to over half of the type's.
    pub(super) reciprocal_steps: u32,
    pub(super) ln_2: [T; 2],
    pub(super) half_pi: [T; 3],
    /// `exp r = 1 + r + r²·P(r)`, for |r| up to ln 2 / 2.
    pub(super) exp: &'static [T],
    /// `log(1 + f) = f + f²·P(f)`, for 1 + f from √½ to √2.
    pub(super) log: &'static [T],
    /// `sin r = r + r³·P(r²)`, for |r| up to π/4.
    pub(super) sin: &'static [T],
    /// `cos r = 1 + r²·P(r²)`, for |r| up to π/4.
    pub(super) cos: &'static [T],
    /// `atan t = t + t³·P(t²)`, for t from 0 to 1.
    pub(super) atan: &'static [T],
    /// `-log(1 - erf x) = x + x·P(x)`, for x from 0 to `erf_limit`.
    pub(super) erf: &'static [T],
}
