//! MXFP4: two 4-bit floats in a byte, and a power of two for each 32 of k.

use super::{
    groups::{Grid, Groups},
    layer::Layer,
    part::{Axis, Code, Packing, Part, Stored},
};
use crate::{Dtype, Order::RowMajor, Result, format::index::Shards};

const GROUP: usize = 32;
const CODES: Packing = Packing::new(Dtype::U8, 4, Code::E2m1, Axis::K);

/// gpt-oss stores a weight `w` as `w_blocks` and `w_scales`, or with dots. Either name stands for it.
pub(super) fn layer<'a>(shards: &'a Shards, name: &str) -> Option<Layer<'a>> {
    if shards.contains_key(name) {
        let layer = Layer { shards, prefix: name.strip_suffix("blocks")?.into() };
        // Any array may have such a name.
        return Some(layer).filter(|layer| {
            layer.has("scales") || layer.get("blocks").is_ok_and(|it| has_codes(&it))
        });
    }
    let layers = ['_', '.'].map(|joint| Layer { shards, prefix: format!("{name}{joint}") });
    layers.into_iter().find(|layer| layer.has("blocks"))
}

fn has_codes(stored: &Stored) -> bool {
    let (dtype, shape) = (stored.header.dtype, &stored.header.shape);
    dtype == CODES.word && shape.len() > 2 && shape.ends_with(&[GROUP / CODES.per_word()])
}

pub(super) fn open(layer: &Layer) -> Result<Groups> {
    let mut codes = layer.get("blocks")?;
    if !has_codes(&codes) {
        return Err(codes.bad("is not MXFP4, which is uint8 in the shape [.., n, k / 32, 16]"));
    }
    let (rows, [groups, bytes]) = codes.matrices()?;
    codes.header.shape = [rows, &[groups * bytes]].concat();
    of_matrices(codes, layer.get("scales")?)
}

/// From `codes` whose rows are not cut into groups.
pub(super) fn of_matrices(codes: Stored, scales: Stored) -> Result<Groups> {
    let (batch, [n, bytes]) = codes.matrices()?;
    let grid = Grid::new(batch, [n, bytes * CODES.per_word()], [Some(1), Some(GROUP)]);
    Ok(Groups {
        method: "MXFP4",
        codes: Part::new(codes, grid.of_codes(), RowMajor, Some(CODES))?,
        scales: grid.scales(scales, RowMajor)?,
        zero_points: None,
        index: None,
        grid,
    })
}
