//! NumPy's rules of shape: from a call's arrays to batches of matrices that agree.

use crate::{
    array::Array,
    errors::value_error,
    job::{Job, Role},
};
use falchion::tensor::{Axis, Strided, fold_rows};
use pyo3::PyResult;
use smallvec::SmallVec;
use std::fmt;

/// As Python prints it.
struct Shape<'a>(&'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] => write!(f, "({only},)"),
            all => write!(f, "({})", Vec::from_iter(all.iter().map(usize::to_string)).join(", ")),
        }
    }
}

fn described(array: &Array) -> String {
    format!("`{}` has shape {}", array.name, Shape(&array.strided.shape()))
}

/// Gives every array of `job` rows and columns, and all but B the result's batch. The B of a job that `is_linear`
/// is a weight, and is transposed.
pub(crate) fn align(job: &mut Job, is_linear: bool) -> PyResult<()> {
    let Job { a, b, gate, out, inputs, .. } = job;
    if let Some(gate) = gate {
        let is_alike = |(own, other): (&Axis, &Axis)| own.extent <= 1 || own.stride == other.stride;
        if gate.strided.shape() != b.array.strided.shape() {
            return Err(value_error!("{} and {}", described(gate), described(&b.array)));
        }
        if !gate.strided.iter().zip(b.array.strided.iter()).all(is_alike) {
            return Err(value_error!("`gate` needs the strides of `{}`", b.array.name));
        }
    }
    let (a_axes, b_axes) = (a.array.strided.len(), b.array.strided.len());
    let both = || format!("{} and {}", described(&a.array), described(&b.array));
    if a_axes == 0 || b_axes == 0 || is_linear && b_axes > 2 {
        let most = if is_linear { ", and a weight has at most two" } else { "" };
        return Err(value_error!("{}: each needs an axis{most}", both()));
    }
    let b_sums = if is_linear || b_axes == 1 { b_axes - 1 } else { b_axes - 2 };
    let [of_a, of_b] = [a.array.strided[a_axes - 1].extent, b.array.strided[b_sums].extent];
    if of_a != of_b {
        return Err(value_error!(
            "{}: the axes that are summed have {of_a} and {of_b} elements",
            both()
        ));
    }
    let batch = a.array.strided.common_batch(&b.array.strided);
    let batch = batch.ok_or_else(|| value_error!("{}: their batches do not broadcast", both()))?;

    // A vector has no rows or no columns in the result, and one of them in the launch.
    if is_linear {
        b.transpose();
    }
    a.check_along_k(false)?;
    b.check_along_k(true)?;
    let has_fixed_rows = a.is_sparse();
    let (a, b) = (&mut a.array.strided, &mut b.array.strided);
    let (has_rows, has_columns) = (a_axes > 1, b_axes > 1);
    let mut result = batch.clone();
    if has_rows {
        result.push(a.matrix()[0].extent)
    } else {
        a.unsqueeze(0)
    }
    if has_columns {
        result.push(b.matrix()[1].extent)
    } else {
        b.unsqueeze(1)
    }
    let mismatch = |it: &Array, verb| {
        value_error!("{}, and needs to {verb} the result's, {}", described(it), Shape(&result))
    };
    if out.strided.shape() != result {
        return Err(mismatch(out, "have"));
    }
    let as_matrices = |strided: &mut Strided| {
        for (has_axis, index) in [(has_rows, batch.len()), (has_columns, batch.len() + 1)] {
            if !has_axis {
                strided.unsqueeze(index);
            }
        }
    };
    as_matrices(&mut out.strided);
    for (role, input) in inputs.iter_mut() {
        let spread =
            input.strided.broadcast(&result).filter(|_| input.strided.len() <= result.len());
        let mut spread = spread.ok_or_else(|| mismatch(input, "broadcast to"))?;
        as_matrices(&mut spread);
        check_vector(*role, input, &spread)?;
        input.strided = spread;
    }

    let mut whole = batch;
    whole.extend(a.matrix().map(|axis| axis.extent));
    *a = a.broadcast(&whole).expect("the batch is the common one");
    // A bias for each matrix and column would vary along both axes of the folded matrix.
    let stays_a_vector = |(role, it): &(Role, Array)| {
        let [outer @ .., rows, columns] = &*it.strided else { return true };
        *role == Role::C
            || columns.stride == 0 && *role != Role::ColumnScales
            || outer.iter().chain([rows]).all(|axis| axis.extent == 1 || axis.stride == 0)
    };
    if !has_fixed_rows && inputs.iter().all(stays_a_vector) {
        let inputs = inputs.iter_mut().map(|it| &mut it.1.strided);
        fold_rows(
            b,
            &mut SmallVec::<[_; 4]>::from_iter([a, &mut out.strided].into_iter().chain(inputs)),
        );
    }
    gate.iter_mut().for_each(|it| it.strided = b.clone());
    Ok(())
}

/// Checks that an `input` varies only as its `role` allows, once it is `spread` over the result.
fn check_vector(role: Role, input: &Array, spread: &Strided) -> PyResult<()> {
    let needed = match (role, spread.matrix().map(|axis| axis.extent > 1 && axis.stride > 0)) {
        (Role::RowScales, [_, true]) => "a value for each row, as in shape (m, 1)",
        (Role::ColumnScales, [true, _]) => "a value for each column, as in shape (n,)",
        (Role::Bias, [true, true]) => "a value for each row, or one for each column",
        _ => return Ok(()),
    };
    Err(value_error!("{}, and needs at most {needed}", described(input)))
}
