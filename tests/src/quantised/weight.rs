//! Random quantised weights whose values, and whose sums with small integers, are exact in every type.

use crate::{harness::Outcome, mirrored::Mirrored};
use falchion::{Codes, Device, ElementType, Float, QuantisedMatrix, Shape, e4m3};
use falchion_epilogue::Position;
use falchion_gemm_device::{Encoding, StoredTensor, StoredWeight};
use fastrand::Rng;

const BYTES: Encoding =
    Encoding::Packed { word_bits: 8, bits: 8, is_down_columns: false, is_interleaved: false };

/// What a group has beside its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Zero {
    None,
    Whole,
    /// It is a float, and so becomes an offset.
    Half,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub(super) codes: Codes,
    pub(super) zero: Zero,
    pub(super) group: usize,
    pub(super) has_act_order: bool,
}

/// A weight on the device, and its values.
pub(super) struct Weight {
    pub(super) matrix: QuantisedMatrix,
    pub(super) values: Vec<f32>,
}

impl Form {
    /// The one with a loop of its own.
    pub(super) const USUAL: Self = Self::new(Codes::Int4, Zero::Whole, 128);

    pub(super) const fn new(codes: Codes, zero: Zero, group: usize) -> Self {
        Self { codes, zero, group, has_act_order: false }
    }

    /// The number of each code.
    pub(super) fn table(self) -> Vec<f32> {
        match self.codes {
            Codes::Int4 => (0..256).map(|it| (it % 16) as f32 - 8.0).collect(),
            Codes::Int8 => (0..256).map(|it| it as f32 - 128.0).collect(),
            Codes::E4m3 => (0..=255).map(|it| e4m3::from_bits(it).as_f32()).collect(),
            _ => [1.0, -1.0]
                .iter()
                .flat_map(|sign| [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0].map(|it| sign * it))
                .collect(),
        }
    }

    pub(super) fn random(
        self,
        device: &Device,
        shape: impl Into<Shape>,
        seed: u64,
    ) -> Outcome<Weight> {
        let (shape, random) = (shape.into(), &mut Rng::with_seed(seed));
        let code = |_| match self.codes {
            // From 1 to 16, so that sums keep their last bit.
            Codes::E4m3 => random.u8(0x38..0x58) | random.u8(..2) << 7,
            // bf16 has eight bits, of which the half takes one.
            Codes::Int8 if self.zero == Zero::Half => random.u8(1..255),
            Codes::Int8 => random.u8(..),
            _ => random.u8(..16),
        };
        let codes = Vec::from_iter((0..shape.batch * shape.rows * shape.columns).map(code));
        self.with_codes(device, shape, &codes, random)
    }

    pub(super) fn with_codes(
        self,
        device: &Device,
        shape: Shape,
        codes: &[u8],
        random: &mut Rng,
    ) -> Outcome<Weight> {
        let Shape { batch, rows, columns } = shape;
        let (groups, table) = (columns.div_ceil(self.group), self.table());
        let mut index = Vec::from_iter((0..columns).map(|it| (it / self.group) as u32));
        if self.has_act_order {
            random.shuffle(&mut index);
        }
        let scale = |_| random.choice([0.25, -0.5, 1.0, 2.0]).unwrap_or_default();
        let scales: Vec<f32> = (0..batch * rows * groups).map(scale).collect();
        let zero_codes = Vec::from_iter(scales.iter().map(|_| random.u8(..)));
        let zero = |&code: &u8| match self.zero {
            Zero::None => 0.0,
            Zero::Whole => table[usize::from(code)],
            Zero::Half => f32::from(code % 2) - 0.5,
        };
        let zeros = Vec::from_iter(zero_codes.iter().map(zero));
        let value = |(at, &code): (usize, &u8)| {
            let group = at / columns * groups + index[at % columns] as usize;
            scales[group] * (table[usize::from(code)] - zeros[group])
        };

        let tensor = |bytes, encoding, columns: usize| {
            let strides = [rows * columns, columns, 1].map(|it| it as u64);
            StoredTensor { bytes, encoding, table: &table, strides }
        };
        let floats = |values| {
            tensor(bytemuck::cast_slice(values), Encoding::Floats(ElementType::F32), groups)
        };
        // A table of e2m1 has 16 entries, so each code takes the low half of a byte.
        let nibbles = Encoding::Packed {
            word_bits: 8,
            bits: 4,
            is_down_columns: false,
            is_interleaved: false,
        };
        let packed = Vec::from_iter(
            codes
                .chunks(columns.max(1))
                .flat_map(|row| row.chunks(2))
                .map(|it| it[0] | it[it.len() - 1] << 4),
        );
        let stored = StoredWeight {
            shape,
            block: [1, self.group],
            group_index: self.has_act_order.then_some(&index),
            codes: match self.codes {
                Codes::E2m1 => tensor(&packed, nibbles, columns.div_ceil(2)),
                _ => tensor(codes, BYTES, columns),
            },
            scales: floats(&scales),
            zero_points: match self.zero {
                Zero::None => None,
                Zero::Whole => Some(tensor(&zero_codes, BYTES, groups)),
                Zero::Half => Some(floats(&zeros)),
            },
        };
        let matrix = QuantisedMatrix::from_stored(device, &stored)?;
        assert_eq!(matrix.layout().codes(), self.codes);
        Ok(Weight { matrix, values: codes.iter().enumerate().map(value).collect() })
    }
}

impl Weight {
    /// One sum of `tokens` by its transpose.
    pub(super) fn sum<T: Float>(&self, tokens: &Mirrored<T>, at: Position) -> f32 {
        let Shape { batch, rows, columns } = self.matrix.shape();
        let row = &self.values[(at.batch as usize % batch * rows + at.column as usize) * columns..]
            [..columns];
        (0..)
            .zip(row)
            .map(|(k, value)| tokens.get(Position::new(at.batch, at.row, k)) * value)
            .sum()
    }
}
