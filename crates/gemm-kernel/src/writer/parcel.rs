//! Storing a warp's outputs by TMA, in parcels of 16 rows and at most 128 bytes of each.

use super::{
    PATCH_COLUMNS, PATCH_ROWS, Value,
    in_place::output_position,
    lane, moved,
    value::{as_byte, as_int},
};
use bytemuck::{Pod, Zeroable};
use core::array::from_fn;
use falchion_arch::{
    Param, SharedPtr, matrix,
    tma::{self, TensorMap},
    warp::{self, WARP_SIZE},
};
use falchion_array::Swizzle;
use falchion_epilogue::{IntOrFloat, Position};
use falchion_numeric::{
    ElementType::{self, Bf16, F16, F32, S8, S32, U8},
    Float16, bf16, half_t,
};

/// A parcel is filled in pieces of this many columns.
pub(super) const PIECE_COLUMNS: u32 = PATCH_COLUMNS / 2;
pub(super) const PIECE_VALUES: usize = (PATCH_ROWS * PIECE_COLUMNS / WARP_SIZE) as usize;
/// What a lane holds of a piece.
pub(super) type Piece<T> = [T; PIECE_VALUES];

/// The staging is one or two of these. With two, TMA reads one while the other is written.
type Room = [[u8; 128]; PATCH_ROWS as usize];
const ROOM_BYTES: u32 = size_of::<Room>() as u32;

/// The shape of a parcel in shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Parcel {
    pub(crate) element_bytes: u32,
    /// The columns of outputs in a tile.
    pub(crate) tile_columns: u32,
    /// Whether its lines are its columns.
    pub(crate) by_columns: bool,
}

impl Parcel {
    /// How many pieces make one.
    pub(super) const fn pieces(element_bytes: u32, tile_columns: u32) -> u32 {
        if element_bytes < 4 && tile_columns.is_multiple_of(2 * PIECE_COLUMNS) { 2 } else { 1 }
    }

    const fn columns(self) -> u32 {
        Self::pieces(self.element_bytes, self.tile_columns) * PIECE_COLUMNS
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
    /// it. A swizzle distributes over XOR, and keeping the two apart saves a register for each place.
    #[inline(always)]
    fn offset(self, first: (u32, u32), constant: (u32, u32)) -> u32 {
        let [first, constant] = [first, constant].map(|(row, column)| {
            let (line, index) = if self.by_columns { (column, row) } else { (row, column) };
            (line * self.swizzle().row_bytes(), index * self.element_bytes)
        });
        let swizzled = |(line, within)| self.swizzle().apply(line + within);
        (swizzled(first) ^ (swizzled(constant) - constant.0)) + constant.0
    }
}

/// A lane's values of a piece, rounded to the type that they are stored as. Those of 16 bits are in
/// pairs, and so take half the registers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Rounded(Piece<IntOrFloat>);

impl Rounded {
    /// `values` as `element`s, from an epilogue that `is_exact` or not.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn new<V: Value>(values: Piece<V>, element: ElementType, is_exact: bool) -> Self {
        let values: Piece<IntOrFloat> = bytemuck::cast(values);
        Self(match element {
            F16 => Self::pairs::<half_t>(values),
            Bf16 => Self::pairs::<bf16>(values),
            S32 | S8 | U8 if V::HAS_INTEGERS && !is_exact => values.map(|it| as_int(it).into()),
            _ => values,
        })
    }

    #[inline(always)]
    fn pairs<T: Float16>(values: Piece<IntOrFloat>) -> Piece<IntOrFloat> {
        from_fn(|pair| match values.as_chunks().0.get(pair) {
            Some([low, high]) => bytemuck::cast(T::round_pair(low.float(), high.float())),
            None => IntOrFloat::zeroed(),
        })
    }
}

/// Sends one warp's parcels.
pub(super) struct Courier<'a> {
    map: Param<'a, TensorMap>,
    first_room: SharedPtr<Room>,
    room_count: u32,
    next: u32,
    tile_columns: u32,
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
        (rooms, room_count): (SharedPtr<T>, u32),
        tile_columns: u32,
        by_columns: Option<bool>,
    ) -> Self {
        Self { map, first_room: rooms.cast(), room_count, next: 0, tile_columns, by_columns }
    }

    /// Stores this `piece` of the strip whose first output is at `origin` as `element`s, which are
    /// among those of `V`, once the rest of its parcel has come too. This lane holds these `values`
    /// of it, each made from this many `sums`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn send<V: Value>(
        &mut self,
        origin: Position,
        piece: u32,
        element: ElementType,
        Rounded(values): Rounded,
        sums: u32,
    ) {
        let bytes = if matches!(element, F32 | S32) { 4 } else { 2 };
        let last = Parcel::pieces(bytes, self.tile_columns) - 1;
        let (room, within) = (self.first_room.byte_add(self.next * ROOM_BYTES), piece & last);
        if within == 0 {
            match self.room_count {
                1 => tma::wait_for_store_reads::<0>(),
                _ => tma::wait_for_store_reads::<1>(),
            }
            warp::sync();
        }
        let column = within * PIECE_COLUMNS;
        match element {
            F16 | Bf16 if sums == 1 => self.place_narrow(room, column, bytemuck::cast(values)),
            F16 | Bf16 => {
                self.place(room, column, bytemuck::cast::<_, [Piece<u16>; 2]>(values)[0], sums)
            }
            S8 | U8 if V::HAS_INTEGERS => {
                self.place(room, column, values.map(|it| as_byte(it, element)), sums)
            }
            _ => self.place(room, column, values, sums),
        }
        if within == last {
            self.dispatch(room, moved(origin, 0, (piece - within) * PIECE_COLUMNS));
        }
    }

    /// Waits until TMA has read the rooms, as the block must before it exits or uses them otherwise.
    #[inline(always)]
    pub(super) fn finish(&self) {
        tma::wait_for_store_reads::<0>();
    }

    #[inline(always)]
    fn place_narrow(&self, room: SharedPtr<Room>, column: u32, pairs: Piece<u32>) {
        let (lane, [by_rows, by_columns]) = (lane(), self.parcels::<u16>());
        // Each group of four pairs is 16 rows by 16 columns.
        for (group, &pairs) in (0..PIECE_COLUMNS / 16).zip(pairs.as_chunks::<4>().0) {
            let line =
                |parcel: Parcel, first| room.byte_add(parcel.offset(first, (0, 16 * group))).cast();
            let column = column + lane / 16 * 8;
            // SAFETY: the room is free.
            unsafe {
                if self.by_columns == Some(true) {
                    let first = (lane / 8 % 2 * 8, column + lane % 8);
                    matrix::store_x4_transposed(line(by_columns, first), pairs);
                } else {
                    matrix::store_x4(line(by_rows, (lane % 16, column)), pairs);
                }
            }
        }
    }

    #[inline(always)]
    fn place<T: Pod>(&self, room: SharedPtr<Room>, column: u32, values: Piece<T>, sums: u32) {
        let (own, [by_rows, by_columns]) = (output_position(lane(), 0, sums), self.parcels::<T>());
        let place = |parcel: Parcel, index| {
            room.byte_add(parcel.offset((own.0, column + own.1), output_position(0, index, sums)))
        };
        let each = (0..).zip(&values);
        // SAFETY: the room is free, and each lane has its own places in it.
        unsafe {
            if self.by_columns == Some(true) {
                each.for_each(|(index, &value)| place(by_columns, index).cast().write(value));
            } else if sums > 1 {
                each.for_each(|(index, &value)| place(by_rows, index).cast().write(value));
            } else {
                let pairs = (0..).step_by(2).zip(values.as_chunks::<2>().0);
                pairs.for_each(|(low, &pair)| place(by_rows, low).cast().write(pair));
            }
        }
    }

    #[inline(always)]
    fn parcels<T>(&self) -> [Parcel; 2] {
        let (element_bytes, tile_columns) = (size_of::<T>() as u32, self.tile_columns);
        [false, true].map(|by_columns| Parcel { element_bytes, tile_columns, by_columns })
    }

    #[inline(always)]
    fn dispatch(&mut self, room: SharedPtr<Room>, origin: Position) {
        self.next = (self.next + 1) % self.room_count;
        tma::fence_shared_writes();
        warp::sync();
        let Position { batch, row, column, .. } = origin;
        let at =
            if self.by_columns == Some(true) { [row, column, batch] } else { [column, row, batch] };
        // SAFETY: the parcel is written and fenced, and every lane waits before it is reused.
        unsafe { tma::store_elected(room, self.map, at) };
    }
}
