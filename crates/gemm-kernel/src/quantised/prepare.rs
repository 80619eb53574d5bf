//! Turns a weight, as its file or its floats have it, into bands.

use super::format::{BAND_ROWS, Bands, Codes, NO_COLUMN, PLANE_BYTES, STEP_DEPTH, Shift};
use core::{marker::PhantomData, num::NonZeroU32};
use falchion_arch::{GlobalPtr, Kernel, Param, SharedPtr, Target, thread, warp};
use falchion_numeric::{Float, Rounding, e4m3, half_t, math};

/// The threads that share a row's groups.
const ACROSS: u32 = 16;
const THREADS: u32 = BAND_ROWS * ACROSS;
/// A row's largest value over its factor is from two to this power up to twice that.
const TOP: u32 = 14;

/// One group of one row: a value is scale·(number − zero) + offset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Affine {
    /// The step between two numbers.
    pub scale: f32,
    /// A whole number, which is zero unless the format has zero points.
    pub zero: f32,
    /// Zero unless the format has offsets.
    pub offset: f32,
}

/// A batch of matrices that can be prepared. An index is a matrix, a row, and a column or a group.
#[allow(clippy::missing_safety_doc, reason = "the index is inside, and the memory is live")]
pub trait Source: Copy + 'static {
    /// The group at this `index`.
    unsafe fn affine(&self, index: [u32; 3]) -> Affine;

    /// The number of the code at this `index`, or one near it. `prepared` gives its group as it is stored.
    unsafe fn number(&self, index: [u32; 3], prepared: impl Fn() -> Affine) -> f32;
}

/// The bands of a batch of matrices, and which of the matrices' columns they hold.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BandTarget {
    /// The first band.
    pub start: GlobalPtr<u8>,
    /// The column at each place along the bands, or [`NO_COLUMN`]. It is null if they are in order.
    pub order: GlobalPtr<u32>,
    /// Their layout.
    pub bands: Bands,
    /// The rows of each matrix.
    pub rows: NonZeroU32,
    /// The places along a band, which are the columns unless they have an order.
    pub places: u32,
}

/// The parameters of [`Prepare`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PrepareParams<S> {
    /// What is read.
    pub source: S,
    /// What is written, which starts as zeros.
    pub target: BandTarget,
    /// The source's group for each of the target's, if that has an order.
    pub groups: GlobalPtr<u32>,
    /// The columns of the source's groups, if it has none.
    pub group: NonZeroU32,
    /// Whether each row is one group with no offset. Its scale is then the row's factor, and loses no bit.
    pub is_by_row: bool,
}

/// Each block makes one band from a [`Source`].
#[derive(Debug)]
pub struct Prepare<S>(PhantomData<S>);

/// The band of one block.
#[derive(Clone, Copy)]
pub(super) struct Band<'a> {
    target: &'a BandTarget,
    start: GlobalPtr<u8>,
    pub(super) matrix: u32,
    pub(super) first_row: u32,
}

impl BandTarget {
    /// The blocks of a kernel that has one for each band, of a `batch` of matrices.
    pub fn blocks(&self, batch: u32) -> u32 {
        batch * self.rows.get().div_ceil(BAND_ROWS)
    }

    #[inline(always)]
    pub(super) fn band_of_block(&self) -> Band<'_> {
        let (index, count) = (thread::block_idx_x(), self.rows.get().div_ceil(BAND_ROWS).max(1));
        let start = self.start.add(u64::from(index) * u64::from(self.bands.bytes()));
        Band { target: self, start, matrix: index / count, first_row: index % count * BAND_ROWS }
    }

    /// # Safety
    /// Any order is live.
    #[inline(always)]
    pub(super) unsafe fn column(&self, place: u32) -> u32 {
        match self.order.address() {
            _ if place >= self.places => NO_COLUMN,
            0 => place,
            // SAFETY: it has an entry for each place.
            _ => unsafe { self.order.add(place.into()).read() },
        }
    }
}

impl Band<'_> {
    #[inline(always)]
    pub(super) fn at<T>(&self, offset: u32) -> GlobalPtr<T> {
        self.start.add(offset.into()).cast()
    }

    #[inline(always)]
    pub(super) fn has(&self, row: u32) -> bool {
        self.first_row + row < self.target.rows.get()
    }

    /// The group of this `row` and `place` as it is stored, with the row's factor.
    ///
    /// # Safety
    /// Those are written.
    #[inline(always)]
    pub(super) unsafe fn affine(&self, row: u32, place: u32) -> Affine {
        let (bands, format) = (&self.target.bands, self.target.bands.format);
        // SAFETY: they lie within the band.
        let (factor, [scale, shift]) = unsafe {
            let half = |further| self.at::<half_t>(bands.scale(row, place) + further).read();
            (
                self.at::<f32>(bands.factor(row)).read(),
                [0, format.shifts()].map(|it| half(it).as_f32()),
            )
        };
        let of = |kind| if format.shift == kind { shift } else { 0.0 };
        Affine {
            scale: factor * scale,
            zero: of(Shift::ZeroPoint),
            offset: factor * of(Shift::Offset),
        }
    }
}

impl<S: Source> Kernel for Prepare<S> {
    type Params = PrepareParams<S>;
    type Shared = ();

    const TARGET: Target = Target::Sm80;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(params: Param<'_, PrepareParams<S>>, _: SharedPtr<()>) {
        let band = params.get().target.band_of_block();
        // SAFETY: the source and the bands are live, and the barrier parts the scales' writes from their reads.
        unsafe {
            write_scales(params.get(), band);
            thread::sync_threads();
            write_codes(params.get(), band);
        }
    }
}

/// # Safety
/// The whole block calls it, and the memory of `params` is live.
#[inline(always)]
unsafe fn write_scales<S: Source>(params: &PrepareParams<S>, band: Band) {
    let (BandTarget { bands, places, .. }, me) = (params.target, thread::thread_idx_x());
    let (format, row) = (bands.format, me / ACROSS);
    let count = if band.has(row) { format.group_of(places - 1) + 1 } else { 0 };
    let own_groups = || (me % ACROSS..count).step_by(ACROSS as usize);
    // SAFETY: the source has a group for each of the target's.
    let affine = |group: u32| unsafe {
        let group = match params.groups.address() {
            0 => group * format.group() / params.group,
            _ => params.groups.add(group.into()).read(),
        };
        params.source.affine([band.matrix, band.first_row + row, group])
    };

    // As bits, magnitudes have their own order, and NaN is above all.
    let reach = -format.codes.range()[0] / (1 << TOP) as f32;
    let largest = own_groups().map(affine).fold(0, |largest, Affine { scale, zero, offset }| {
        let shift = (scale * zero).abs() + offset.abs();
        largest.max(math::fma(scale.abs(), reach, shift / (1 << TOP) as f32).abs().to_bits())
    });
    let largest = [1, 2, 4, 8].iter().fold(largest, |it, &mask| it.max(warp::exchange(it, mask)));
    let power = f32::from_bits(largest & f32::INFINITY.to_bits()).max(f32::MIN_POSITIVE);

    for group in own_groups() {
        let Affine { scale, zero, offset } = affine(group);
        let (factor, scale) = match power {
            _ if params.is_by_row => (scale, 1.0),
            f32::INFINITY => (f32::NAN, 0.0),
            _ => (power, scale / power),
        };
        let at = bands.scale(row, group * format.group());
        // SAFETY: each group of each row has one thread.
        unsafe {
            if format.shift != Shift::None {
                band.at(at + format.shifts()).write(half_t::round_from(zero + offset / power));
            }
            band.at(at).write(half_t::round_from(scale));
            if group == 0 {
                band.at(bands.factor(row)).write(factor);
            }
        }
    }
}

/// # Safety
/// As for [`write_scales`], whose writes it sees.
#[inline(always)]
unsafe fn write_codes<S: Source>(params: &PrepareParams<S>, band: Band) {
    let (target, bands) = (&params.target, params.target.bands);
    let (codes, planes) = (bands.format.codes, bands.format.step_bytes() / PLANE_BYTES);
    for index in (thread::thread_idx_x()..bands.scales / 4).step_by(THREADS as usize) {
        // Each word has a pair of columns of two rows, and for 4 bits the same 32 columns on.
        let (upper, plane) = (index / 16 % 8, index / (PLANE_BYTES / 4));
        let first = ((plane * STEP_DEPTH) >> (planes - 1)) + index % 16 * 2;
        let mut word = 0;
        for field in 0..32 >> (planes + 1) {
            let (row, place) = (upper + field / 2 % 2 * 8, first + field / 4 * 32 + field % 2);
            // SAFETY: the source is asked only for elements that it has, and their groups are written.
            let number = unsafe {
                match target.column(place) {
                    column if column == NO_COLUMN || !band.has(row) => 0.0,
                    column => (params.source)
                        .number([band.matrix, band.first_row + row, column], || {
                            band.affine(row, place)
                        }),
                }
            };
            if number.is_nan() {
                // SAFETY: a source whose numbers can be NaN never reads the factor, and all store the same.
                unsafe { band.at(bands.factor(row)).write(f32::NAN) };
            }
            word |= nearest_code(codes, number) << bands.code(row, place).1;
        }
        // SAFETY: each word has one thread.
        unsafe { band.at(bands.code(upper, first).0).write(word) };
    }
}

/// The bits of the one of `codes` that is nearest to `number`. Ties go to even.
#[inline(always)]
fn nearest_code(codes: Codes, number: f32) -> u32 {
    let [least, most] = codes.range();
    let number = number.max(least).min(most);
    let nearest = |value: f32| math::round(value, Rounding::NearestEven) as i32 as u32;
    match (codes, number.abs()) {
        (Codes::Int4, _) => nearest(number).wrapping_add(8),
        (Codes::Int8, _) => nearest(number) & 255,
        (Codes::E4m3, _) => e4m3::round_from(number).to_bits().into(),
        // The step between its numbers doubles at 2 and at 4.
        (Codes::E2m1, size) => {
            let index = (2.0 * size).min(size + 2.0).min(0.5 * size + 4.0);
            nearest(index) | number.to_bits() >> 31 << 3
        }
    }
}
