//! NumPy's rules of shape: from a call's arrays to batches of matrices that agree.

use crate::{
    array::Array,
    errors::value_error,
    job::{Job, Role},
    operand::Operand,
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
    let Job { a, b, gate, out, inputs, options, .. } = job;
    if let Some(gate) = gate.as_ref().filter(|it| it.scales().is_some()) {
        return Err(value_error!(
            "`{}` cannot be block-scaled: give its activation as `alpha`",
            gate.array.name
        ));
    }
    if let Some(Operand { array: gate, .. }) = gate {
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
        [&mut *b].into_iter().chain(gate.as_mut()).for_each(Operand::transpose);
    }
    a.check_along_k(false)?;
    b.check_along_k(true)?;
    gate.iter().try_for_each(|it| it.check_along_k(true))?;
    let is_repeated = |it: &&Operand| {
        it.is_whole() && it.array.strided.len() > 2 && it.array.strided.batch() != batch
    };
    if let Some(operand) = [&*a, &*b].into_iter().find(is_repeated) {
        return Err(value_error!(
            "{}, and needs the result's batch, {}",
            described(&operand.array),
            Shape(&batch)
        ));
    }
    // Scales fold with A's rows only if each row has its own, and B's would have to lose their batch.
    let has_squares = a
        .scales()
        .is_some_and(|it| it.strided.matrix()[0].extent != a.array.strided.matrix()[0].extent);
    let has_fixed_rows =
        a.is_whole() || has_squares || (b.is_whole() || b.scales().is_some()) && b_axes > 2;
    let mut of_a = a.arrays_mut().map(|it| &mut it.strided);
    let (a, mut scales, b) =
        (of_a.next().expect("it has an array"), of_a.next(), &mut b.array.strided);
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

    for array in [&mut *a].into_iter().chain(scales.as_deref_mut()) {
        let mut whole = batch.clone();
        whole.extend(array.matrix().map(|axis| axis.extent));
        *array = array.broadcast(&whole).expect("the batch is the common one");
    }
    // A bias for each matrix and column would vary along both axes of the folded matrix.
    let stays_a_vector = |(role, it): &(Role, Array)| {
        let [outer @ .., rows, columns] = &*it.strided else { return true };
        *role == Role::C
            || columns.stride == 0 && !matches!(role, Role::ColumnScales | Role::BZeroPoints)
            || outer.iter().chain([rows]).all(|axis| axis.extent == 1 || axis.stride == 0)
    };
    if !has_fixed_rows && options.triangle.is_none() && inputs.iter().all(stays_a_vector) {
        let inputs = inputs.iter_mut().map(|it| &mut it.1.strided);
        fold_rows(
            b,
            &mut SmallVec::<[_; 4]>::from_iter(
                [a, &mut out.strided].into_iter().chain(scales).chain(inputs),
            ),
        );
    }
    gate.iter_mut().for_each(|it| it.array.strided = b.clone());
    Ok(())
}

/// Checks that an `input` varies only as its `role` allows, once it is `spread` over the result.
fn check_vector(role: Role, input: &Array, spread: &Strided) -> PyResult<()> {
    let needed = match (role, spread.matrix().map(|axis| axis.extent > 1 && axis.stride > 0)) {
        (Role::RowScales | Role::AZeroPoints, [_, true]) => {
            "a value for each row, as in shape (m, 1)"
        }
        (Role::ColumnScales | Role::BZeroPoints, [true, _]) => {
            "a value for each column, as in shape (n,)"
        }
        (Role::Bias, [true, true]) => "a value for each row, or one for each column",
        _ => return Ok(()),
    };
    Err(value_error!("{}, and needs at most {needed}", described(input)))
}
