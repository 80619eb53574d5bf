//! AWQ, in its version "gemm": matrices of k by n, packed along n.

use super::{
    config::Awq,
    groups::{Grid, Groups},
    layer::Layer,
    part::{Axis, Code, Packing, Part},
};
use crate::{Dtype, Error, Order::ColumnMajor, Result};

const PACKING: Packing =
    Packing { is_interleaved: true, ..Packing::new(Dtype::I32, 4, Code::Unsigned, Axis::N) };

pub(super) fn open(layer: &Layer, config: &Awq) -> Result<Groups> {
    let name = layer.name("qweight");
    // That backend has a layout of its own, whatever the version says.
    let backend = config.backend.as_deref().filter(|&backend| backend == "llm-awq");
    let version = backend.or(config.version.as_deref()).or(config.format.as_deref());
    if let Some(other) = version.filter(|version| !version.eq_ignore_ascii_case("gemm")) {
        return Err(Error::unsupported(&name, "AWQ version", other));
    }
    if config.bits != PACKING.bits {
        return Err(Error::unsupported(&name, "number of bits", config.bits));
    }
    let codes = layer.get("qweight")?;
    let (batch, [k, words]) = codes.matrices()?;
    let n = words.saturating_mul(PACKING.per_word());
    let grid = Grid::new(batch, [n, k], [Some(1), config.group_size.0]);
    Ok(Groups {
        method: "AWQ",
        codes: Part::new(codes, grid.of_codes(), ColumnMajor, Some(PACKING))?,
        scales: grid.scales(layer.get("scales")?, ColumnMajor)?,
        zero_points: Some(Part::new(
            layer.get("qzeros")?,
            grid.of_scales(),
            ColumnMajor,
            Some(PACKING),
        )?),
        index: None,
        grid,
    })
}
