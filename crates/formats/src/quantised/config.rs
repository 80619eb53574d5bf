//! What the files beside a checkpoint say about its quantisation.

use crate::{Error, Result, read_text};
use serde::Deserialize;
use serde_json::Value;
use std::{collections::BTreeMap, num::NonZeroUsize, path::Path};

const MAX_BYTES: u64 = 64 << 20;

/// Each is a file, the place in it, and the method if that names none. AutoGPTQ and AutoAWQ have files of their own.
const PLACES: [(&str, &str, &str); 6] = [
    ("config.json", "/quantization_config", ""),
    ("config.json", "/text_config/quantization_config", ""),
    ("config.json", "/compression_config", ""),
    ("config.json", "/compression_config/quantization_config", ""),
    ("quantize_config.json", "", "gptq"),
    ("quant_config.json", "", "awq"),
];

pub(super) enum Method {
    Gptq(Gptq),
    Awq(Awq),
    CompressedTensors(CompressedTensors),
    Fp8(Fp8),
    Other(String),
}

impl Method {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Gptq(_) => "gptq",
            Self::Awq(_) => "awq",
            Self::CompressedTensors(_) => "compressed-tensors",
            Self::Fp8(_) => "fp8",
            Self::Other(name) => name,
        }
    }
}

/// The length of a group along k. A negative one means all of k.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct GroupSize(pub(super) Option<usize>);

impl TryFrom<i64> for GroupSize {
    type Error = &'static str;

    fn try_from(size: i64) -> Result<Self, Self::Error> {
        if size == 0 { Err("the size of a group is 0") } else { Ok(Self(size.try_into().ok())) }
    }
}

#[derive(Deserialize)]
pub(super) struct Gptq {
    pub(super) bits: usize,
    pub(super) group_size: GroupSize,
    #[serde(default)]
    pub(super) desc_act: bool,
    pub(super) checkpoint_format: Option<String>,
    pub(super) format: Option<String>,
    /// Its `quantizer` names the library that wrote it.
    #[serde(default)]
    pub(super) meta: Value,
    /// Settings for the layers whose names match a pattern.
    pub(super) dynamic: Option<BTreeMap<String, GptqOverride>>,
}

#[derive(Deserialize)]
pub(super) struct GptqOverride {
    pub(super) bits: Option<usize>,
    pub(super) group_size: Option<GroupSize>,
}

#[derive(Deserialize)]
pub(super) struct Awq {
    #[serde(alias = "w_bit")]
    pub(super) bits: usize,
    #[serde(alias = "q_group_size")]
    pub(super) group_size: GroupSize,
    pub(super) version: Option<String>,
    pub(super) format: Option<String>,
    pub(super) backend: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct CompressedTensors {
    pub(super) config_groups: BTreeMap<String, Scheme>,
}

#[derive(Deserialize)]
pub(super) struct Scheme {
    #[serde(default)]
    pub(super) targets: Vec<String>,
    pub(super) weights: Option<Weights>,
}

#[derive(Deserialize)]
pub(super) struct Weights {
    pub(super) num_bits: usize,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) strategy: String,
    pub(super) symmetric: bool,
    #[serde(default)]
    pub(super) actorder: Value,
    pub(super) group_size: Option<GroupSize>,
    pub(super) block_structure: Option<[NonZeroUsize; 2]>,
}

#[derive(Deserialize)]
pub(super) struct Fp8 {
    pub(super) weight_block_size: Option<[NonZeroUsize; 2]>,
    pub(super) weight_scale_semantics: Option<String>,
}

/// The method of the checkpoint that has this `shard`, if a file beside it names one.
pub(super) fn beside(shard: &Path) -> Result<Option<Method>> {
    for (file, pointer, method) in PLACES {
        let path = shard.with_file_name(file);
        if path.is_file()
            && let Some(method) =
                read(&path, pointer, method).map_err(|error| error.within(&path))?
        {
            return Ok(Some(method));
        }
    }
    Ok(None)
}

fn read(path: &Path, pointer: &str, method: &str) -> Result<Option<Method>> {
    let malformed = |error| Error::malformed("configuration", error);
    let file: Value = serde_json::from_str(&read_text(path, MAX_BYTES)?).map_err(malformed)?;
    let Some(config) = file.pointer(pointer) else { return Ok(None) };
    let method = match &*config["quant_method"].as_str().unwrap_or(method).to_lowercase() {
        "" => return Ok(None),
        "gptq" => Deserialize::deserialize(config).map(Method::Gptq),
        "awq" => Deserialize::deserialize(config).map(Method::Awq),
        "compressed-tensors" => Deserialize::deserialize(config).map(Method::CompressedTensors),
        "fp8" => Deserialize::deserialize(config).map(Method::Fp8),
        other => Ok(Method::Other(other.into())),
    };
    method.map(Some).map_err(malformed)
}
