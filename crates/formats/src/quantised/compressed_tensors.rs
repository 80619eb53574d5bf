//! compressed-tensors: matrices of n by k, packed along k or with a byte for each code.

use super::{
    config::{CompressedTensors, Weights},
    groups::{Grid, GroupIndex, Groups},
    layer::Layer,
    mxfp4,
    part::{Axis, Code, Packing, Part, Stored},
    settings::{self, Fit},
};
use crate::{Dtype, Error, Order::RowMajor, Result, entry::Entry};

/// `codes` is the last word of their name.
pub(super) fn open(layer: &Layer, codes: &str, config: &CompressedTensors) -> Result<Groups> {
    let stored = layer.get(codes)?;
    let mut settings = Vec::new();
    for scheme in config.config_groups.values() {
        let fit = scheme.targets.iter().map(|target| fit_of(target, layer.module())).min();
        settings.extend(scheme.weights.as_ref().map(|it| (fit.unwrap_or(Fit::General), it)));
    }
    let groups = settings::choose(settings, |weights| open_as(layer, stored.clone(), weights));
    groups.unwrap_or_else(|| Err(stored.bad("has no setting in the configuration")))
}

/// A target is a pattern, the name of a layer, or that of a class.
fn fit_of(target: &str, layer: &str) -> Fit {
    match target.strip_prefix("re:") {
        Some(pattern) => Fit::of_pattern(pattern, layer),
        None if target == layer => Fit::Named,
        None if target.starts_with(char::is_uppercase) => Fit::General,
        None => Fit::Elsewhere,
    }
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
                codes.bad(format!("holds {dtype}, which is no form of {kind} in {bits} bits"))
            );
        }
    };
    let grid = Grid::new(batch, extents, block);
    let codes = Part::new(codes, grid.of_codes(), RowMajor, packing)?;
    let scales = grid.scales(scales, RowMajor)?;

    // Early versions saved zeros for a symmetric weight, and a `g_idx` of -1 for one in order.
    let zero_points = layer.get_if("weight_zero_point", !weights.symmetric)?.map(|stored| {
        let packing = packing.filter(|it| it.word == stored.header.dtype);
        let packing = packing.map(|packing| Packing { along: Axis::N, ..packing });
        Part::new(stored, grid.of_scales(), RowMajor, packing)
    });
    let needs_index =
        weights.actorder == true || weights.actorder == "group" || weights.actorder == "dynamic";
    let index = layer.get_if("weight_g_idx", needs_index)?.map(|stored| {
        match stored.entries()?.iter().all(|&entry| entry == Entry::Signed(-1)) {
            true => Ok(GroupIndex::in_order(stored)),
            false => grid.group_index(stored),
        }
    });
    Ok(Groups {
        method: "compressed-tensors",
        codes,
        scales,
        zero_points: zero_points.transpose()?,
        index: index.transpose()?,
        grid,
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
