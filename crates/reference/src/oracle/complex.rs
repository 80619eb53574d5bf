//! What each part of a complex element of D may be.

use super::{
    epilogue::Epilogue,
    sum::{Arithmetic, Lines},
};
use crate::HostMatrix;
use falchion_numeric::Complex;
use std::ops::Range;

/// The roundings between a sum and its element, each by at most half of ε in each part.
const ROUNDINGS: f64 = 8.0;

/// A row of A as one real line, twice its `depth` long.
pub(super) fn row(a: &HostMatrix, batch: usize, row: usize, depth: usize) -> Lines {
    let values = (0..depth).map(|k| a.get_complex([batch, row, k]));
    Lines::new(values.flat_map(|it| [it.re, it.im]).collect(), 2 * depth)
}

/// Each of these `columns` of B as two lines, which by that give the real and the imaginary part.
pub(super) fn columns(bt: &HostMatrix, batch: usize, columns: Range<usize>, depth: usize) -> Lines {
    let mut reals = Vec::with_capacity(4 * depth * columns.len());
    for column in columns {
        let values = (0..depth).map(|k| bt.get_complex([batch, column, k]));
        reals.extend(values.clone().flat_map(|it| [it.re, -it.im]));
        reals.extend(values.flat_map(|it| [it.im, it.re]));
    }
    Lines::new(reals, 2 * depth)
}

/// The least and the most of each part of the element `at`, from a [`row`] and this `line` of some [`columns`]. With none, A·B is left out.
pub(super) fn ranges(
    (arithmetic, epilogue): (Arithmetic, &Epilogue),
    product: Option<(&Lines, &Lines, usize)>,
    at: [usize; 3],
) -> [[f64; 2]; 2] {
    let (beta, bias) = (epilogue.beta.get_complex(at), epilogue.bias.get_complex(at));
    let c = if beta == Complex::ZERO { Complex::ZERO } else { epilogue.c.get_complex(at) };
    let (mut value, mut size) = (beta * c + bias, beta.l1_norm() * c.l1_norm() + bias.l1_norm());
    let mut error = 0.0;
    if let Some((a, b, line)) = product {
        let [re, im] = [0, 1].map(|part| arithmetic.sum(a, b, 2 * line + part));
        let factors =
            epilogue.scales.iter().flatten().chain([&epilogue.alpha]).map(|it| it.get_complex(at));
        let (sum, gain) = (
            Complex::new(re.value, im.value),
            factors.clone().map(|it| it.l1_norm()).product::<f64>(),
        );
        value += factors.fold(sum, |value, factor| value * factor);
        (size, error) = (size + gain * sum.l1_norm(), gain * re.error.max(im.error));
    }
    let error = error + ROUNDINGS * arithmetic.epsilon() / 2.0 * size;
    [value.re, value.im].map(|part| [part - error, part + error])
}
