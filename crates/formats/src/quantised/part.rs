//! One of a layer's tensors, read as matrices of n by k, however its entries are packed.

use crate::{Dtype, Error, Order, Result, entry::Entry, format::Header};
use bytemuck::pod_read_unaligned;
use falchion_gemm_device::{Encoding, StoredTensor};
use falchion_numeric::{ElementType, Float, bf16, e2m1_value, e8m0_value, half_t};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

/// A tensor of a safetensors file.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) name: String,
    pub(super) path: PathBuf,
    pub(super) header: Header,
}

impl Stored {
    pub(super) fn bad(&self, reason: impl ToString) -> Error {
        Error::Inconsistent { name: self.name.clone(), reason: reason.to_string() }
    }

    pub(super) fn len(&self) -> usize {
        self.header.shape.iter().product()
    }

    /// Its leading extents, and the last two.
    pub(super) fn matrices(&self) -> Result<(&[usize], [usize; 2])> {
        let shape = &self.header.shape;
        let (batch, &matrix) = (shape.split_last_chunk())
            .ok_or_else(|| self.bad(format!("has the shape {shape:?}, which is no matrix")))?;
        Ok((batch, matrix))
    }

    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        Entry::decode(self.header.dtype, &self.bytes()?, &mut entries)?;
        Ok(entries)
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        read_bytes(&self.path, self.header.offset, self.len() * self.header.dtype.bytes())
    }
}

/// So many bytes, from this `offset` of a file.
pub(super) fn read_bytes(path: &Path, offset: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes =
        bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes: len })?;
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// An axis of a weight: its outputs, or its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Axis {
    N,
    K,
}

/// What a field of bits stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Unsigned,
    /// With one taken away, which wraps.
    LessOne,
    /// The same by one subtraction from the whole word, so that a zero borrows from the next field.
    LessOneByWord,
    /// With half of the range added.
    Biased,
    E2m1,
    E8m0,
}

/// How fields share the entries of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packing {
    pub(super) word: Dtype,
    /// 2, 4 or 8.
    pub(super) bits: usize,
    pub(super) code: Code,
    /// That of the neighbours in a word, of which the first is in the lowest bits.
    pub(super) along: Axis,
    /// Whether all the even neighbours come before the odd ones.
    pub(super) is_interleaved: bool,
}

impl Packing {
    pub(super) const fn new(word: Dtype, bits: usize, code: Code, along: Axis) -> Self {
        Self { word, bits, code, along, is_interleaved: false }
    }

    /// Libraries disagree on how other `bits` lie in a word. `name` is that of the codes.
    pub(super) fn check_bits(name: &str, bits: usize) -> Result<usize> {
        if matches!(bits, 2 | 4 | 8) {
            Ok(bits)
        } else {
            Err(Error::unsupported(name, "number of bits", bits))
        }
    }

    pub(super) fn per_word(self) -> usize {
        8 * self.word.bytes() / self.bits
    }

    fn encoding(self) -> Encoding {
        let (word_bits, bits) = (8 * self.word.bytes() as u8, self.bits as u8);
        let Self { along, is_interleaved, .. } = self;
        Encoding::Packed { word_bits, bits, is_down_columns: along == Axis::N, is_interleaved }
    }

    fn value(self, field: u8) -> f32 {
        match self.code {
            Code::Unsigned | Code::LessOneByWord => field.into(),
            Code::LessOne => (field.wrapping_add(1) & u8::MAX >> (8 - self.bits)).into(),
            Code::Biased => f32::from(field) - f32::from(1u8 << (self.bits - 1)),
            Code::E2m1 => e2m1_value(field),
            Code::E8m0 => e8m0_value(field),
        }
    }
}

/// A tensor whose type and shape suit the matrices that it is to hold.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) stored: Stored,
    /// It is column-major if the file holds k by n.
    pub(super) order: Order,
    pub(super) packing: Option<Packing>,
    /// In entries: from one matrix to the next, and along n and k.
    strides: [usize; 3],
}

impl Part {
    pub(super) fn new(
        stored: Stored,
        (batch, mut extents): (&[usize], [usize; 2]),
        order: Order,
        packing: Option<Packing>,
    ) -> Result<Self> {
        let Header { dtype, shape: found, .. } = &stored.header;
        if let Some(packing) = packing {
            if *dtype != packing.word {
                return Err(stored.bad(format!("holds {dtype}, not {}", packing.word)));
            }
            let packed = &mut extents[packing.along as usize];
            *packed = packed.div_ceil(packing.per_word());
        }
        let strides = order.strides(&extents);
        if order == Order::ColumnMajor {
            extents.reverse();
        }
        // Libraries differ on whether an extent of one is kept.
        let (needed, is_kept) = ([batch, &extents].concat(), |extent: &&usize| **extent != 1);
        if !found.iter().filter(is_kept).eq(needed.iter().filter(is_kept)) {
            return Err(
                stored.bad(format!("has the shape {found:?}, and its layer needs {needed:?}"))
            );
        }
        let strides = [extents[0].saturating_mul(extents[1]), strides[0], strides[1]];
        Ok(Self { stored, order, packing, strides })
    }

    /// Brings it into memory.
    pub(super) fn load(&self) -> Result<Loaded> {
        let dtype = self.stored.header.dtype;
        let (bytes, encoding, table) = match (self.packing, dtype.element_type()) {
            (Some(packing), _) => {
                let mut bytes = self.stored.bytes()?;
                if packing.code == Code::LessOneByWord {
                    let ones = u32::MAX / ((1 << packing.bits) - 1);
                    for word in bytes.as_chunks_mut().0 {
                        *word = u32::from_le_bytes(*word).wrapping_add(ones).to_le_bytes();
                    }
                }
                (
                    bytes,
                    packing.encoding(),
                    (0..=u8::MAX).map(|field| packing.value(field)).collect(),
                )
            }
            // These may be a whole weight, so they stay as narrow as they are.
            _ if dtype.bytes() == 1 => (self.stored.bytes()?, BYTES, byte_table(dtype)?),
            (_, Some(float @ (ElementType::F16 | ElementType::Bf16 | ElementType::F32))) => {
                (self.stored.bytes()?, Encoding::Floats(float), Vec::new())
            }
            _ => {
                let floats = self.stored.entries()?.into_iter().map(Entry::nearest::<f32>);
                (
                    floats.flat_map(f32::to_le_bytes).collect(),
                    Encoding::Floats(ElementType::F32),
                    Vec::new(),
                )
            }
        };
        Ok(Loaded { bytes, encoding, table, strides: self.strides.map(|it| it as u64) })
    }
}

/// That of a tensor with a byte for each number.
pub(crate) const BYTES: Encoding =
    Encoding::Packed { word_bits: 8, bits: 8, is_down_columns: false, is_interleaved: false };

/// The number of each byte, as this `dtype`.
pub(crate) fn byte_table(dtype: Dtype) -> Result<Vec<f32>> {
    let mut entries = Vec::new();
    Entry::decode(dtype, &Vec::from_iter(0..=u8::MAX), &mut entries)?;
    Ok(entries.into_iter().map(Entry::nearest).collect())
}

/// A [`Part`] in memory.
pub(super) struct Loaded {
    bytes: Vec<u8>,
    encoding: Encoding,
    table: Vec<f32>,
    strides: [u64; 3],
}

impl Loaded {
    pub(super) fn as_stored(&self) -> StoredTensor<'_> {
        let Self { bytes, encoding, table, strides } = self;
        StoredTensor { bytes, encoding: *encoding, table, strides: *strides }
    }

    #[inline]
    pub(super) fn get(&self, matrix: usize, [n, k]: [usize; 2]) -> f32 {
        let bit = self.encoding.bit(self.strides, [matrix, n, k].map(|it| it as u64)) as usize;
        let bytes = &self.bytes[bit / 8..];
        match self.encoding {
            Encoding::Packed { bits, .. } => {
                self.table[usize::from(bytes[0] >> (bit % 8)) & ((1 << bits) - 1)]
            }
            Encoding::Floats(ElementType::F16) => {
                pod_read_unaligned::<half_t>(&bytes[..2]).as_f32()
            }
            Encoding::Floats(ElementType::Bf16) => pod_read_unaligned::<bf16>(&bytes[..2]).as_f32(),
            Encoding::Floats(_) => pod_read_unaligned(&bytes[..4]),
        }
    }
}
