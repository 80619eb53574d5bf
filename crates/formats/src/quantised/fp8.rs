//! fp8 with a scale for each block, as DeepSeek and transformers store it.

use super::{
    config::{Fp8, Method},
    groups::{Blocks, Groups},
    layer::Layer,
    part::Part,
};
use crate::{Dtype, Error, Order::RowMajor, Result};

const USUAL_BLOCK: [usize; 2] = [128, 128];

/// There is none if the weight is of another type, whose companion may mean anything.
pub(super) fn open(layer: &Layer, method: Option<&Method>) -> Result<Option<Groups>> {
    // It multiplies, despite its name.
    let (codes, scales) = (layer.get("weight")?, layer.get("weight_scale_inv")?);
    if !matches!(codes.header.dtype, Dtype::E4m3 | Dtype::E5m2) {
        return Ok(None);
    }
    let (batch, extents) = codes.matrices()?;
    let block = match method {
        Some(Method::Fp8(Fp8 { weight_block_size: Some(block) })) => block.map(|it| Some(it.get())),
        Some(Method::Fp8(_)) | None if scales.len() == batch.iter().product::<usize>() => [None; 2],
        Some(Method::Fp8(_)) | None => USUAL_BLOCK.map(Some),
        Some(other) => return Err(Error::unsupported(&codes.name, "method", other.name())),
    };
    let blocks = Blocks::new(batch, extents, block);
    Ok(Some(Groups {
        method: "fp8",
        codes: Part::new(codes, blocks.of_codes(), RowMajor, None)?,
        scales: blocks.scales(scales, RowMajor)?,
        zero_points: None,
        index: None,
        blocks,
    }))
}
