//! `falchion._native`: checks a GEMM on DLPack arrays, and launches it.
//!
//! The Python package allocates the result, and knows each framework's streams and gradients.

mod array;
mod attention;
mod checkpoint;
mod dlpack;
mod errors;
mod grouped;
mod job;
mod matrices;
mod operand;
mod options;
mod place;
mod quantised;
mod shapes;
mod sparse;
mod torch;

use array::Loans;
use errors::{Names, without_panics};
use job::{Job, Role};
use operand::Operand;
use options::Options;
use place::Workspace;
use pyo3::{prelude::*, types::PyDict};

type Object<'py> = Bound<'py, PyAny>;

/// What every call has, in the order of its arguments.
struct Call<'a, 'py> {
    out: &'a Object<'py>,
    a: &'a Object<'py>,
    b: &'a Object<'py>,
    is_linear: bool,
    c: Option<&'a Object<'py>>,
    bias: Option<&'a Object<'py>>,
    activation: Option<&'a Object<'py>>,
    options: Option<&'a Bound<'py, PyDict>>,
}

impl<'py> Call<'_, 'py> {
    fn names(&self) -> Names {
        if self.is_linear { Names::LINEAR } else { Names::MATMUL }
    }

    /// With its axes aligned.
    fn job(&self, loans: &mut Loans<'py>) -> PyResult<Job> {
        let names = self.names();
        let mut job = Job::new(
            Operand::of(self.a, names.a, loans)?,
            Operand::of(self.b, names.b, loans)?,
            loans.borrow(self.out, "out")?,
            Options::with_activation(self.activation)?,
        );
        for (role, name, input) in [(Role::C, names.c, self.c), (Role::Bias, "bias", self.bias)] {
            if let Some(input) = input {
                job.inputs.push((role, loans.borrow(input, name)?));
            }
        }
        for (key, value) in self.options.into_iter().flatten() {
            options::set(&mut job, key.extract()?, &value, loans)?;
        }
        shapes::align(&mut job, self.is_linear)?;
        Ok(job)
    }

    /// As [`gemm`].
    fn launch(
        &self,
        allocate: Option<&Object<'py>>,
        stream: Option<usize>,
        emulates: bool,
    ) -> PyResult<Workspace> {
        let mut loans = Loans::new(stream);
        let mut job = self.job(&mut loans)?;
        let place = place::common(job.places(), emulates)?;
        job.check_overlaps()?;
        let stream = loans.stream(place)?;
        let allocate = allocate.map(|it| (it.as_unbound(), self.out.as_unbound()));
        let launch = || place::launch(&mut job, place, stream, allocate);
        self.out.py().detach(launch).map_err(|failure| failure.explained(self.names()))
    }
}

/// Queues `out` = activation(`a`·`b` + `c` + `bias`). A linear layer's `b` is its weight, which is n by k.
///
/// `allocate(bytes, out)` gives a workspace, and `stream` is the one that the arrays' framework is on.
#[pyfunction]
#[pyo3(signature = (out, a, b, is_linear, c, bias, activation, allocate, stream, emulates, /, **options))]
#[expect(
    clippy::too_many_arguments,
    reason = "an object to hold them would add to the time of each call"
)]
fn gemm<'py>(
    out: &Object<'py>,
    a: &Object<'py>,
    b: &Object<'py>,
    is_linear: bool,
    c: Option<&Object<'py>>,
    bias: Option<&Object<'py>>,
    activation: Option<&Object<'py>>,
    allocate: Option<&Object<'py>>,
    stream: Option<usize>,
    emulates: bool,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<()> {
    let call = Call { out, a, b, is_linear, c, bias, activation, options };
    without_panics(|| call.launch(allocate, stream, emulates).map(drop))
}

/// Raises what [`gemm`] would for arrays of these shapes and types, and touches none of them.
#[pyfunction]
#[pyo3(signature = (out, a, b, is_linear, c, bias, activation, /, **options))]
#[expect(clippy::too_many_arguments, reason = "they are those of `gemm`")]
fn check<'py>(
    out: &Object<'py>,
    a: &Object<'py>,
    b: &Object<'py>,
    is_linear: bool,
    c: Option<&Object<'py>>,
    bias: Option<&Object<'py>>,
    activation: Option<&Object<'py>>,
    options: Option<&Bound<'py, PyDict>>,
) -> PyResult<()> {
    without_panics(|| {
        let call = Call { out, a, b, is_linear, c, bias, activation, options };
        call.job(&mut Loans::new(None))?.check().map_err(|failure| failure.explained(call.names()))
    })
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        attention::attention,
        check,
        checkpoint::Checkpoint,
        gemm,
        grouped::{grouped_matmul, moe},
        quantised::{Layout, quantise, quantise_blocks},
        sparse::Sparse,
        torch::TorchLinear,
    };
}
