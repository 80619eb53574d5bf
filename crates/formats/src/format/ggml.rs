//! The numbers by which GGUF files know the types of block.

use crate::{Error, Result};
use falchion_gemm_device::BlockType;

pub(crate) fn block_type(ggml_type: u32) -> Result<BlockType> {
    let name = match ggml_type {
        2 => return Ok(BlockType::Q4_0),
        3 => return Ok(BlockType::Q4_1),
        6 => return Ok(BlockType::Q5_0),
        7 => return Ok(BlockType::Q5_1),
        8 => return Ok(BlockType::Q8_0),
        12 => return Ok(BlockType::Q4_K),
        13 => return Ok(BlockType::Q5_K),
        14 => return Ok(BlockType::Q6_K),
        39 => return Ok(BlockType::MXFP4),
        10 => "Q2_K".into(),
        11 => "Q3_K".into(),
        34 => "TQ1_0".into(),
        35 => "TQ2_0".into(),
        40 => "NVFP4".into(),
        16..=23 | 29 => format!("an IQ type (number {ggml_type})"),
        _ => format!("number {ggml_type}"),
    };
    Err(Error::UnsupportedBlocks(name))
}
