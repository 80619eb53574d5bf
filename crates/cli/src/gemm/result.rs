//! Brings D from the device to its file, a part at a time.

use crate::element::with_real_output;
use anyhow::{Context, Result};
use falchion::{Element, ElementType, Matrix, Number};
use falchion_formats::{Dtype, Output};

const PART_LEN: usize = 1 << 18;

fn for_each_part<D: Element>(
    d: &Matrix<D>,
    mut take: impl FnMut(&[D]) -> Result<()>,
) -> Result<()> {
    let len = d.shape().columns;
    let mut buffer = vec![D::zeroed(); PART_LEN.min(len)];
    (0..len).step_by(PART_LEN).try_for_each(|first| {
        let part = &mut buffer[..PART_LEN.min(len - first)];
        d.read_at(first, part)?;
        take(part)
    })
}

/// The largest magnitude in a buffer of one row, among the values that `count`.
fn largest<D: Element + Number>(d: &Matrix<D>, counts: impl Fn(&f64) -> bool) -> Result<f64> {
    let mut largest = 0.0;
    for_each_part(d, |part| {
        let magnitudes = part.iter().map(|value| value.convert::<f64>().abs());
        largest = magnitudes.filter(&counts).fold(largest, f64::max);
        Ok(())
    })?;
    Ok(largest)
}

pub(super) fn has_infinity<D: Element + Number>(d: &Matrix<D>) -> Result<bool> {
    Ok(largest(d, |_| true)?.is_infinite())
}

/// The `default` type, or the next wider in which no finite value of `d` overflows.
pub(super) fn widened<D: Element + Number>(
    d: &Matrix<D>,
    default: ElementType,
) -> Result<ElementType> {
    if default == D::TYPE || default.is_integer() {
        return Ok(default);
    }
    let largest = largest(d, |value| value.is_finite())?;
    let fits = |&element: &_| {
        with_real_output!(element, |T| largest.convert::<T>().convert::<f64>().is_finite())
    };
    Ok([default, ElementType::F32].into_iter().find(fits).unwrap_or(D::TYPE))
}

/// Writes a buffer of one row as an array of this `shape` and `element` type.
pub(super) fn write<D: Element + Number>(
    d: &Matrix<D>,
    file: &Output,
    element: ElementType,
    shape: &[usize],
) -> Result<()> {
    let dtype = Dtype::of(element).with_context(|| format!("no file holds {element}"))?;
    let mut writer = file.begin(dtype, shape)?;
    for_each_part(d, |part| Ok(writer.write(part)?))?;
    Ok(writer.finish()?)
}

/// As [`write`], in the type that it has.
pub(super) fn write_verbatim<D: Element>(
    d: &Matrix<D>,
    file: &Output,
    shape: &[usize],
) -> Result<()> {
    let mut writer = file.begin(Dtype::of(D::TYPE).context("no file holds its type")?, shape)?;
    for_each_part(d, |part| Ok(writer.write_verbatim(part)?))?;
    Ok(writer.finish()?)
}
