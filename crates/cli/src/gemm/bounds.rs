//! How large an integer result can be, and what an array's values need of a type.

use super::input::Input;
use crate::operation::Operation;
use anyhow::Result;
use falchion::ElementType;
use falchion_formats::{Dtype, Error};

/// The magnitudes up to which f32 and f64 have every whole number.
pub(super) const F32_WHOLE: u128 = 1 << f32::MANTISSA_DIGITS;
pub(super) const F64_WHOLE: u128 = 1 << f64::MANTISSA_DIGITS;

/// The largest magnitude of a sum of `k` products of any operands of these types.
pub(super) fn of_types(operation: Operation, k: usize) -> u128 {
    let magnitude = |element: ElementType| match element {
        ElementType::S8 | ElementType::S4 => 1 << (element.bits() - 1),
        _ => (1 << element.bits()) - 1,
    };
    let terms = if operation.sparse { k / 4 * 2 + (k % 4).min(2) } else { k };
    terms as u128 * magnitude(operation.a) * magnitude(operation.b)
}

/// A bound on every sum and partial sum of these very operands, each with its axis of k.
///
/// It is the product of the longest row's and column's norms, by the Cauchy-Schwarz inequality.
pub(super) fn of_values(operands: [(&Input, usize); 2]) -> Result<u128> {
    let mut product = 1u128;
    for (input, k_axis) in operands {
        let squares = input.named(input.tensor.fold_lines(k_axis, |sum: u128, value: i64| {
            sum.saturating_add(u128::from(value.unsigned_abs()).pow(2))
        }))?;
        product = product.saturating_mul(squares.into_iter().max().unwrap_or(0));
    }
    Ok(product.isqrt())
}

/// The magnitude of a factor, if it is whole.
pub(super) fn of_factor(factor: f64) -> Option<u128> {
    (factor.fract() == 0.0).then_some(factor.abs() as u128)
}

/// The largest magnitude in an array, if all its values are whole and fit s64.
pub(super) fn of_addend(input: &Input) -> Result<Option<u128>> {
    let mut largest = 0;
    let read = input.tensor.read_parts(|_, part: &[i64]| {
        largest = part.iter().map(|value| value.unsigned_abs()).fold(largest, u64::max);
        Ok(())
    });
    match read {
        Err(Error::DoesNotFit { .. }) => Ok(None),
        read => input.named(read).map(|()| Some(largest.into())),
    }
}

/// Whether f32 has every value of an array.
pub(super) fn fits_f32(input: &Input) -> Result<bool> {
    let dtype = input.tensor.dtype();
    let mut fits = true;
    if dtype.bytes() > 2 && dtype != Dtype::F32 {
        input.named(input.tensor.read_parts(|_, part: &[f64]| {
            fits &= part.iter().all(|&value| value.is_nan() || f64::from(value as f32) == value);
            anyhow::Ok(())
        }))?;
    }
    Ok(fits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::Options;
    use falchion::ElementType::{B1, S4, S8, U4, U8};
    use itertools::iproduct;

    #[test]
    fn a_plain_product_leaves_s32_where_the_library_says() {
        for (a, b, sparse) in iproduct!([S8, U8, S4, U4, B1], [S8, U8], [false, true]) {
            let operation = Options { sparse, ..Options::default() }.operation([a, b]);
            let longest = falchion::longest_i32_k([a, b], sparse);
            let fits = |k| i32::try_from(of_types(operation, k)).is_ok();
            assert!(fits(longest) && !fits(longest + 1), "{operation}");
        }
    }
}
