//! fp8 with a scale for each block, as DeepSeek and transformers store it.

use super::{
    config::{Fp8, Method},
    groups::{Grid, Groups},
    layer::Layer,
    part::Part,
};
use crate::{Dtype, Error, Order::RowMajor, Result};

const USUAL_BLOCK: [usize; 2] = [128, 128];

/// It multiplies, despite its name.
pub(super) const SUFFIX: &str = "_scale_inv";

/// `weight` is the last word of the codes' name. There is none if they are not fp8, since their companion may then mean anything.
pub(super) fn open(layer: &Layer, weight: &str, method: Option<&Method>) -> Result<Option<Groups>> {
    let (codes, scales) = (layer.get(weight)?, layer.get(&format!("{weight}{SUFFIX}"))?);
    if !matches!(codes.header.dtype, Dtype::E4m3 | Dtype::E5m2) {
        return Ok(None);
    }
    let (batch, extents) = codes.matrices()?;
    let block = match method {
        // GPTQModel's scales divide.
        Some(Method::Fp8(Fp8 { weight_scale_semantics: Some(semantics), .. })) => {
            return Err(Error::unsupported(&codes.name, "weight_scale_semantics", semantics));
        }
        Some(Method::Fp8(Fp8 { weight_block_size: Some(block), .. })) => {
            block.map(|it| Some(it.get()))
        }
        Some(Method::Fp8(_)) | None if scales.len() == batch.iter().product::<usize>() => [None; 2],
        Some(Method::Fp8(_)) | None => USUAL_BLOCK.map(Some),
        Some(other) => return Err(Error::unsupported(&codes.name, "method", other.name())),
    };
    let grid = Grid::new(batch, extents, block);
    Ok(Some(Groups {
        method: "fp8",
        codes: Part::new(codes, grid.of_codes(), RowMajor, None)?,
        scales: grid.scales(scales, RowMajor)?,
        zero_points: None,
        index: None,
        grid,
    }))
}
