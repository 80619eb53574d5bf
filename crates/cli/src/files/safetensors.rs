//! The header of the .safetensors format.

use super::{
    input::{Header, read_header_bytes},
    scalar::{ByteOrder, Scalar},
};
use anyhow::{Context, Result, bail, ensure};
use falchion::ElementType;
use itertools::Itertools;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use std::io::Read;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The name of the one tensor in a file that we write.
const OUTPUT_NAME: &str = "D";

/// Finds the tensor called `name`, or the only one.
pub(super) fn read_header(file: &mut impl Read, name: Option<&str>) -> Result<Header> {
    let prefix = read_header_bytes(file, size_of::<u64>())?;
    ensure!(
        !prefix.starts_with(b"version "),
        "it is a Git LFS pointer; fetch the real file with `git lfs pull`"
    );
    let length = u64::from_le_bytes(prefix[..].try_into()?);
    ensure!(
        length <= MAX_HEADER_BYTES,
        "it is no .safetensors file: its header claims {length} bytes, \
         and the limit is {MAX_HEADER_BYTES}"
    );
    let json = read_header_bytes(file, length as usize)?;
    let metadata: Metadata =
        serde_json::from_slice(&json).context("its .safetensors header is malformed")?;
    let tensor = select(&metadata, name)?;
    Ok(Header {
        scalar: scalar(tensor.dtype)?,
        byte_order: ByteOrder::Little,
        extents: tensor.shape.clone(),
        fortran_order: false,
        offset: (prefix.len() as u64 + length).saturating_add(tensor.data_offsets.0 as u64),
    })
}

fn select<'a>(metadata: &'a Metadata, name: Option<&str>) -> Result<&'a TensorInfo> {
    let names = metadata.offset_keys();
    let name = match (name, &names[..]) {
        (_, []) => bail!("it holds no tensors"),
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, _) => {
            bail!("it holds {} tensors; pick one as FILE:NAME: {}", names.len(), list(&names, ""))
        }
    };
    metadata
        .info(name)
        .with_context(|| format!("it has no tensor `{name}`; it has {}", list(&names, name)))
}

/// As many names as a message can bear, those most like `wanted` first.
fn list(names: &[String], wanted: &str) -> String {
    const SHOWN: usize = 20;
    let distance = |name| if wanted.is_empty() { 0 } else { strsim::levenshtein(name, wanted) };
    let nearest = names.iter().sorted_by_cached_key(|&name| (distance(name), name));
    let shown = nearest.take(SHOWN).map(|name| name.escape_debug()).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

fn scalar(dtype: Dtype) -> Result<Scalar> {
    let bytes = dtype.bitsize() / 8;
    Ok(match dtype {
        Dtype::BOOL => Scalar::Bool,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Scalar::Signed { bytes },
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Scalar::Unsigned { bytes },
        Dtype::F8_E4M3 => Scalar::E4m3,
        Dtype::F8_E5M2 => Scalar::E5m2,
        Dtype::F16 => Scalar::F16,
        Dtype::BF16 => Scalar::Bf16,
        Dtype::F32 => Scalar::F32,
        Dtype::F64 => Scalar::F64,
        _ => bail!(
            "its type {dtype} is not BOOL, an integer, F8_E4M3, F8_E5M2, F16, BF16, F32 or F64"
        ),
    })
}

/// The format's name for the type, if it has one.
pub(super) fn dtype(element: ElementType) -> Option<Dtype> {
    match element {
        ElementType::F16 => Some(Dtype::F16),
        ElementType::Bf16 => Some(Dtype::BF16),
        ElementType::F32 => Some(Dtype::F32),
        ElementType::F64 => Some(Dtype::F64),
        ElementType::S32 => Some(Dtype::I32),
        ElementType::S8 => Some(Dtype::I8),
        ElementType::U8 => Some(Dtype::U8),
        _ => None,
    }
}

/// All that precedes the `bytes` of data in a file of one tensor.
pub(super) fn header(element: ElementType, extents: &[usize], bytes: usize) -> Result<Vec<u8>> {
    let dtype = dtype(element).with_context(|| format!(".safetensors has no {element}"))?;
    let tensor = TensorInfo { dtype, shape: extents.to_vec(), data_offsets: (0, bytes) };
    let mut json = serde_json::to_vec(&Metadata::new(None, vec![(OUTPUT_NAME.into(), tensor)])?)?;
    // Readers that map the file need the data aligned.
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(json: &str) -> String {
        let file = [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat();
        format!("{:#}", read_header(&mut &*file, None).unwrap_err())
    }

    #[test]
    fn a_header_that_lies_is_refused() {
        let too_short = r#"{"w": {"dtype": "F16", "shape": [4, 4], "data_offsets": [0, 8]}}"#;
        assert!(refusal(too_short).contains("malformed"));
        assert!(refusal("{}").contains("no tensors"));
        let endless = read_header(&mut &[0xFF; 16][..], None).unwrap_err();
        assert!(endless.to_string().contains("limit"));
    }

    #[test]
    fn a_long_list_starts_with_the_likeliest_name() {
        let names = (0..50).map(|layer| format!("layer.{layer}.weight")).collect_vec();
        let listed = list(&names, "layer.42.wieght");
        assert!(listed.starts_with("layer.42.weight, "), "{listed}");
        assert!(listed.ends_with(" and 30 more"), "{listed}");
    }
}
