//! compressed-tensors: matrices of n by k, packed along k or with a byte for each code.

use super::{
    config::{CompressedTensors, Weights},
    groups::{Blocks, GroupIndex, Groups, only_fit},
    layer::Layer,
    mxfp4,
    part::{Axis, Code, Packing, Part, Stored},
};
use crate::{Dtype, Error, Order::RowMajor, Result, Scale, entry::Entry};

/// Whether an unpacked weight has scales other than one for the tensor or for each row.
pub(super) fn has_groups(layer: &Layer) -> Result<bool> {
    let Some(scales) = layer.optional("weight_scale")? else { return Ok(false) };
    Ok(Scale::shape_for(&scales.header.shape, &layer.get("weight")?.header.shape).is_none())
}

/// `codes` is the last word of their name.
pub(super) fn open(layer: &Layer, codes: &str, config: &CompressedTensors) -> Result<Groups> {
    let stored = layer.get(codes)?;
    let schemes = config.config_groups.values().filter_map(|scheme| scheme.weights.as_ref());
    let fits: Vec<_> = schemes.map(|weights| open_as(layer, stored.clone(), weights)).collect();
    if fits.is_empty() {
        return Err(stored.bad("is quantised, and no group of the configuration has weights"));
    }
    only_fit(fits)
}

fn open_as(layer: &Layer, codes: Stored, weights: &Weights) -> Result<Groups> {
    let block = match (&*weights.strategy, weights.group_size, weights.block_structure) {
        ("tensor", ..) => [None, None],
        ("channel", ..) => [Some(1), None],
        ("group", Some(size), _) => [Some(1), size.0],
        ("block", _, Some(block)) => block.map(|extent| Some(extent.get())),
        (other, ..) => return Err(Error::unsupported(&codes.name, "strategy", other)),
    };
    let scales = layer.get("weight_scale")?;
    let (batch, stored_extents) = codes.matrices()?;
    let (packing, extents) = match (&*weights.kind, weights.num_bits, codes.header.dtype) {
        ("float", 4, Dtype::U8) if weights.symmetric => return mxfp4::of_matrices(codes, scales),
        ("float", 8, Dtype::E4m3 | Dtype::E5m2) | ("int", ..=8, Dtype::I8) => {
            (None, stored_extents)
        }
        ("int", bits, word @ Dtype::I32) => {
            let bits = Packing::check_bits(&codes.name, bits)?;
            (
                Some(Packing::new(word, bits, Code::Biased, Axis::K)),
                extents(&layer.get("weight_shape")?)?,
            )
        }
        (kind, bits, dtype) => {
            return Err(
                codes.bad(format!("holds {dtype}, which is no form of a {bits}-bit {kind}"))
            );
        }
    };
    let blocks = Blocks::new(batch, extents, block);

    // Early versions saved zeros for a symmetric weight, and a `g_idx` of -1 for one in order.
    let leaf = "weight_zero_point";
    let zero_points =
        if weights.symmetric { layer.optional(leaf)? } else { Some(layer.get(leaf)?) };
    let zero_points = zero_points.map(|stored| {
        let packing = packing.filter(|it| it.word == stored.header.dtype);
        let packing = packing.map(|packing| Packing { along: Axis::N, ..packing });
        Part::new(stored, blocks.of_scales(), RowMajor, packing)
    });
    let index = layer.optional("weight_g_idx")?.map(|stored| {
        match stored.entries()?.iter().all(|&entry| entry == Entry::Signed(-1)) {
            true => Ok(GroupIndex::in_order(stored)),
            false => blocks.group_index(stored),
        }
    });
    Ok(Groups {
        method: "compressed-tensors",
        codes: Part::new(codes, blocks.of_codes(), RowMajor, packing)?,
        scales: blocks.scales(scales, RowMajor)?,
        zero_points: zero_points.transpose()?,
        index: index.transpose()?,
        blocks,
    })
}

/// The n and k that a `weight_shape` ends with.
fn extents(shape: &Stored) -> Result<[usize; 2]> {
    let extent = |entry: Entry| usize::try_from(entry.convert::<u64>()?).ok();
    let extents: Option<Vec<_>> = shape.entries()?.into_iter().map(extent).collect();
    extents
        .and_then(|it| it.last_chunk().copied())
        .ok_or_else(|| shape.bad("holds no shape of a matrix"))
}
