//! `falchion kernels`: the catalogue as a table.

use crate::failure::{Failure, say};
use itertools::Itertools;

pub(crate) fn run() -> Result<(), Failure> {
    let width = falchion::kernels().map(|kernel| kernel.name().len()).max().unwrap_or(0);
    say!(
        "{:width$}  operands  class  target  tile         stages  cluster  shared memory",
        "name"
    )?;
    for kernel in falchion::kernels() {
        say!(
            "{:width$}  {:8}  {:5}  {:6}  {:11}  {:6}  {:7}  {:9} KiB",
            kernel.name(),
            kernel.operand_type(),
            kernel.op_class(),
            kernel.target().to_string(),
            kernel.tile().iter().join("x"),
            kernel.stages(),
            kernel.cluster(),
            kernel.shared_memory().div_ceil(1024),
        )?;
    }
    Ok(())
}
