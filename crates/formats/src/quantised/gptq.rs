//! GPTQ: matrices of k by n, with codes packed along k, and zero points along n.

use super::{
    config::Gptq,
    groups::{Blocks, Groups, only_fit},
    layer::Layer,
    part::{Axis, Code, Packing, Part},
};
use crate::{Dtype, Error, Order::ColumnMajor, Result};

pub(super) fn open(layer: &Layer, config: &Gptq) -> Result<Groups> {
    let name = layer.name("qweight");
    let format = config.checkpoint_format.as_ref().or(config.format.as_ref());
    let zero_point = match format.map(|format| format.to_lowercase()).as_deref() {
        None | Some("gptq") => Code::UnsignedLessOne,
        Some("gptq_v2") => Code::Unsigned,
        Some(other) => return Err(Error::unsupported(&name, "GPTQ format", other)),
    };
    let (codes, zero_points) = (layer.get("qweight")?, layer.get("qzeros")?);
    let scales = layer.get("scales")?;
    let index =
        if config.desc_act { Some(layer.get("g_idx")?) } else { layer.optional("g_idx")? };
    let (batch, [words, n]) = codes.matrices()?;

    let overrides = config.dynamic.iter().flat_map(|it| it.values());
    let settings = overrides.map(|it| (it.bits, it.group_size));
    only_fit([(None, None)].into_iter().chain(settings).map(|(bits, group_size)| {
        let bits = Packing::check_bits(&name, bits.unwrap_or(config.bits))?;
        let packing = Packing::new(Dtype::I32, bits, Code::Unsigned, Axis::K);
        let k = index.as_ref().map_or(words.saturating_mul(packing.per_word()), |it| it.len());
        let blocks =
            Blocks::new(batch, [n, k], [Some(1), group_size.unwrap_or(config.group_size).0]);
        let of_zeros = Some(Packing { code: zero_point, along: Axis::N, ..packing });
        Ok(Groups {
            method: "GPTQ",
            codes: Part::new(codes.clone(), blocks.of_codes(), ColumnMajor, Some(packing))?,
            scales: blocks.scales(scales.clone(), ColumnMajor)?,
            zero_points: Some(Part::new(
                zero_points.clone(),
                blocks.of_scales(),
                ColumnMajor,
                of_zeros,
            )?),
            index: index.clone().map(|index| blocks.group_index(index)).transpose()?,
            blocks,
        })
    }))
}
