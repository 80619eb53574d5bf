//! Random operands for a matrix instruction, and the sums that it must give.

use falchion_numeric::{Float, bf16, bin1, e4m3, e5m2, half_t, s4, tf32, u4};
use fastrand::Rng;

type Encode = fn(f64) -> u64;

/// An element type, described apart from the code under test.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub(super) bits: usize,
    pub(super) decode: fn(u64) -> f64,
    /// For a float: the bits of a value near this one, and the gap from 1 to the next value.
    float: Option<(Encode, f64)>,
}

pub(super) trait Number {
    const FORMAT: Format;
}

macro_rules! numbers {
    ($($type:ty: $bits:literal, $decode:expr, $float:expr;)*) => {$(
        impl Number for $type {
            const FORMAT: Format = Format { bits: $bits, decode: $decode, float: $float };
        }
    )*};
}

numbers! {
    half_t: 16, |bits| half_t::from_bits(bits as u16).into(),
        Some((|value| half_t::from_f64(value).to_bits().into(), 1.0 / 1024.0));
    bf16: 16, |bits| bf16::from_bits(bits as u16).into(),
        Some((|value| bf16::from_f64(value).to_bits().into(), 1.0 / 128.0));
    // The 13 low bits are left set, since the instructions must ignore them.
    tf32: 32, |bits| f32::from_bits(bits as u32 & !0x1FFF).into(),
        Some((|value| (value as f32).to_bits().into(), 1.0 / 1024.0));
    e4m3: 8, |bits| e4m3::from_bits(bits as u8).as_f64(),
        Some((|value| e4m3::round_from_f64(value).to_bits().into(), 1.0 / 8.0));
    e5m2: 8, |bits| e5m2::from_bits(bits as u8).as_f64(),
        Some((|value| e5m2::round_from_f64(value).to_bits().into(), 1.0 / 4.0));
    f32: 32, |bits| f32::from_bits(bits as u32).into(),
        Some((|value| (value as f32).to_bits().into(), f32::EPSILON as f64));
    f64: 64, f64::from_bits, Some((f64::to_bits, f64::EPSILON));
    i32: 32, |bits| (bits as i32).into(), None;
    i8: 8, |bits| (bits as i8).into(), None;
    u8: 8, |bits| bits as f64, None;
    s4: 4, |bits| (bits ^ 8) as f64 - 8.0, None;
    u4: 4, |bits| bits as f64, None;
    bin1: 1, |bits| bits as f64, None;
}

impl Format {
    /// The bits of a small integer.
    pub(super) fn encode(self, value: i32) -> u64 {
        self.float.map_or(value as u64 & self.mask(), |(encode, _)| encode(value.into()))
    }

    /// The bits of element `index` in packed `bytes`.
    pub(super) fn get(self, bytes: &[u8], index: usize) -> u64 {
        let bit = |at: usize| u64::from(bytes[at / 8] >> (at % 8) & 1);
        (0..self.bits).map(|place| bit(index * self.bits + place) << place).sum()
    }

    pub(super) fn set(self, bytes: &mut [u8], index: usize, bits: u64) {
        for (place, at) in (index * self.bits..).take(self.bits).enumerate() {
            bytes[at / 8] &= !(1 << (at % 8));
            bytes[at / 8] |= ((bits >> place & 1) as u8) << (at % 8);
        }
    }

    pub(super) fn is_float8(self) -> bool {
        self.float.is_some() && self.bits == 8
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    fn random(self, values: Values, random: &mut Rng) -> u64 {
        match (self.float, values) {
            (Some(_), Values::Tame) => self.encode(random.i32(-4..=4)),
            (Some(_), Values::Wide) if self.is_float8() => loop {
                let bits = random.u8(..).into();
                if (self.decode)(bits).is_finite() {
                    break bits;
                }
            },
            (Some((encode, _)), _) => encode(2.0 * random.f64() - 1.0),
            (None, Values::Wild) if self.bits == 32 => 0x7FFF_FFF8 + random.u64(..16),
            (None, _) => random.u64(..) & self.mask(),
        }
    }
}

/// What operands are drawn from. Integer factors always span their type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Values {
    /// Floats are small integers, whose sums are exact in any order.
    Tame,
    /// Floats are reals, and integer sums start on the brink of wrapping.
    Wild,
    /// 8-bit floats are any finite value, and other floats are reals.
    Wide,
}

/// The types and the shape of a multiplication.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    /// Of A, B and the sums.
    pub(super) formats: [Format; 3],
    pub(super) shape: [usize; 3],
    pub(super) is_xor: bool,
}

impl Signature {
    /// The rows and columns of A, B and the sums.
    pub(super) fn extents(self) -> [(usize, usize); 3] {
        let [m, n, k] = self.shape;
        [(m, k), (k, n), (m, n)]
    }
}

pub(super) struct Problem {
    signature: Signature,
    values: Values,
    /// The bits of A, B and the sums to start from, by row and column.
    pub(super) operands: [Vec<Vec<u64>>; 3],
}

impl Problem {
    pub(super) fn new(signature: Signature, values: Values, random: &mut Rng) -> Self {
        let operands = [0, 1, 2].map(|which| {
            let ((rows, columns), format) = (signature.extents()[which], signature.formats[which]);
            (0..rows)
                .map(|_| (0..columns).map(|_| format.random(values, random)).collect())
                .collect()
        });
        Self { signature, values, operands }
    }

    /// What is wrong with these `bits` as a sum.
    pub(super) fn check(&self, at @ (row, column): (usize, usize), bits: u64) -> Option<String> {
        let ((expected, bound), values) = (self.expected(at), self.values);
        let found = (self.signature.formats[2].decode)(bits);
        let is_right = (found - expected).abs() <= bound;
        (!is_right).then(|| {
            format!("{values:?} values, sum ({row}, {column}): {found}, not {expected} ± {bound:e}")
        })
    }

    /// A sum, and how far off it may be. A sum of reals may lose one unit in the last place of the
    /// total magnitude for each term, which allows any order and any rounding. For 8-bit floats
    /// that place is 2⁻¹³, and the running sum loses it twice more for every 16 terms.
    pub(super) fn expected(&self, (row, column): (usize, usize)) -> (f64, f64) {
        let Signature { formats, shape: [_, _, depth], is_xor } = self.signature;
        let value = |which: usize, row: usize, column: usize| {
            (formats[which].decode)(self.operands[which][row][column])
        };
        let term = |a: f64, b: f64| if is_xor { (a - b).abs() } else { a * b };
        let terms = (0..depth).map(|k| term(value(0, row, k), value(1, k, column)));
        let (sum, magnitude) = (terms.chain([value(2, row, column)]))
            .fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()));
        match (formats[2].float, self.values) {
            (None, _) => (f64::from(sum as i64 as i32), 0.0),
            (Some(_), Values::Tame) => (sum, 0.0),
            _ if formats[0].is_float8() => (sum, (depth + depth / 8) as f64 / 8192.0 * magnitude),
            (Some((_, epsilon)), _) => (sum, (depth + 1) as f64 * epsilon * magnitude),
        }
    }
}
