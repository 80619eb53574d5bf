//! GPTQ: matrices of k by n, with codes packed along k, and zero points along n.

use super::{
    config::Gptq,
    groups::{Grid, Groups},
    layer::Layer,
    part::{Axis, Code, Packing, Part},
    settings::{self, Fit},
};
use crate::{Dtype, Error, Order::ColumnMajor, Result};

pub(super) fn open(layer: &Layer, config: &Gptq) -> Result<Groups> {
    let name = layer.name("qweight");
    let format = config.checkpoint_format.as_ref().or(config.format.as_ref());
    let zero_point = match format.map(|format| format.to_lowercase()).as_deref() {
        None | Some("gptq") if config.meta["quantizer"].to_string().contains("gptqmodel") => {
            Code::LessOneByWord
        }
        None | Some("gptq") => Code::LessOne,
        Some("gptq_v2") => Code::Unsigned,
        Some(other) => return Err(Error::unsupported(&name, "GPTQ format", other)),
    };
    let (codes, zero_points) = (layer.get("qweight")?, layer.get("qzeros")?);
    let scales = layer.get("scales")?;
    let index = layer.get_if("g_idx", config.desc_act)?;
    let (batch, [words, n]) = codes.matrices()?;

    let mut settings = vec![(Fit::General, (None, None))];
    // One that starts with `-:` is for layers that are not quantised.
    for (pattern, setting) in config.dynamic.iter().flatten().filter(|it| !it.0.starts_with("-:")) {
        let fit = Fit::of_pattern(pattern.trim_start_matches("+:"), layer.module());
        settings.push((fit, (setting.bits, setting.group_size)));
    }
    let groups = settings::choose(settings, |(bits, group_size)| {
        let bits = Packing::check_bits(&name, bits.unwrap_or(config.bits))?;
        let packing = Packing::new(Dtype::I32, bits, Code::Unsigned, Axis::K);
        let k = index.as_ref().map_or(words.saturating_mul(packing.per_word()), |it| it.len());
        let grid = Grid::new(batch, [n, k], [Some(1), group_size.unwrap_or(config.group_size).0]);
        let of_zeros = Some(Packing { code: zero_point, along: Axis::N, ..packing });
        Ok(Groups {
            method: "GPTQ",
            codes: Part::new(codes.clone(), grid.of_codes(), ColumnMajor, Some(packing))?,
            scales: grid.scales(scales.clone(), ColumnMajor)?,
            zero_points: Some(Part::new(
                zero_points.clone(),
                grid.of_scales(),
                ColumnMajor,
                of_zeros,
            )?),
            index: index.clone().map(|index| grid.group_index(index)).transpose()?,
            grid,
        })
    });
    groups.expect("there is a general setting")
}
