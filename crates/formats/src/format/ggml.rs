//! The types of block in a GGUF file. Each holds neighbours along k, with their own scales.

use crate::{Error, Result, codes};
use falchion_numeric::{Float, half_t};

/// One of ggml's quantised types.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockType {
    pub(crate) name: &'static str,
    /// The values of a block.
    pub(crate) len: usize,
    pub(crate) bytes: usize,
    /// Takes a block, and gives its values.
    pub(crate) decode: fn(&[u8], &mut [f32]),
}

impl BlockType {
    /// The one that files know by this number.
    pub(crate) fn of(ggml_type: u32) -> Result<Self> {
        let known = |name, len, bytes, decode| Ok(Self { name, len, bytes, decode });
        let name = match ggml_type {
            2 => return known("Q4_0", 32, 18, q4_0),
            3 => return known("Q4_1", 32, 20, q4_1),
            6 => return known("Q5_0", 32, 22, q5_0),
            7 => return known("Q5_1", 32, 24, q5_1),
            8 => return known("Q8_0", 32, 34, q8_0),
            12 => return known("Q4_K", 256, 144, q4_k),
            13 => return known("Q5_K", 256, 176, q5_k),
            14 => return known("Q6_K", 256, 210, q6_k),
            39 => return known("MXFP4", 32, 17, mxfp4),
            10 => "Q2_K".into(),
            11 => "Q3_K".into(),
            34 => "TQ1_0".into(),
            35 => "TQ2_0".into(),
            40 => "NVFP4".into(),
            16..=23 | 29 => format!("an IQ type (number {ggml_type})"),
            _ => format!("number {ggml_type}"),
        };
        Err(Error::UnsupportedBlocks(name))
    }
}

fn f16(bytes: &[u8]) -> f32 {
    half_t::from_le_bytes([bytes[0], bytes[1]]).as_f32()
}

/// In a run of twice `half` codes, the first half are the low nibbles and the second the high ones.
fn nibble(bytes: &[u8], half: usize, index: usize) -> u8 {
    bytes[index / (2 * half) * half + index % half] >> (index / half % 2 * 4) & 15
}

/// Of 32 codes, whose fifth bits come before their nibbles.
fn five_bits(bytes: &[u8], index: usize) -> u8 {
    (bytes[index / 8] >> (index % 8) & 1) << 4 | nibble(&bytes[4..], 16, index)
}

fn fill(values: &mut [f32], value: impl Fn(usize) -> f32) {
    values.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(index));
}

fn q4_0(block: &[u8], values: &mut [f32]) {
    let scale = f16(block);
    fill(values, |i| scale * (f32::from(nibble(&block[2..], 16, i)) - 8.0));
}

fn q4_1(block: &[u8], values: &mut [f32]) {
    let (scale, least) = (f16(block), f16(&block[2..]));
    fill(values, |i| scale * f32::from(nibble(&block[4..], 16, i)) + least);
}

fn q5_0(block: &[u8], values: &mut [f32]) {
    let scale = f16(block);
    fill(values, |i| scale * (f32::from(five_bits(&block[2..], i)) - 16.0));
}

fn q5_1(block: &[u8], values: &mut [f32]) {
    let (scale, least) = (f16(block), f16(&block[2..]));
    fill(values, |i| scale * f32::from(five_bits(&block[4..], i)) + least);
}

fn q8_0(block: &[u8], values: &mut [f32]) {
    let scale = f16(block);
    fill(values, |i| scale * f32::from(block[2 + i].cast_signed()));
}

fn mxfp4(block: &[u8], values: &mut [f32]) {
    let scale = codes::e8m0(block[0]);
    fill(values, |i| scale * codes::e2m1(nibble(&block[1..], 16, i)));
}

fn q4_k(block: &[u8], values: &mut [f32]) {
    scale_runs(block, values, |i| nibble(&block[16..], 32, i));
}

fn q5_k(block: &[u8], values: &mut [f32]) {
    let fifth_bit = |i: usize| block[16 + i % 32] >> (i / 32) & 1;
    scale_runs(block, values, |i| fifth_bit(i) << 4 | nibble(&block[48..], 32, i));
}

/// Q4_K and Q5_K start with a unit for scales and one for minima, and six bits of each for every 32 codes.
fn scale_runs(block: &[u8], values: &mut [f32], code: impl Fn(usize) -> u8) {
    for (run, values) in values.chunks_mut(32).enumerate() {
        let [scale, minimum] = [0, 1].map(|which| {
            // The last four runs have a nibble each, and the two bits that the first four leave over.
            let own = block[4 + 4 * which + run % 4];
            let low = || nibble(&block[12..], 4, 4 * which + run % 4);
            let count = if run < 4 { own & 63 } else { own >> 6 << 4 | low() };
            f16(&block[2 * which..]) * f32::from(count)
        });
        fill(values, |i| scale * f32::from(code(32 * run + i)) - minimum);
    }
}

fn q6_k(block: &[u8], values: &mut [f32]) {
    let unit = f16(&block[208..]);
    fill(values, |i| {
        let high = block[128 + i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
        let scale = unit * f32::from(block[192 + i / 16].cast_signed());
        scale * (f32::from(high << 4 | nibble(block, 64, i)) - 32.0)
    });
}
