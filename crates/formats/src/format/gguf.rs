//! The header of a GGUF file, of version 2 or 3.

use super::{ByteOrder, Header, check_length, data_bytes, ggml, read_header_part};
use crate::{Dtype, Error, Order, Result};
use falchion_gemm_device::BlockType;
use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

pub(super) const MAGIC: &[u8; 4] = b"GGUF";

/// The format's own limits.
const MAX_NAME_BYTES: u64 = 65_535;
const MAX_RANK: u32 = 4;
/// Files have arrays of strings, and nothing deeper.
const MAX_NESTING: u32 = 8;

/// The types of metadata that are more than their size.
const U32: u32 = 4;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// One tensor's entry in the header.
struct Info {
    shape: Vec<usize>,
    ggml_type: u32,
    offset: u64,
}

/// The header of a file.
pub(crate) struct Contents {
    tensors: BTreeMap<String, Info>,
    data_start: u64,
    file_bytes: u64,
}

impl Contents {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        let mut parser = Parser { file: BufReader::new(file), left: file_bytes };
        parser.skip(MAGIC.len() as u64)?;
        match parser.u32()? {
            2 | 3 => (),
            version if version.swap_bytes() <= 3 => return Err(malformed("it is big-endian")),
            version => return Err(malformed(format!("its version is {version}, not 2 or 3"))),
        }
        let (tensor_count, key_count) = (parser.u64()?, parser.u64()?);

        // Nothing is reserved by a count, so one that lies only runs into the end of the file.
        let mut alignment = 32;
        for _ in 0..key_count {
            match (&*parser.name()?, parser.u32()?) {
                ("general.alignment", U32) => alignment = parser.u32()?,
                ("general.alignment", _) => return Err(malformed("its alignment is no uint32")),
                (_, value_type) => parser.skip_values(value_type, 1, MAX_NESTING)?,
            }
        }
        if !alignment.is_power_of_two() {
            return Err(malformed(format!("its alignment of {alignment} is no power of two")));
        }
        let mut tensors = BTreeMap::new();
        for _ in 0..tensor_count {
            let name = parser.name()?;
            if tensors.insert(name.clone(), parser.info()?).is_some() {
                return Err(malformed(format!("it lists `{}` twice", name.escape_debug())));
            }
        }
        let data_start = (file_bytes - parser.left).next_multiple_of(alignment.into());
        Ok(Self { tensors, data_start, file_bytes })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.tensors.keys().cloned().collect()
    }

    /// If the tensor lies in blocks, the header is that of the `f32` values that they stand for.
    pub(crate) fn header(&self, name: &str) -> Result<(Header, Option<BlockType>)> {
        let missing = || Error::NoSuchTensor { name: name.into(), names: self.names() };
        let Info { shape, ggml_type, offset } = self.tensors.get(name).ok_or_else(missing)?;
        let header = |dtype| Header {
            dtype,
            byte_order: ByteOrder::Little,
            shape: shape.clone(),
            order: Order::RowMajor,
            offset: self.data_start.saturating_add(*offset),
        };
        if let Some(dtype) = plain_type(*ggml_type) {
            return Ok((header(dtype).within(self.file_bytes)?, None));
        }
        let (blocks, header) = (ggml::block_type(*ggml_type)?, header(Dtype::F32));
        let row = shape.last().copied().unwrap_or(1);
        if !row.is_multiple_of(blocks.values() as usize) {
            return Err(malformed(format!("rows of {row} are not whole {blocks:?} blocks")));
        }
        let count = data_bytes(Dtype::F32, shape)? / Dtype::F32.bytes() / blocks.values() as usize;
        check_length(count * blocks.bytes() as usize, header.offset, self.file_bytes)?;
        Ok((header, Some(blocks)))
    }
}

fn plain_type(ggml_type: u32) -> Option<Dtype> {
    Some(match ggml_type {
        0 => Dtype::F32,
        1 => Dtype::F16,
        24 => Dtype::I8,
        25 => Dtype::I16,
        26 => Dtype::I32,
        27 => Dtype::I64,
        28 => Dtype::F64,
        30 => Dtype::Bf16,
        _ => return None,
    })
}

fn malformed(reason: impl ToString) -> Error {
    Error::malformed("GGUF header", reason)
}

struct Parser {
    file: BufReader<File>,
    /// The bytes from here to the end of the file.
    left: u64,
}

impl Parser {
    fn claim(&mut self, bytes: u64) -> Result<()> {
        self.left = self.left.checked_sub(bytes).ok_or(Error::TruncatedHeader)?;
        Ok(())
    }

    fn skip(&mut self, bytes: u64) -> Result<()> {
        self.claim(bytes)?;
        Ok(self.file.seek_relative(bytes as i64)?)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.claim(N as u64)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn name(&mut self) -> Result<String> {
        let length = self.u64()?;
        self.claim(length)?;
        String::from_utf8(read_header_part(&mut self.file, length, MAX_NAME_BYTES)?)
            .map_err(|_| malformed("a name is not UTF-8"))
    }

    /// Passes `count` values of metadata, in which arrays may be nested so `deep`.
    fn skip_values(&mut self, value_type: u32, count: u64, deep: u32) -> Result<()> {
        match value_type {
            0 | 1 | 7 => self.skip(count),
            2 | 3 => self.skip(count.saturating_mul(2)),
            4..=6 => self.skip(count.saturating_mul(4)),
            10..=12 => self.skip(count.saturating_mul(8)),
            STRING => (0..count).try_for_each(|_| self.u64().and_then(|bytes| self.skip(bytes))),
            ARRAY if deep == 0 => Err(malformed("its arrays are nested too deeply")),
            ARRAY => (0..count).try_for_each(|_| {
                let (value_type, count) = (self.u32()?, self.u64()?);
                self.skip_values(value_type, count, deep - 1)
            }),
            unknown => Err(malformed(format!("it has metadata of the unknown type {unknown}"))),
        }
    }

    fn info(&mut self) -> Result<Info> {
        let rank = self.u32()?;
        if rank > MAX_RANK {
            return Err(malformed(format!("a tensor has {rank} axes")));
        }
        let extent = |_| usize::try_from(self.u64()?).map_err(|_| Error::ImpossibleShape);
        let mut shape = (0..rank).map(extent).collect::<Result<Vec<_>>>()?;
        // The file gives the contiguous axis first.
        shape.reverse();
        Ok(Info { shape, ggml_type: self.u32()?, offset: self.u64()? })
    }
}
