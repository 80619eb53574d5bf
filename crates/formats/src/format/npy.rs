//! NumPy's .npy format.

use super::{ByteOrder, Header, data_bytes, little_endian, read_header_part};
use crate::{Dtype, Error, Order, Result};
use npyz::{DType, Endianness, NpyHeader, TypeChar, WriteOptions, WriterBuilder};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The most that version 1 can hold. Only arrays of records need more.
const MAX_HEADER_BYTES: u64 = u16::MAX as u64;

/// NumPy's kind of each type that it has. The size is the type's own.
const KINDS: [(TypeChar, &[Dtype]); 6] = [
    (TypeChar::Bool, &[Dtype::Bool]),
    (TypeChar::Int, &[Dtype::I8, Dtype::I16, Dtype::I32, Dtype::I64]),
    (TypeChar::Uint, &[Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64]),
    (TypeChar::Float, &[Dtype::F16, Dtype::F32, Dtype::F64]),
    (TypeChar::Complex, &[Dtype::C32, Dtype::C64]),
    (TypeChar::RawData, &[Dtype::Void8, Dtype::Void16]),
];

pub(crate) fn header(path: &Path) -> Result<Header> {
    let mut file = File::open(path)?;
    read_header(&mut file)?.within(file.metadata()?.len())
}

/// Whether `numpy.save` was called again on the open file.
pub(crate) fn has_more_arrays(path: &Path) -> Result<bool> {
    let (first, mut file, mut next) = (header(path)?, File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(first.offset + data_bytes(first.dtype, &first.shape)? as u64))?;
    file.take(MAGIC.len() as u64).read_to_end(&mut next)?;
    Ok(next == MAGIC)
}

pub(super) fn read_header(file: &mut impl Read) -> Result<Header> {
    // `npyz` would allocate whatever length a file claims, and recurse as deep as it nests.
    let mut read = |length| read_header_part(file, length, MAX_HEADER_BYTES);
    let start = read(MAGIC.len() as u64 + 2)?;
    let length = read(if start[MAGIC.len()] == 1 { 2 } else { 4 })?;
    let text = String::from_utf8_lossy(&read(little_endian(&length))?).into_owned();
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err(Error::UnsupportedType("a record or a time".into()));
    }
    // ml_dtypes saves e5m2 as a float of one byte, which `npyz` does not know.
    let known = text.replace("f1'", "V1'");
    let header = NpyHeader::from_reader(&[&start, &length, known.as_bytes()].concat()[..])
        .map_err(|error| Error::malformed(".npy header", error))?;
    let (dtype, byte_order) = dtype(&header.dtype())?;
    let shape = header.shape().iter().map(|&extent| usize::try_from(extent));
    Ok(Header {
        dtype: if known == text { dtype } else { Dtype::E5m2 },
        byte_order,
        shape: shape.collect::<Result<_, _>>().map_err(|_| Error::ImpossibleShape)?,
        order: match header.order() {
            npyz::Order::C => Order::RowMajor,
            npyz::Order::Fortran => Order::ColumnMajor,
        },
        offset: (start.len() + length.len()) as u64 + little_endian(&length),
    })
}

fn dtype(descr: &DType) -> Result<(Dtype, ByteOrder)> {
    let unsupported = || Error::UnsupportedType(descr.descr());
    let DType::Plain(plain) = descr else { return Err(unsupported()) };
    if plain.uses_pickled_array() {
        return Err(Error::Pickled);
    }
    let of_kind = KINDS.iter().filter(|(kind, _)| *kind == plain.type_char());
    let dtype = of_kind.flat_map(|it| it.1).find(|it| Some(it.bytes()) == plain.num_bytes());
    let is_big = plain.endianness() == Endianness::Big;
    Ok((*dtype.ok_or_else(unsupported)?, if is_big { ByteOrder::Big } else { ByteOrder::Little }))
}

/// NumPy's description of the type, if it has one.
pub(crate) fn descr(dtype: Dtype) -> Option<DType> {
    let (kind, _) = KINDS.iter().find(|(_, dtypes)| dtypes.contains(&dtype))?;
    let order = if dtype.bytes() == 1 { Endianness::Irrelevant } else { Endianness::Little };
    format!("{order}{kind}{}", dtype.bytes()).parse().ok().map(DType::Plain)
}

/// All that precedes the entries of a row-major array.
pub(crate) fn preamble(dtype: Dtype, shape: &[usize]) -> Result<Vec<u8>> {
    let shape: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
    let options = WriteOptions::new_header_only().shape(&shape).writer(Vec::new());
    Ok(options.dtype(descr(dtype).ok_or(Error::Unwritable(dtype))?).write_header_only()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(major: u8, dictionary: &str) -> Vec<u8> {
        let length = (dictionary.len() as u32).to_le_bytes();
        let length = &length[..if major == 1 { 2 } else { 4 }];
        [MAGIC, &[major, 0], length, dictionary.as_bytes()].concat()
    }

    fn refusal(file: &[u8]) -> String {
        read_header(&mut &*file).unwrap_err().to_string()
    }

    #[test]
    fn every_version_is_read() {
        for major in 1..=3 {
            let file = file(major, "{'shape': (2, 3), 'descr': '>i8', 'fortran_order': True, }\n");
            let expected = Header {
                dtype: Dtype::I64,
                byte_order: ByteOrder::Big,
                shape: vec![2, 3],
                order: Order::ColumnMajor,
                offset: file.len() as u64,
            };
            assert_eq!(read_header(&mut &*file).unwrap(), expected);
        }
    }

    #[test]
    fn a_written_header_reads_back_and_aligns_the_data() {
        for shape in [&[][..], &[7], &[2, 0, 123_456_789_012]] {
            let read = read_header(&mut &*preamble(Dtype::F16, shape).unwrap()).unwrap();
            assert_eq!((read.dtype, &*read.shape, read.offset % 16), (Dtype::F16, shape, 0));
        }
    }

    #[test]
    fn a_header_cut_anywhere_is_called_truncated() {
        let whole = preamble(Dtype::F32, &[2, 3]).unwrap();
        for length in 0..whole.len() {
            assert!(refusal(&whole[..length]).contains("truncated"), "{length}");
        }
    }

    #[test]
    fn what_is_no_array_of_numbers_is_refused_with_its_cause() {
        for (descr, shape, cause) in [
            ("'|O'", "(2,)", "pickled"),
            ("'<c32'", "(2,)", "'<c32'"),
            ("'<f16'", "(2,)", "'<f16'"),
            ("[('x', '<f4')]", "(2,)", "a record"),
            ("'<f4'", &"(".repeat(9999), "a record"),
            ("'<f4'", "(-1,)", "malformed"),
            ("'<f4'", "(99999999999999999999999,)", "malformed"),
        ] {
            let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
            assert!(refusal(&file(1, &text)).contains(cause), "{text}");
        }
        assert!(refusal(&file(4, "{}")).contains("version"));
        assert!(refusal(b"\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF").contains("limit"));
    }
}
