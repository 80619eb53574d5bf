//! What one TMA store takes of a warp's sums: 16 rows of 128 bytes.

use super::{PATCH_ROWS, Sum, value::as_int};
use bytemuck::Pod;
use core::array::from_fn;
use falchion_arch::{SharedPtr, matrix, warp, wgmma::accumulator_position};
use falchion_array::Swizzle;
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
    /// What a lane holds of a parcel of the narrowest type.
    pub(super) const MOST_VALUES: usize = 32;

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

    /// The place of a lane's `first` line and byte, moved by a `constant` multiple of 8 lines, or by
    /// fewer than the swizzle looks at, and by bytes that share no bit with the first's. Keeping the
    /// two apart saves a register for each place.
    #[inline(always)]
    fn place<T>(self, swizzle: Swizzle, first: (u32, u32), constant: (u32, u32)) -> SharedPtr<T> {
        let pitch = swizzle.row_bytes();
        let swizzled = swizzle.apply(pitch * first.0 + first.1);
        self.bytes.byte_add(swizzled ^ constant.1).byte_add(pitch * constant.0).cast()
    }

    #[inline(always)]
    unsafe fn pack_narrow<T: Float16>(self, values: &[f32]) {
        let lane = warp::lane_id();
        // Each group of four pairs is 16 rows by 16 columns.
        for group in 0..4 {
            let lows = from_fn(|pair| 8 * group as usize + 2 * pair);
            let pairs = lows.map(|low| T::round_pair(values[low], values[low + 1]));
            // SAFETY: the promise of `pack`.
            unsafe {
                if self.by_columns {
                    let first = (lane / 16 * 8 + lane % 8, lane / 8 % 2 * 16);
                    let line = self.place(Self::swizzle(true, 2), first, (16 * group, 0));
                    matrix::store_x4_transposed(line, pairs);
                } else {
                    let first = (lane % 16, lane / 16 * 16);
                    matrix::store_x4(self.place(Swizzle::Bytes128, first, (0, 32 * group)), pairs);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pack_wide<T: Pod>(self, values: &[T]) {
        let (row, column) = accumulator_position(warp::lane_id(), 0);
        for low in (0..16).step_by(2) {
            let (down, across) = accumulator_position(0, low as u32);
            let pair = [values[low], values[low + 1]];
            // SAFETY: the promise of `pack`.
            unsafe {
                if self.by_columns {
                    let (swizzle, first) = (Self::swizzle(true, 4), (column, 4 * row));
                    self.place(swizzle, first, (across, 4 * down)).write(pair[0]);
                    self.place(swizzle, first, (across + 1, 4 * down)).write(pair[1]);
                } else {
                    self.place(Swizzle::Bytes128, (row, 4 * column), (down, 4 * across))
                        .write(pair);
                }
            }
        }
    }
}

/// A type that the writer can store by TMA.
pub trait TmaOutput: Element {
    /// The sums that it is made from, which is also what it is held as until it is packed.
    type Sum: Sum;

    /// An output of an epilogue that `is_exact` or not, as it is held.
    fn hold(value: <Self::Sum as Sum>::Value, is_exact: bool) -> Self::Sum;

    /// Fills a parcel with this lane's `values`, in the order of accumulator registers.
    ///
    /// # Safety
    /// The whole warp calls it, and the parcel is free.
    unsafe fn pack(parcel: Parcel, values: &[Self::Sum; Parcel::MOST_VALUES]);
}

macro_rules! outputs {
    ($($type:ty: $sum:ty, $hold:expr, $pack:ident;)*) => {$(
        impl TmaOutput for $type {
            type Sum = $sum;

            #[inline(always)]
            fn hold(value: <$sum as Sum>::Value, is_exact: bool) -> $sum {
                $hold(value, is_exact)
            }

            #[inline(always)]
            unsafe fn pack(parcel: Parcel, values: &[$sum; Parcel::MOST_VALUES]) {
                // SAFETY: the caller's promise.
                unsafe { parcel.$pack::<Self>(values) }
            }
        }
    )*};
}

outputs! {
    half_t: f32, |value, _| value, pack_narrow;
    bf16: f32, |value, _| value, pack_narrow;
    f32: f32, |value, _| value, pack_wide;
    i32: i32, as_int, pack_wide;
}
