//! `falchion gemm`: multiplies arrays from files.

mod arguments;
mod bounds;
mod input;
mod job;
mod operands;
mod result;
mod shapes;
mod terms;
mod types;

pub(crate) use arguments::{Arguments, factor};

use crate::failure::{Failure, OrFailure};
use job::Job;

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    Job::check(arguments).or_refuse()?.run()
}
