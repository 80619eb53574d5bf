//! What the names beside a tensor say about its quantisation.

use crate::{Dtype, Error, Result, format::index::Shards};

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

/// What the name of a tensor has in it, in lower case, if it helps to decode another.
const DECODERS: [&str; 6] = ["scale", "zero", "offset", "absmax", "g_idx", "scb"];

/// How the names of those start that are for a layer's activations, and leave its weights alone.
const OF_ACTIVATIONS: [&str; 7] = ["input_", "output_", "act_", "activation_", "k_", "v_", "kv_"];

/// The prefix of a tensor's layer, with its dot, and the rest of the name.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

fn refuse(evidence: Option<String>) -> Result<()> {
    evidence.map_or(Ok(()), |evidence| Err(Error::Quantised { evidence }))
}

/// Refuses a tensor whose entries are not its values, even once they are scaled.
pub(crate) fn refuse_unreadable(name: &str, shards: &Shards) -> Result<()> {
    let (layer, leaf) = split(name);
    let mut signs: Vec<_> = SUFFIXES.iter().map(|suffix| format!("{name}{suffix}")).collect();
    if PACKED.contains(&leaf) {
        signs.push(name.into());
    }
    if leaf == "weight" {
        signs.extend(PACKED.map(|packed| format!("{layer}{packed}")));
    }
    refuse(signs.into_iter().find(|sign| shards.contains_key(sign)))
}

/// Whether `other` looks like a part of the quantised form of the tensor of this `name`.
///
/// Every library has names of its own, so this goes by kind and not by a list.
fn may_decode(other: &str, name: &str, shards: &Shards) -> bool {
    let ((layer, leaf), (its_layer, its_leaf)) = (split(name), split(other));
    // Tensors of no layer have nothing to do with each other, as in most .npz files.
    let is_sibling = its_layer == layer && (!layer.is_empty() || leaf == "weight");
    // MXFP4's codes have a suffix that their companions lack.
    let mut owners = other.match_indices(['_', '.']).flat_map(|(at, _)| {
        ["_blocks", ".blocks", ""].map(|suffix| format!("{}{suffix}", &other[..at]))
    });
    let is_ours = owners.rfind(|it| shards.contains_key(it)).map_or(is_sibling, |it| it == name);
    let rest = other.strip_prefix(name).unwrap_or(its_leaf).trim_start_matches('_').to_lowercase();
    is_ours
        && DECODERS.iter().any(|word| rest.contains(word))
        && !OF_ACTIVATIONS.iter().any(|start| rest.starts_with(start))
}

/// Refuses the codes of this `name` if they have a companion that is not among the `used`.
pub(crate) fn refuse_unused(name: &str, used: &[&str], shards: &Shards) -> Result<()> {
    let mut unused = shards.keys().filter(|&other| other != name && !used.contains(&&**other));
    refuse(unused.find(|other| may_decode(other, name, shards)).cloned())
}

/// The name of the tensor that multiplies this one's entries, if there is one.
pub(crate) fn scale_name(name: &str, dtype: Dtype, shards: &Shards) -> Result<Option<String>> {
    let scale = Some(format!("{name}_scale")).filter(|scale| shards.contains_key(scale));
    // Unsigned codes are packed or offset, and wider ones hold several.
    let applied = scale
        .clone()
        .filter(|_| matches!(dtype, Dtype::E4m3 | Dtype::E5m2 | Dtype::Void8 | Dtype::I8));
    if dtype.bytes() == 1 || dtype.is_integer() {
        refuse_unused(name, applied.as_deref().as_slice(), shards)?;
    } else if split(name).1 == "weight" {
        // A wider float may have been scaled already.
        refuse(scale)?;
    }
    Ok(applied)
}
