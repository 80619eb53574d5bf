//! Weights that are quantised already, as a file holds them.

use super::{FLOATS, QuantisedLayout, QuantisedMatrix, grouping::Grouping, prepare::Preparation};
use crate::error::{Error, Result};
use falchion_arch::GlobalPtr;
use falchion_array::Shape;
use falchion_gemm_kernel::quantised::{
    BlockType, Codes, Encoding, Field, Fields, GgmlBlocks, Shift,
};
use falchion_numeric::{ElementType, Float, e2m1_value, e4m3};
use falchion_runtime::Device;
use std::num::NonZeroU32;

/// One tensor of a [`StoredWeight`], as a batch of matrices of numbers.
#[derive(Clone, Copy, Debug)]
pub struct StoredTensor<'a> {
    /// Its entries, which are little-endian.
    pub bytes: &'a [u8],
    /// What those are.
    pub encoding: Encoding,
    /// The number of each field, if they are packed.
    pub table: &'a [f32],
    /// In entries: from one matrix, one row and one column to the next.
    pub strides: [u64; 3],
}

/// A weight in the host's memory, whose values are scale·(code − zero point).
#[derive(Clone, Copy, Debug)]
pub struct StoredWeight<'a> {
    /// Of its values.
    pub shape: Shape,
    /// The rows and the columns that share a scale. Blocks at an edge may be partial.
    pub block: [usize; 2],
    /// The column of scales for each column of codes, if the blocks do not decide that.
    pub group_index: Option<&'a [u32]>,
    /// They are packed: integers of up to 8 bits, or one of the small floats of [`Codes`].
    pub codes: StoredTensor<'a>,
    /// One for each block.
    pub scales: StoredTensor<'a>,
    /// The same.
    pub zero_points: Option<StoredTensor<'a>>,
}

impl<'a> StoredTensor<'a> {
    const ABSENT: Self = Self {
        bytes: &[],
        encoding: Encoding::Floats(ElementType::F32),
        table: &[],
        strides: [0; 3],
    };

    /// Checks that it has a number for each element of `shape`.
    fn check(&self, what: &'static str, shape: Shape) -> Result<()> {
        let mut last =
            [shape.batch, shape.rows, shape.columns].map(|it| it.saturating_sub(1) as u128);
        let entry_bits = match self.encoding {
            Encoding::Floats(element) if FLOATS.contains(&element) => element.bits() as u128,
            Encoding::Packed {
                word_bits: word @ (8 | 32),
                bits: bits @ (2 | 4 | 8),
                is_down_columns,
                ..
            } if self.table.len() >= 1 << bits => {
                last[if is_down_columns { 1 } else { 2 }] /= u128::from(word / bits);
                word.into()
            }
            _ => {
                return Err(Error::BadStoredWeight {
                    what,
                    reason: "have an encoding that is not known",
                });
            }
        };
        let entry: u128 =
            last.iter().zip(self.strides).map(|(at, stride)| at * u128::from(stride)).sum();
        match shape.is_empty() || (entry + 1) * entry_bits <= 8 * self.bytes.len() as u128 {
            true => Ok(()),
            false => Err(Error::BadStoredWeight { what, reason: "are too few for its shape" }),
        }
    }

    /// The numbers that it may hold, if it is packed.
    fn numbers(&self) -> Option<&'a [f32]> {
        let Encoding::Packed { bits, .. } = self.encoding else { return None };
        Some(&self.table[..1 << bits])
    }

    /// The least and the greatest of those, if they are all whole.
    fn integers(&self) -> Option<[f32; 2]> {
        let numbers = self.numbers().filter(|all| all.iter().all(|it| it.fract() == 0.0))?;
        Some([f32::min, f32::max].map(|pick| numbers.iter().copied().fold(numbers[0], pick)))
    }

    /// The codes that hold all those, and what must first be taken from them.
    fn as_codes(&self) -> Option<(Codes, f32)> {
        let numbers = self.numbers()?;
        let are = |count: usize, of: fn(u8) -> f32| {
            let is_same =
                |(code, it): (u8, &f32)| of(code) == *it || of(code).is_nan() && it.is_nan();
            numbers.len() == count && (0..=u8::MAX).zip(numbers).all(is_same)
        };
        let Some([least, most]) = self.integers() else {
            let e4m3 = || are(256, |it| e4m3::from_bits(it).as_f32()).then_some(Codes::E4m3);
            return Some((are(16, e2m1_value).then_some(Codes::E2m1).or_else(e4m3)?, 0.0));
        };
        let all =
            [(Codes::Int4, 0.0), (Codes::Int4, 8.0), (Codes::Int8, 0.0), (Codes::Int8, 128.0)];
        all.into_iter().find(|(codes, centre)| {
            let [low, high] = codes.range();
            low <= least - centre && most - centre <= high
        })
    }

    fn at(&self, start: u64, table: u64) -> Field {
        let start = GlobalPtr::new(if self.bytes.is_empty() { 0 } else { start });
        Field {
            start,
            table: GlobalPtr::new(table),
            strides: self.strides,
            encoding: self.encoding,
        }
    }
}

impl QuantisedMatrix {
    /// Uploads `weight` as it is, and has the device rearrange it. It waits for that. No code changes its number.
    pub fn from_stored(device: &Device, weight: &StoredWeight) -> Result<Self> {
        let &StoredWeight { shape, block, group_index, codes, scales, zero_points } = weight;
        let (shape, [rows, columns]) = (QuantisedLayout::check(shape)?, block.map(|it| it.max(1)));
        let (grouping, groups) = match group_index {
            None => (Grouping::regular(shape.columns, columns)?, shape.columns.div_ceil(columns)),
            Some(index) if index.len() == shape.columns => (
                Grouping::of_index(index)?,
                index.iter().max().map_or(0, |&last| last as usize + 1),
            ),
            Some(_) => {
                return Err(Error::BadStoredWeight {
                    what: "groups",
                    reason: "are not one for each column",
                });
            }
        };
        let blocks = Shape { rows: shape.rows.div_ceil(rows), columns: groups, ..shape };
        codes.check("codes", shape)?;
        scales.check("scales", blocks)?;
        zero_points.iter().try_for_each(|it| it.check("zero points", blocks))?;

        let reason = "are neither integers of up to 8 bits, nor e2m1 or e4m3";
        let (kind, centre) =
            codes.as_codes().ok_or(Error::BadStoredWeight { what: "codes", reason })?;
        let shift = match zero_points {
            None if centre == 0.0 => Shift::None,
            Some(it) if !kind.are_integers() || it.integers().is_none() => Shift::Offset,
            _ => Shift::ZeroPoint,
        };
        let zero_points = zero_points.unwrap_or(StoredTensor::ABSENT);
        let parts: [&[u8]; 6] = std::array::from_fn(|index| {
            let tensor = [codes, scales, zero_points][index / 2];
            if index % 2 == 0 { tensor.bytes } else { bytemuck::cast_slice(tensor.table) }
        });
        let source = |at: [u64; 6]| Fields {
            codes: codes.at(at[0], at[1]),
            scales: scales.at(at[2], at[3]),
            zero_points: zero_points.at(at[4], at[5]),
            block_rows: NonZeroU32::new(rows.min(shape.rows) as u32).unwrap_or(NonZeroU32::MIN),
            centre,
            has_offsets: shift == Shift::Offset,
        };
        let preparation =
            Preparation { device, layout: grouping.layout(shape, kind, shift)?, grouping };
        // SAFETY: each tensor has all that the shape and the groups ask of it.
        unsafe { preparation.run(&falchion_kernels::prepare_fields, (parts, None), source) }
    }

    /// The same for the `bytes` of a tensor in a GGUF file, whose rows are whole blocks of this `kind`.
    pub fn from_blocks(
        device: &Device,
        bytes: &[u8],
        kind: BlockType,
        shape: Shape,
    ) -> Result<Self> {
        let Shape { batch, rows, columns } = QuantisedLayout::check(shape)?;
        let (values, format) = (kind.values() as usize, kind.format());
        if !columns.is_multiple_of(values)
            || batch * rows * (columns / values) * kind.bytes() as usize != bytes.len()
        {
            return Err(Error::BadStoredWeight {
                what: "blocks",
                reason: "do not make up its shape",
            });
        }
        let grouping = Grouping::regular(columns, format.group() as usize)?;
        let layout = grouping.layout(shape, format.codes, format.shift)?;
        let extents = [rows as u32, columns as u32];
        let source = |[start]: [u64; 1]| GgmlBlocks { start: GlobalPtr::new(start), extents, kind };
        let kernel = &falchion_kernels::prepare_blocks;
        // SAFETY: the bytes are the blocks of that shape.
        unsafe { Preparation { device, layout, grouping }.run(kernel, ([bytes], None), source) }
    }
}
