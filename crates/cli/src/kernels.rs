//! `falchion kernels`: the catalogue as a table.

use crate::{
    failure::{Failure, say},
    operation,
};
use falchion::KernelInfo;
use itertools::Itertools;

pub(crate) fn run() -> Result<(), Failure> {
    let tile = |kernel: &KernelInfo| kernel.tile().iter().join("x");
    let width = |cell: fn(&KernelInfo) -> String| {
        falchion::kernels().map(|kernel| cell(kernel).len()).max().unwrap_or(0)
    };
    let names = width(|kernel| kernel.name().into());
    let (operands, tiles) = (width(operation::abilities), width(tile));
    say!(
        "{:names$}  {:operands$}  class  target  {:tiles$}  stages  cluster  shared memory",
        "name",
        "operands",
        "tile"
    )?;
    for kernel in falchion::kernels() {
        say!(
            "{:names$}  {:operands$}  {:5}  {:6}  {:tiles$}  {:6}  {:7}  {:9} KiB",
            kernel.name(),
            operation::abilities(kernel),
            kernel.op_class(),
            kernel.target().to_string(),
            tile(kernel),
            kernel.stages(),
            kernel.cluster(),
            kernel.shared_bytes().div_ceil(1024),
        )?;
    }
    Ok(())
}
