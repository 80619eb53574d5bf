//! Weights that are stored as codes, with scales for groups or blocks of them.
//!
//! A module for each method finds a layer's tensors and says how they are packed. All of them give the one
//! form of [`Groups`], which alone decodes. GGUF's blocks carry their own scales, and are decoded as they pass.

mod awq;
pub(crate) mod companions;
mod compressed_tensors;
mod config;
mod fp8;
mod gptq;
mod groups;
mod layer;
mod mxfp4;
mod part;
mod settings;
mod stream;

use crate::{
    Dtype, Error, Result, WeightError,
    format::{ByteOrder, Header, data_bytes, index::Shards},
    weight::as_matrices,
};
use config::Method;
use falchion_gemm_device::{BlockScaledMatrix, BlockType, QuantisedMatrix};
use falchion_runtime::Device;
use groups::Groups;
use layer::Layer;
pub(crate) use part::{BYTES, byte_table};
use std::{fmt, io::Read, path::PathBuf};

/// How a weight is stored, if its entries are not its values. It displays as `GPTQ, 4 bits, in groups of 128`.
#[derive(Debug)]
pub struct Quantisation(Form);

#[derive(Debug)]
enum Form {
    Blocks { path: PathBuf, offset: u64, blocks: BlockType, len: usize },
    Groups(Box<Groups>),
}

impl Quantisation {
    /// That of a tensor in a GGUF file.
    pub(crate) fn of_blocks(path: PathBuf, header: &Header, blocks: BlockType) -> Self {
        let len = header.shape.iter().product();
        Self(Form::Blocks { path, offset: header.offset, blocks, len })
    }

    /// That of the weight, or the layer, of this `name` in safetensors files, with its values' header.
    /// There is none if its entries are its values, or need no more than a [`Scale`](crate::Scale).
    pub(crate) fn find(shards: &Shards, name: &str) -> Result<Option<(Self, Header)>> {
        let Some(groups) = find_groups(shards, name)? else { return Ok(None) };
        let used = groups.names();
        companions::refuse_unused(used[0], &used, shards)?;
        let (dtype, shape, order) = (Dtype::F32, groups.shape(), groups.order());
        data_bytes(dtype, &shape)?;
        let header = Header { dtype, byte_order: ByteOrder::Little, shape, order, offset: 0 };
        Ok(Some((Self(Form::Groups(groups.into())), header)))
    }

    pub(crate) fn has_kernel(&self) -> bool {
        matches!(&self.0, Form::Blocks { .. })
            || matches!(&self.0, Form::Groups(it) if it.has_kernel())
    }

    fn block_scaled(&self) -> Option<&Groups> {
        let Form::Groups(groups) = &self.0 else { return None };
        groups.is_block_scaled().then_some(groups)
    }

    /// Whether it is e4m3, with scales for blocks that a [`BlockScaledMatrix`] can have.
    pub fn is_block_scaled(&self) -> bool {
        self.block_scaled().is_some()
    }

    /// On `device`, if it is that.
    pub(crate) fn upload(&self, device: &Device) -> Option<Result<BlockScaledMatrix, WeightError>> {
        self.block_scaled().map(|groups| groups.upload(device))
    }

    /// On `device`, for values of this `shape`.
    pub(crate) fn prepare(
        &self,
        device: &Device,
        shape: &[usize],
    ) -> Result<QuantisedMatrix, WeightError> {
        match &self.0 {
            Form::Blocks { path, offset, blocks, len } => {
                let bytes = part::read_bytes(
                    path,
                    *offset,
                    len / blocks.values() as usize * blocks.bytes() as usize,
                )?;
                Ok(QuantisedMatrix::from_blocks(device, &bytes, *blocks, as_matrices(shape))?)
            }
            Form::Groups(groups) => groups.prepare(device),
        }
    }

    /// The bytes of its values, as `f32`.
    pub(crate) fn values(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match &self.0 {
            Form::Blocks { path, offset, blocks, len } => {
                Box::new(stream::of_blocks(path, *offset, *blocks, *len)?)
            }
            Form::Groups(groups) => Box::new(groups.values()?),
        })
    }
}

impl fmt::Display for Quantisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Blocks { blocks, .. } => write!(f, "GGUF, {blocks:?}"),
            Form::Groups(groups) => groups.fmt(f),
        }
    }
}

fn find_groups(shards: &Shards, name: &str) -> Result<Option<Groups>> {
    if let Some(layer) = mxfp4::layer(shards, name) {
        return mxfp4::open(&layer).map(Some);
    }
    let Some((layer, codes)) = Layer::of_weight(shards, name) else { return Ok(None) };
    let config = || config::beside(layer.path(codes)?);
    if layer.has(&format!("{codes}{}", fp8::SUFFIX)) {
        return fp8::open(&layer, codes, config()?.as_ref());
    }
    if codes == "weight" {
        return if layer.get(codes)?.header.dtype.bytes() == 1 {
            of_bytes(&layer, config()?)
        } else {
            Ok(None)
        };
    }
    let groups = match (codes, config()?) {
        ("qweight", Some(Method::Gptq(config))) => gptq::open(&layer, &config),
        ("qweight", Some(Method::Awq(config))) => awq::open(&layer, &config),
        ("weight_packed", Some(Method::CompressedTensors(config))) => {
            compressed_tensors::open(&layer, codes, &config)
        }
        (_, Some(method)) => Err(Error::unsupported(&layer.name(codes), "method", method.name())),
        (_, None) => Err(Error::NeedsConfig { name: layer.name(codes) }),
    };
    groups.map(Some)
}

/// For a `weight` with a byte for each code. A configuration says which companions it must have.
fn of_bytes(layer: &Layer, method: Option<Method>) -> Result<Option<Groups>> {
    match method {
        Some(Method::CompressedTensors(config)) => {
            let groups = compressed_tensors::open(layer, "weight", &config)?;
            // An epilogue can apply that.
            Ok(Some(groups).filter(|groups| !groups.needs_only_a_scale()))
        }
        Some(_) if layer.has("weight_scale") => Ok(None),
        Some(Method::Fp8(config)) if config.weight_block_size.is_some() => {
            Err(Error::MissingCompanion { name: layer.name("weight_scale_inv") })
        }
        Some(Method::Other(method)) => {
            Err(Error::unsupported(&layer.name("weight"), "method", method))
        }
        Some(_) => Err(Error::MissingCompanion { name: layer.name("weight_scale") }),
        None => Ok(None),
    }
}
