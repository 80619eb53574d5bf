//! One of a layer's tensors, read as matrices of n by k, however its entries are packed.

use crate::{Dtype, Error, Order, Result, codes, entry::Entry, format::Header};
use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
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
        let len = self.len() * self.header.dtype.bytes();
        let mut bytes =
            bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes: len })?;
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.header.offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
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

    fn value(self, field: u8) -> f32 {
        match self.code {
            Code::Unsigned | Code::LessOneByWord => field.into(),
            Code::LessOne => (field.wrapping_add(1) & u8::MAX >> (8 - self.bits)).into(),
            Code::Biased => f32::from(field) - f32::from(1u8 << (self.bits - 1)),
            Code::E2m1 => codes::e2m1(field),
            Code::E8m0 => codes::e8m0(field),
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
        let as_f32 = |entries: Vec<Entry>| entries.into_iter().map(Entry::nearest).collect();
        let numbers = match self.packing {
            Some(packing) => {
                let mut bytes = self.stored.bytes()?;
                if packing.code == Code::LessOneByWord {
                    let ones = u32::MAX / ((1 << packing.bits) - 1);
                    for word in bytes.as_chunks_mut().0 {
                        *word = u32::from_le_bytes(*word).wrapping_add(ones).to_le_bytes();
                    }
                }
                let values = (0..=u8::MAX).map(|field| packing.value(field)).collect();
                Numbers::Fields { bytes, packing, values }
            }
            // These may be a whole weight, so they stay as narrow as they are.
            None if dtype.bytes() == 1 => {
                let mut entries = Vec::new();
                Entry::decode(dtype, &Vec::from_iter(0..=u8::MAX), &mut entries)?;
                let packing = Packing::new(dtype, 8, Code::Unsigned, Axis::K);
                Numbers::Fields { bytes: self.stored.bytes()?, packing, values: as_f32(entries) }
            }
            None => Numbers::Plain(as_f32(self.stored.entries()?)),
        };
        Ok(Loaded { numbers, strides: self.strides })
    }
}

/// A [`Part`] in memory.
pub(super) struct Loaded {
    numbers: Numbers,
    strides: [usize; 3],
}

enum Numbers {
    Plain(Vec<f32>),
    /// With the value of each field.
    Fields {
        bytes: Vec<u8>,
        packing: Packing,
        values: Vec<f32>,
    },
}

impl Loaded {
    #[inline]
    pub(super) fn get(&self, matrix: usize, mut index: [usize; 2]) -> f32 {
        let entry = |[n, k]: [usize; 2]| {
            matrix * self.strides[0] + n * self.strides[1] + k * self.strides[2]
        };
        let (bytes, packing, values) = match &self.numbers {
            Numbers::Plain(values) => return values[entry(index)],
            Numbers::Fields { bytes, packing, values } => (bytes, packing, values),
        };
        // All are powers of two, and a division would take as long as the rest.
        let word_bits = 8 * packing.word.bytes();
        let packed = &mut index[packing.along as usize];
        let mut bit = (*packed * packing.bits) & (word_bits - 1);
        if packing.is_interleaved {
            bit = (bit & !packing.bits) / 2 + *packed % 2 * word_bits / 2;
        }
        *packed = (*packed * packing.bits) >> word_bits.ilog2();
        let byte = bytes[entry(index) * packing.word.bytes() + bit / 8];
        values[usize::from(byte >> (bit % 8)) & ((1 << packing.bits) - 1)]
    }
}
