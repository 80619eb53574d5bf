//! The formats, and what their headers have in common.

pub(crate) mod ggml;
pub(crate) mod gguf;
pub(crate) mod index;
pub(crate) mod npy;
pub(crate) mod npz;
pub(crate) mod safetensors;

use crate::{Dtype, Error, Order, Result};
use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    Npz,
    Safetensors,
    Gguf,
    /// Of the shards of a checkpoint.
    Index,
}

impl Format {
    /// Goes by content, since a link or `numpy.save` can give a file any name.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        // Asked before opening, which would wait for ever on a pipe without a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(Error::NotAFile);
        }
        let mut start = Vec::new();
        File::open(path)?.take(9).read_to_end(&mut start)?;
        match start[..] {
            [] => Err(Error::Empty),
            _ if start.starts_with(npy::MAGIC) => Ok(Self::Npy),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Self::Npz),
            _ if start.starts_with(gguf::MAGIC) => Ok(Self::Gguf),
            [_, _, _, _, 0, 0, 0, 0, _] if start[8] == b'{' || start[8].is_ascii_whitespace() => {
                Ok(Self::Safetensors)
            }
            _ if start.starts_with(b"version ") => Err(Error::LfsPointer),
            _ if start.trim_ascii_start().starts_with(b"{") => Ok(Self::Index),
            _ => Err(Error::UnknownFormat),
        }
    }
}

/// Which end of an entry comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

/// What a file says about one tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) dtype: Dtype,
    pub(crate) byte_order: ByteOrder,
    pub(crate) shape: Vec<usize>,
    pub(crate) order: Order,
    /// Where the entries start, in the file or in the member of the archive.
    pub(crate) offset: u64,
}

impl Header {
    /// Checks that the entries end within `length` bytes.
    fn within(self, length: u64) -> Result<Self> {
        check_length(data_bytes(self.dtype, &self.shape)?, self.offset, length)?;
        Ok(self)
    }
}

/// Checks that so many `bytes` from an `offset` end within `length`.
fn check_length(bytes: usize, offset: u64, length: u64) -> Result<()> {
    let (promised, present) = (bytes as u64, length.saturating_sub(offset));
    if promised > present { Err(Error::Truncated { promised, present }) } else { Ok(()) }
}

/// The size of a tensor's entries. As in NumPy, an extent of zero does not excuse the others.
pub(crate) fn data_bytes(dtype: Dtype, shape: &[usize]) -> Result<usize> {
    let mut others = shape.iter().filter(|&&extent| extent > 0);
    let size = others.try_fold(dtype.bytes(), |size, &extent| size.checked_mul(extent));
    let size = size.filter(|&size| isize::try_from(size).is_ok()).ok_or(Error::ImpossibleShape)?;
    Ok(if shape.contains(&0) { 0 } else { size })
}

/// Reads the next `length` bytes of a header, if that is within the `limit`.
fn read_header_part(file: &mut impl Read, length: u64, limit: u64) -> Result<Vec<u8>> {
    if length > limit {
        return Err(Error::HeaderTooLong { found: length, limit });
    }
    // It grows with what is there, so a length that lies allocates nothing.
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(Error::TruncatedHeader) }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
