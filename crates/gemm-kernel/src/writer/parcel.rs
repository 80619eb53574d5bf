//! Storing a warp's outputs by TMA, in parcels of 16 rows and at most 128 bytes of each.

use super::{
    PATCH_COLUMNS, PATCH_ROWS, Value, moved,
    value::{as_byte, as_int},
};
use bytemuck::Pod;
use core::array::from_fn;
use falchion_arch::{
    Param, SharedPtr, hint, matrix,
    tma::{self, TensorMap},
    warp::{self, WARP_SIZE},
    wgmma::accumulator_position,
};
use falchion_array::Swizzle;
use falchion_epilogue::{IntOrFloat, Position};
use falchion_numeric::{ElementType, Float16, bf16, half_t};

/// How many sums a lane holds of a patch.
pub(super) const PATCH_VALUES: usize = (PATCH_ROWS * PATCH_COLUMNS / WARP_SIZE) as usize;

/// It is half of the staging, so that TMA reads one while the next is written.
type Room = [[u8; 128]; PATCH_ROWS as usize];

/// The shape of a parcel in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Parcel {
    pub(crate) element_bytes: u32,
    /// Whether its lines are its columns.
    pub(crate) by_columns: bool,
}

impl Parcel {
    const fn columns(self) -> u32 {
        if self.element_bytes == 4 { PATCH_COLUMNS / 2 } else { PATCH_COLUMNS }
    }

    pub(crate) const fn lines(self) -> u32 {
        if self.by_columns { self.columns() } else { PATCH_ROWS }
    }

    /// The one that is as wide as a line.
    pub(crate) const fn swizzle(self) -> Swizzle {
        match PATCH_ROWS * self.columns() * self.element_bytes / self.lines() {
            16 => Swizzle::None,
            32 => Swizzle::Bytes32,
            64 => Swizzle::Bytes64,
            _ => Swizzle::Bytes128,
        }
    }

    /// The offset of a lane's `first` row and column, moved by a `constant` that shares no bit with
    /// it and changes no line's swizzle. Keeping the two apart saves a register for each place.
    #[inline(always)]
    fn offset(self, first: (u32, u32), constant: (u32, u32)) -> u32 {
        let [first, constant] = [first, constant].map(|(row, column)| {
            let (line, index) = if self.by_columns { (column, row) } else { (row, column) };
            (line * self.swizzle().row_bytes(), index * self.element_bytes)
        });
        (self.swizzle().apply(first.0 + first.1) ^ constant.1) + constant.0
    }
}

/// Sends one warp's parcels.
pub(super) struct Courier<'a> {
    map: Param<'a, TensorMap>,
    rooms: SharedPtr<[Room; 2]>,
    next: u32,
    /// `None` in a kernel that only goes by rows.
    by_columns: Option<bool>,
}

impl<'a> Courier<'a> {
    /// # Safety
    /// `rooms` are this warp's alone and aligned to 1024 bytes, and `map` is for live memory and
    /// parcels of each type that is sent. The whole warp makes each call, and calls `finish` last.
    #[inline(always)]
    pub(super) unsafe fn new<T>(
        map: Param<'a, TensorMap>,
        rooms: SharedPtr<T>,
        by_columns: Option<bool>,
    ) -> Self {
        Self { map, rooms: rooms.cast(), next: 0, by_columns }
    }

    /// Stores the patch at `origin` as `element`s. This lane holds these `values` of it, from an
    /// epilogue that `is_exact` or not.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn send<V: Value>(
        &mut self,
        origin: Position,
        element: ElementType,
        values: [V; PATCH_VALUES],
        is_exact: bool,
    ) {
        use ElementType::{Bf16, F16, S8, S32, U8};
        let mut values: [IntOrFloat; PATCH_VALUES] = bytemuck::cast(values);
        if V::HAS_INTEGERS && !is_exact && matches!(element, S32 | S8 | U8) {
            values = values.map(|value| as_int(value).into());
        }
        match element {
            F16 => self.send_narrow::<half_t>(origin, &values),
            Bf16 => self.send_narrow::<bf16>(origin, &values),
            S8 | U8 if V::HAS_INTEGERS => {
                self.send_pairs(origin, &values.map(|it| as_byte(it, element)))
            }
            _ => {
                let (left, right) = values.split_at(PATCH_VALUES / 2);
                self.send_pairs(origin, left);
                self.send_pairs(moved(origin, 0, PATCH_COLUMNS / 2), right);
            }
        }
    }

    /// Keeps the block's shared memory alive until TMA has read it.
    #[inline(always)]
    pub(super) fn finish(self) {
        tma::wait_for_store_reads::<0>();
    }

    #[inline(always)]
    fn send_narrow<T: Float16>(&mut self, origin: Position, values: &[IntOrFloat]) {
        let (lane, [by_rows, by_columns]) = (self.lane(), Self::parcels::<T>());
        let is_by_columns = self.by_columns == Some(true);
        // Each group of four pairs is 16 rows by 16 columns.
        self.send_parcel(origin, |room| {
            for group in 0..4 {
                let lows = from_fn(|pair| 8 * group as usize + 2 * pair);
                let pairs =
                    lows.map(|low| T::round_pair(values[low].float(), values[low + 1].float()));
                let line = |parcel: Parcel, first| {
                    room.byte_add(parcel.offset(first, (0, 16 * group))).cast()
                };
                // SAFETY: the room is free.
                unsafe {
                    if is_by_columns {
                        let first = (lane / 8 % 2 * 8, lane / 16 * 8 + lane % 8);
                        matrix::store_x4_transposed(line(by_columns, first), pairs);
                    } else {
                        matrix::store_x4(line(by_rows, (lane % 16, lane / 16 * 8)), pairs);
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn send_pairs<T: Pod>(&mut self, origin: Position, values: &[T]) {
        let (first, [by_rows, by_columns]) =
            (accumulator_position(self.lane(), 0), Self::parcels::<T>());
        let is_by_columns = self.by_columns == Some(true);
        self.send_parcel(origin, |room| {
            for (low, &pair) in (0..).step_by(2).zip(values.as_chunks::<2>().0) {
                let place = |parcel: Parcel, register| {
                    room.byte_add(parcel.offset(first, accumulator_position(0, register)))
                };
                // SAFETY: the room is free, and each lane has its own places in it.
                unsafe {
                    if is_by_columns {
                        place(by_columns, low).cast().write(pair[0]);
                        place(by_columns, low + 1).cast().write(pair[1]);
                    } else {
                        place(by_rows, low).cast().write(pair);
                    }
                }
            }
        });
    }

    /// A kernel with both layouts has no registers to keep the places of each parcel in.
    #[inline(always)]
    fn lane(&self) -> u32 {
        let lane = warp::lane_id();
        if self.by_columns.is_some() { hint::computed_here(lane.into()) as u32 } else { lane }
    }

    #[inline(always)]
    fn parcels<T>() -> [Parcel; 2] {
        [false, true].map(|by_columns| Parcel { element_bytes: size_of::<T>() as u32, by_columns })
    }

    #[inline(always)]
    fn send_parcel(&mut self, origin: Position, fill: impl FnOnce(SharedPtr<Room>)) {
        let room = self.rooms.at(self.next);
        self.next ^= 1;
        tma::wait_for_store_reads::<1>();
        warp::sync();
        fill(room);
        tma::fence_shared_writes();
        warp::sync();
        if warp::elect() {
            let Position { batch, row, column, .. } = origin;
            let at = if self.by_columns == Some(true) {
                [row, column, batch]
            } else {
                [column, row, batch]
            };
            // SAFETY: the parcel is written and fenced, and this lane waits before it is reused.
            unsafe { tma::store(room, self.map, at) };
        }
    }
}
