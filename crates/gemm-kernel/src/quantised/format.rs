//! What a quantised matrix holds, and where in its bands.

use bytemuck::Zeroable;
use core::fmt;
use falchion_arch::CACHE_LINE_BYTES;
use falchion_array::Shape;

pub(crate) const BAND_ROWS: u32 = 16;
pub(crate) const STEP_DEPTH: u32 = 64;
/// A unit of 16 bytes for each lane. A step of 4-bit codes is one plane, and one of 8-bit codes two.
pub(crate) const PLANE_BYTES: u32 = 512;
/// A group's scales, or its shifts.
pub(crate) const SCALES_BYTES: u32 = 2 * BAND_ROWS;

/// The longest row of a quantised matrix, whose band is then still shorter than 4 GiB.
pub const MAX_QUANTISED_COLUMNS: usize = 1 << 27;
/// In an order of columns, a place that only pads a group.
pub const NO_COLUMN: u32 = u32::MAX;

/// The numbers that a weight's codes stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Zeroable)]
#[repr(u8)]
#[non_exhaustive]
pub enum Codes {
    /// −8 to 7.
    Int4 = 0,
    /// MXFP4's floats: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign.
    E2m1,
    /// −128 to 127.
    Int8,
    /// 8-bit floats, up to 448.
    E4m3,
}

/// What each group has beside its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Zeroable)]
#[repr(u8)]
pub enum Shift {
    /// Nothing.
    None = 0,
    /// A whole number, which is taken from integer codes.
    ZeroPoint,
    /// A float, which is added after the scale.
    Offset,
}

/// How a matrix is quantised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Zeroable)]
#[repr(C)]
pub struct Format {
    /// Its codes.
    pub codes: Codes,
    /// Its groups' shifts.
    pub shift: Shift,
    /// Whether its columns have an order of their own, which follows the bands.
    pub is_reordered: bool,
    /// From 4 to 31.
    group_log: u8,
}

/// The places within one band of a matrix, in bytes.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct Bands {
    pub(crate) format: Format,
    pub(crate) steps: u32,
    pub(crate) scales: u32,
    pub(crate) factors: u32,
}

impl Codes {
    /// The size of each.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        4 << (self as u32 / 2)
    }

    /// The least number and the greatest.
    #[inline(always)]
    pub fn range(self) -> [f32; 2] {
        match self {
            Self::Int4 => [-8.0, 7.0],
            Self::E2m1 => [-6.0, 6.0],
            Self::Int8 => [-128.0, 127.0],
            Self::E4m3 => [-448.0, 448.0],
        }
    }

    /// Whether the numbers are all the integers of that range.
    #[inline(always)]
    pub const fn are_integers(self) -> bool {
        matches!(self, Self::Int4 | Self::Int8)
    }
}

impl Format {
    /// With groups of the largest power of two that divides `group`, if that is 16 or more.
    pub fn new(codes: Codes, shift: Shift, group: u32) -> Option<Self> {
        let group_log = group.trailing_zeros() as u8;
        (4..32).contains(&group_log).then_some(Self {
            codes,
            shift,
            is_reordered: false,
            group_log,
        })
    }

    /// The columns that share a scale.
    #[inline(always)]
    pub const fn group(self) -> u32 {
        1 << self.group_log
    }

    /// The group of column `k`.
    #[inline(always)]
    pub(crate) const fn group_of(self, k: u32) -> u32 {
        k >> self.group_log
    }

    /// A band's codes of one step.
    #[inline(always)]
    pub(crate) const fn step_bytes(self) -> u32 {
        PLANE_BYTES * self.codes.bits() / 4
    }

    /// From a group's scales to its shifts. It is zero if there are none.
    #[inline(always)]
    pub(crate) const fn shifts(self) -> u32 {
        if matches!(self.shift, Shift::None) { 0 } else { SCALES_BYTES }
    }

    /// From a band's first scales to those for column `k`.
    #[inline(always)]
    pub(crate) const fn scales_of(self, k: u32) -> u32 {
        self.group_of(k) * (SCALES_BYTES + self.shifts())
    }

    /// A band's scales and shifts for one step.
    #[inline(always)]
    pub(crate) const fn step_scales_bytes(self) -> u32 {
        self.scales_of(STEP_DEPTH - 1) + SCALES_BYTES + self.shifts()
    }
}

impl fmt::Display for Codes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["int4", "e2m1", "int8", "e4m3"][*self as usize])
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() as usize {
            MAX_QUANTISED_COLUMNS.. => write!(f, "{} by row", self.codes)?,
            group => write!(f, "{} in groups of {group}", self.codes)?,
        }
        f.write_str(["", " with zero points", " with offsets"][self.shift as usize])?;
        f.write_str(if self.is_reordered { ", reordered" } else { "" })
    }
}

impl Bands {
    /// For so many `columns`, which are at most [`MAX_QUANTISED_COLUMNS`].
    pub fn new(format: Format, columns: usize) -> Self {
        let steps = (columns as u32).div_ceil(STEP_DEPTH);
        let scales = steps * format.step_bytes();
        let groups = (steps * STEP_DEPTH).div_ceil(format.group());
        Self { format, steps, scales, factors: scales + groups * (SCALES_BYTES + format.shifts()) }
    }

    /// From one band to the next. Each starts a cache line, and has room for a whole number of pairs of planes.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> u32 {
        let used = (self.factors + 4 * BAND_ROWS).next_multiple_of(CACHE_LINE_BYTES);
        used.max(self.scales.next_multiple_of(2 * PLANE_BYTES))
    }

    /// The shape of a row-major matrix of `u64` that holds the bands of matrices of this `shape`.
    pub fn words(&self, shape: Shape) -> Shape {
        let rows = shape.rows.div_ceil(BAND_ROWS as usize);
        Shape { batch: shape.batch, rows, columns: self.bytes() as usize / size_of::<u64>() }
    }

    /// The 16 bytes of a plane that have, for this `row` and the one 8 below, this `quarter` of each 32 columns.
    ///
    /// One lane can load those, and multiply them by 16 bytes of a token. Or `ldmatrix` deals their words out to
    /// four lanes, in the order of a fragment, and the twist keeps it off a bank conflict.
    #[inline(always)]
    pub(crate) const fn unit(row: u32, quarter: u32) -> u32 {
        16 * (4 * row + (quarter ^ (row / 2)))
    }

    /// The word that has the code at this `row` and column `k`, and the first bit of that.
    #[inline(always)]
    pub(crate) const fn code(&self, row: u32, k: u32) -> (u32, u32) {
        let (half, bits) = (k / 32 % 2, self.format.codes.bits());
        let (plane, index) = if bits == 4 { (0, 2 * half + row / 8) } else { (half, row / 8) };
        let unit = k / STEP_DEPTH * self.format.step_bytes()
            + plane * PLANE_BYTES
            + Self::unit(row % 8, k / 8 % 4);
        (unit + k / 2 % 4 * 4, k % 2 * 16 + index * bits)
    }

    /// The scale of this `row` for column `k`. It shares a word with that of the row 8 away.
    #[inline(always)]
    pub(crate) const fn scale(&self, row: u32, k: u32) -> u32 {
        self.scales + self.format.scales_of(k) + row % 8 * 4 + row / 8 * 2
    }

    /// The factor of this `row`, beside that of the row 8 away.
    #[inline(always)]
    pub(crate) const fn factor(&self, row: u32) -> u32 {
        self.factors + row % 8 * 8 + row / 8 * 4
    }
}
