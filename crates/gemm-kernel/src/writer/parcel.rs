//! What one TMA store takes of a warp's sums: 16 rows of 128 bytes.

use super::{PATCH_ROWS, Sum, value::as_int};
use bytemuck::Pod;
use core::array::from_fn;
use falchion_arch::{SharedPtr, matrix, warp, wgmma::accumulator_position};
use falchion_array::Swizzle;
use falchion_epilogue::IntOrFloat;
use falchion_numeric::{Element, Float16, bf16, half_t};

/// It is half of the staging, so that TMA reads one while the next is written.
pub(super) type ParcelBytes = [[u8; 128]; PATCH_ROWS as usize];

/// A parcel in shared memory.
#[derive(Clone, Copy)]
pub struct Parcel {
    pub(super) bytes: SharedPtr<ParcelBytes>,
    /// Whether its lines are its columns.
    pub(super) by_columns: bool,
}

impl Parcel {
    pub(crate) const fn columns(element_bytes: u32) -> u32 {
        128 / element_bytes
    }

    /// The swizzle that is as wide as a line.
    pub(crate) const fn swizzle(by_columns: bool, element_bytes: u32) -> Swizzle {
        match (by_columns, element_bytes) {
            (false, _) => Swizzle::Bytes128,
            (true, 2) => Swizzle::Bytes32,
            (true, _) => Swizzle::Bytes64,
        }
    }

    #[inline(always)]
    fn place<T>(self, swizzle: Swizzle, line: u32, byte: u32) -> SharedPtr<T> {
        self.bytes.byte_add(swizzle.apply(swizzle.row_bytes() * line + byte)).cast()
    }

    #[inline(always)]
    unsafe fn pack_narrow<T: Float16>(self, value: impl Fn(usize) -> f32) {
        let lane = warp::lane_id();
        // Each group of four pairs is 16 rows by 16 columns.
        for group in 0..4 {
            let lows = from_fn(|pair| 8 * group as usize + 2 * pair);
            let pairs = lows.map(|low| T::round_pair(value(low), value(low + 1)));
            let unit = 2 * group + lane / PATCH_ROWS;
            // SAFETY: the promise of `pack`.
            unsafe {
                if self.by_columns {
                    let line =
                        self.place(Self::swizzle(true, 2), 8 * unit + lane % 8, lane / 8 % 2 * 16);
                    matrix::store_x4_transposed(line, pairs);
                } else {
                    matrix::store_x4(
                        self.place(Swizzle::Bytes128, lane % PATCH_ROWS, 16 * unit),
                        pairs,
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pack_wide<T: Pod>(self, value: impl Fn(usize) -> T) {
        for low in (0..16).step_by(2) {
            let (row, column) = accumulator_position(warp::lane_id(), low as u32);
            let pair = [value(low), value(low + 1)];
            // SAFETY: the promise of `pack`.
            unsafe {
                if self.by_columns {
                    self.place(Self::swizzle(true, 4), column, 4 * row).write(pair[0]);
                    self.place(Self::swizzle(true, 4), column + 1, 4 * row).write(pair[1]);
                } else {
                    self.place(Swizzle::Bytes128, row, 4 * column).write(pair);
                }
            }
        }
    }
}

/// A type that the writer can store by TMA.
pub trait TmaOutput: Element {
    /// The sums that it is made from.
    type Sum: Sum;

    /// Fills a parcel, of which `value` gives each of this lane's accumulator registers.
    ///
    /// # Safety
    /// The whole warp calls it, and the parcel is free.
    unsafe fn pack(
        parcel: Parcel,
        is_exact: bool,
        value: impl Fn(usize) -> <Self::Sum as Sum>::Value,
    );
}

macro_rules! float_outputs {
    ($($type:ty: $pack:ident;)*) => {$(
        impl TmaOutput for $type {
            type Sum = f32;

            #[inline(always)]
            unsafe fn pack(parcel: Parcel, _: bool, value: impl Fn(usize) -> f32) {
                // SAFETY: the caller's promise.
                unsafe { parcel.$pack::<Self>(value) }
            }
        }
    )*};
}

float_outputs! {
    half_t: pack_narrow;
    bf16: pack_narrow;
    f32: pack_wide;
}

impl TmaOutput for i32 {
    type Sum = i32;

    #[inline(always)]
    unsafe fn pack(parcel: Parcel, is_exact: bool, value: impl Fn(usize) -> IntOrFloat) {
        // SAFETY: the caller's promise.
        unsafe { parcel.pack_wide(|register| as_int(value(register), is_exact)) }
    }
}
