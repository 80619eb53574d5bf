//! What the names beside a tensor say about its quantisation.

use crate::{Dtype, Error, Result};

/// Packed codes and their zero points, of GPTQ, AWQ and compressed-tensors.
const PACKED: [&str; 3] = ["qweight", "qzeros", "weight_packed"];

/// What follows a tensor's name in that of a companion which changes its meaning.
const SUFFIXES: [&str; 8] = [
    "_scale_inv",
    "_scale_2",
    "_global_scale",
    "_zero_point",
    "_g_idx",
    "_packed",
    ".absmax",
    ".quant_map",
];

/// The scales of an 8-bit `weight`, under names whose convention we do not read.
const OTHER_SCALES: [&str; 4] = ["SCB", "scale", "scales", "scale_weight"];

/// The prefix of a tensor's layer, with its dot, and the rest of the name.
fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

fn refuse(evidence: Option<String>) -> Result<()> {
    evidence.map_or(Ok(()), |evidence| Err(Error::Quantised { evidence }))
}

/// Refuses a tensor whose entries are not its values, even once they are scaled.
pub(crate) fn refuse_unreadable(name: &str, has: impl Fn(&str) -> bool) -> Result<()> {
    let (layer, leaf) = split(name);
    let mut signs: Vec<_> = SUFFIXES.iter().map(|suffix| format!("{name}{suffix}")).collect();
    if PACKED.contains(&leaf) {
        signs.push(name.into());
    }
    if leaf == "weight" {
        signs.extend(PACKED.map(|packed| format!("{layer}{packed}")));
    }
    // MXFP4.
    signs.extend(name.strip_suffix("blocks").map(|stem| format!("{stem}scales")));
    refuse(signs.into_iter().find(|sign| has(sign)))
}

/// The name of the tensor that multiplies this one's entries, if one does.
pub(crate) fn scale_name(
    name: &str,
    dtype: Dtype,
    has: impl Fn(&str) -> bool,
) -> Result<Option<String>> {
    let (layer, leaf) = split(name);
    // MLX packs its codes in a `weight` of uint32.
    if leaf == "weight" && (dtype.bytes() == 1 || dtype.is_integer()) {
        refuse(OTHER_SCALES.iter().map(|it| format!("{layer}{it}")).find(|it| has(it)))?;
    }
    let scale = Some(format!("{name}_scale")).filter(|scale| has(scale));
    match dtype {
        Dtype::E4m3 | Dtype::E5m2 | Dtype::Void8 | Dtype::I8 => Ok(scale),
        // Unsigned codes are packed or offset, and a wider float may have been scaled already.
        _ if leaf == "weight" || dtype == Dtype::U8 => refuse(scale).map(|()| None),
        _ => Ok(None),
    }
}
