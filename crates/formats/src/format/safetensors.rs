//! The safetensors format.

use super::{ByteOrder, Header, data_bytes, little_endian, read_header_part};
use crate::{Dtype, Error, Order, Result};
use safetensors::tensor::{self, Metadata, TensorInfo};
use std::{fs::File, io, path::Path};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const LENGTH_BYTES: u64 = 8;

/// The name of the one tensor in a file that we write.
const OUTPUT_NAME: &str = "D";

const DTYPES: [(Dtype, tensor::Dtype); 16] = [
    (Dtype::Bool, tensor::Dtype::BOOL),
    (Dtype::I8, tensor::Dtype::I8),
    (Dtype::I16, tensor::Dtype::I16),
    (Dtype::I32, tensor::Dtype::I32),
    (Dtype::I64, tensor::Dtype::I64),
    (Dtype::U8, tensor::Dtype::U8),
    (Dtype::U16, tensor::Dtype::U16),
    (Dtype::U32, tensor::Dtype::U32),
    (Dtype::U64, tensor::Dtype::U64),
    (Dtype::E4m3, tensor::Dtype::F8_E4M3),
    (Dtype::E5m2, tensor::Dtype::F8_E5M2),
    (Dtype::F16, tensor::Dtype::F16),
    (Dtype::Bf16, tensor::Dtype::BF16),
    (Dtype::F32, tensor::Dtype::F32),
    (Dtype::F64, tensor::Dtype::F64),
    (Dtype::C32, tensor::Dtype::C64),
];

/// The header of a file. `SafeTensors` would need all of the file in memory.
pub(crate) struct Contents {
    metadata: Metadata,
    data_start: u64,
    file_bytes: u64,
}

impl Contents {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let length = little_endian(&read_header_part(&mut file, LENGTH_BYTES, MAX_HEADER_BYTES)?);
        let json = read_header_part(&mut file, length, MAX_HEADER_BYTES)?;
        Ok(Self {
            metadata: serde_json::from_slice(&json).map_err(malformed)?,
            data_start: LENGTH_BYTES + length,
            file_bytes: file.metadata()?.len(),
        })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    pub(crate) fn header(&self, name: &str) -> Result<Header> {
        self.header_by(name, &DTYPES)
    }

    /// As [`header`](Self::header), but exponents are taken as bytes, which is how older files have them.
    pub(crate) fn companion_header(&self, name: &str) -> Result<Header> {
        self.header_by(name, &[&DTYPES[..], &[(Dtype::U8, tensor::Dtype::F8_E8M0)]].concat())
    }

    fn header_by(&self, name: &str, dtypes: &[(Dtype, tensor::Dtype)]) -> Result<Header> {
        let missing = || Error::NoSuchTensor { name: name.into(), names: self.names() };
        let tensor = self.metadata.info(name).ok_or_else(missing)?;
        let dtype = dtypes.iter().find(|(_, theirs)| *theirs == tensor.dtype);
        let header = Header {
            dtype: dtype.ok_or_else(|| Error::UnsupportedType(tensor.dtype.to_string()))?.0,
            byte_order: ByteOrder::Little,
            shape: tensor.shape.clone(),
            order: Order::RowMajor,
            offset: self.data_start.saturating_add(tensor.data_offsets.0 as u64),
        };
        header.within(self.file_bytes)
    }
}

fn malformed(reason: impl ToString) -> Error {
    Error::malformed("safetensors header", reason)
}

/// The format's name for the type, if it has one.
pub(crate) fn dtype(dtype: Dtype) -> Option<tensor::Dtype> {
    DTYPES.iter().find(|(ours, _)| *ours == dtype).map(|&(_, theirs)| theirs)
}

/// All that precedes the entries in a file of one tensor.
pub(crate) fn preamble(dtype: Dtype, shape: &[usize]) -> Result<Vec<u8>> {
    let tensor = TensorInfo {
        dtype: self::dtype(dtype).ok_or(Error::Unwritable(dtype))?,
        shape: shape.to_vec(),
        data_offsets: (0, data_bytes(dtype, shape)?),
    };
    let metadata = Metadata::new(None, vec![(OUTPUT_NAME.into(), tensor)]).map_err(malformed)?;
    let mut json = serde_json::to_vec(&metadata).map_err(io::Error::from)?;
    // Readers that map the file need the data aligned.
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}
