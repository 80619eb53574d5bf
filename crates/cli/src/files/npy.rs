//! The header of NumPy's .npy format, versions 1 to 3.

use super::{
    input::{Header, read_header_bytes},
    scalar::{ByteOrder, Scalar},
};
use anyhow::{Context, Result, bail, ensure};
use falchion::ElementType;
use itertools::Itertools;
use py_literal::Value;
use std::io::Read;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The most that version 1 can hold. Only arrays of records need more.
const MAX_HEADER_BYTES: usize = u16::MAX as usize;

pub(super) fn read_header(file: &mut impl Read) -> Result<Header> {
    let preamble = read_header_bytes(file, MAGIC.len() + 2)?;
    let length_bytes = match (preamble[MAGIC.len()], preamble[MAGIC.len() + 1]) {
        (1, 0) => 2,
        (2 | 3, 0) => 4,
        (major, minor) => bail!(".npy version {major}.{minor} is not supported; 1.0 to 3.0 are"),
    };
    let length = read_header_bytes(file, length_bytes)?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    ensure!(
        length <= MAX_HEADER_BYTES,
        "its header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}"
    );
    let text = String::from_utf8_lossy(&read_header_bytes(file, length)?).into_owned();
    // One dictionary and one tuple. Refusing more also keeps deep nesting from the parser.
    ensure!(
        text.matches(['{', '(', '[']).count() <= 2,
        "it holds records or times, not plain numbers"
    );
    let (descr, fortran_order, extents) =
        parse_dictionary(&text).context("its .npy header is malformed")?;
    let (scalar, byte_order) = parse_descr(&descr)?;
    let offset = (preamble.len() + length_bytes + length) as u64;
    Ok(Header { scalar, byte_order, extents, fortran_order, offset })
}

/// The values of `descr`, `fortran_order` and `shape`.
fn parse_dictionary(text: &str) -> Option<(String, bool, Vec<usize>)> {
    let dictionary: Value = text.trim().parse().ok()?;
    let entries = dictionary.as_dict()?;
    let get = |name: &str| {
        let named = |key: &Value| key.as_string().is_some_and(|key| key == name);
        entries.iter().find(|(key, _)| named(key)).map(|(_, value)| value)
    };
    let extents = get("shape")?.as_tuple()?.iter();
    let extents = extents.map(|extent| extent.as_integer()?.try_into().ok());
    Some((
        get("descr")?.as_string()?.clone(),
        get("fortran_order")?.as_boolean()?,
        extents.collect::<Option<_>>()?,
    ))
}

fn parse_descr(descr: &str) -> Result<(Scalar, ByteOrder)> {
    let byte_order = if descr.starts_with('>') { ByteOrder::Big } else { ByteOrder::Little };
    let scalar = match descr.trim_start_matches(['<', '>', '|', '=']).as_bytes() {
        b"b1" => Scalar::Bool,
        &[b'i', size @ (b'1' | b'2' | b'4' | b'8')] => {
            Scalar::Signed { bytes: (size - b'0').into() }
        }
        &[b'u', size @ (b'1' | b'2' | b'4' | b'8')] => {
            Scalar::Unsigned { bytes: (size - b'0').into() }
        }
        b"f2" => Scalar::F16,
        b"f4" => Scalar::F32,
        b"f8" => Scalar::F64,
        [b'O', ..] => bail!("it holds pickled Python objects, which are never loaded"),
        b"V2" => bail!("it holds untyped bytes, as NumPy saves bf16; use .safetensors for bf16"),
        b"V1" | b"f1" => bail!("it holds bytes of no standard type; use .safetensors for fp8"),
        _ => bail!("its type {descr:?} is not bool, an integer, float16, float32 or float64"),
    };
    Ok((scalar, byte_order))
}

/// NumPy's name for the type, if it has one.
pub(super) fn descr(element: ElementType) -> Option<&'static str> {
    match element {
        ElementType::F16 => Some("<f2"),
        ElementType::F32 => Some("<f4"),
        ElementType::F64 => Some("<f8"),
        ElementType::S32 => Some("<i4"),
        ElementType::S8 => Some("|i1"),
        ElementType::U8 => Some("|u1"),
        _ => None,
    }
}

/// All that precedes the entries of an array in C order.
pub(super) fn header(element: ElementType, extents: &[usize]) -> Result<Vec<u8>> {
    const VERSION: &[u8] = &[1, 0];
    const ALIGNMENT: usize = 64;
    let descr = descr(element).with_context(|| format!(".npy has no {element}"))?;
    let shape = extents.iter().map(|extent| format!("{extent},")).join(" ");
    let dictionary = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape})}}");
    let preamble = MAGIC.len() + VERSION.len() + size_of::<u16>();
    let length = (preamble + dictionary.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
    let text = format!("{dictionary:width$}\n", width = length - 1);
    Ok([MAGIC, VERSION, &u16::try_from(length)?.to_le_bytes(), text.as_bytes()].concat())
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
                scalar: Scalar::Signed { bytes: 8 },
                byte_order: ByteOrder::Big,
                extents: vec![2, 3],
                fortran_order: true,
                offset: file.len() as u64,
            };
            assert_eq!(read_header(&mut &*file).unwrap(), expected);
        }
    }

    #[test]
    fn a_written_header_reads_back_and_aligns_the_data() {
        for extents in [&[][..], &[7], &[2, 0, 123_456_789_012]] {
            let read = read_header(&mut &*header(ElementType::F16, extents).unwrap()).unwrap();
            assert_eq!((read.scalar, &*read.extents, read.offset % 64), (Scalar::F16, extents, 0));
        }
    }

    #[test]
    fn a_header_cut_anywhere_is_called_truncated() {
        let whole = header(ElementType::F32, &[2, 3]).unwrap();
        for length in 0..whole.len() {
            assert!(refusal(&whole[..length]).contains("truncated"), "{length}");
        }
    }

    #[test]
    fn what_is_no_array_of_numbers_is_refused_with_its_cause() {
        for (descr, shape, cause) in [
            ("'|O'", "(2,)", "pickled"),
            ("'<c8'", "(2,)", "\"<c8\""),
            ("'<V2'", "(2,)", "bf16"),
            ("'<V1'", "(2,)", "fp8"),
            ("[('x', '<f4')]", "(2,)", "records"),
            ("'<f4'", "(-1,)", "malformed"),
            ("'<f4'", "(99999999999999999999999,)", "malformed"),
        ] {
            let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}");
            assert!(refusal(&file(1, &text)).contains(cause), "{text}");
        }
        assert!(refusal(&file(4, "{}")).contains("version 4.0"));
        assert!(refusal(b"\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF").contains("limit"));
    }
}
