//! The shared memory between register tiles and TMA.

use crate::register::RegisterTile;
use bytemuck::Pod;
use core::{array::from_fn, hint::select_unpredictable};
use falchion_arch::{SharedPtr, matrix};
use falchion_array::Swizzle;

/// Where the elements of a [`StagingTile`] lie: in swizzled boxes, each of which is one TMA copy.
///
/// It is a run-time value, so that one kernel stores any type, along rows or down columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct StagingLayout {
    /// In bytes, within a box.
    row_stride: u32,
    column_stride: u32,
    /// The bits of an offset that the swizzle changes.
    swizzled_bits: u32,
    box_rows_log2: u32,
    box_bytes: u32,
    boxes: u32,
}

impl StagingLayout {
    /// For matrices whose rows are contiguous. A row of the tile is 32, 64 or 128 bytes.
    pub const fn along_rows([rows, columns]: [u32; 2], element_bytes: u32) -> Self {
        let line = columns * element_bytes;
        Self {
            row_stride: line,
            column_stride: element_bytes,
            swizzled_bits: line - 16,
            box_rows_log2: rows.next_power_of_two().ilog2(),
            box_bytes: rows * line,
            boxes: 1,
        }
    }

    /// For matrices whose columns are contiguous. The `rows` are a multiple of 64.
    pub const fn down_columns([rows, columns]: [u32; 2], element_bytes: u32) -> Self {
        let box_rows = if element_bytes == 4 { 32 } else { 64 };
        let line = box_rows * element_bytes;
        Self {
            row_stride: element_bytes,
            column_stride: line,
            swizzled_bits: line - 16,
            box_rows_log2: box_rows.ilog2(),
            box_bytes: columns * line,
            boxes: rows / box_rows,
        }
    }

    /// The size of the tile.
    #[inline(always)]
    pub const fn bytes(&self) -> u32 {
        self.boxes * self.box_bytes
    }

    /// The swizzle of a tensor map for its boxes, which are as wide as that.
    pub const fn swizzle(&self) -> Swizzle {
        match self.swizzled_bits + 16 {
            32 => Swizzle::Bytes32,
            64 => Swizzle::Bytes64,
            _ => Swizzle::Bytes128,
        }
    }

    /// The contiguous lines of a box.
    pub const fn box_lines(&self) -> u32 {
        self.box_bytes / self.swizzle().row_bytes()
    }

    /// Whether it is for matrices whose columns are contiguous.
    #[inline(always)]
    pub const fn is_down_columns(&self) -> bool {
        self.row_stride < self.column_stride
    }

    /// Calls `copy` with each box of a tile whose first element is at this row and column of this
    /// matrix: its coordinates for TMA, and its offset in the tile.
    #[inline(always)]
    pub fn each_box(&self, [matrix, row, column]: [u32; 3], mut copy: impl FnMut([u32; 3], u32)) {
        for index in 0..self.boxes {
            let row = row + (index << self.box_rows_log2);
            let [along, line] = if self.is_down_columns() { [row, column] } else { [column, row] };
            copy([along, line, matrix], index * self.box_bytes);
        }
    }
}

/// The place of one [`RegisterTile`] within a tile in shared memory.
///
/// # Safety
/// Elements have the layout's size, and the whole warp makes each store. No thread writes the place
/// during a load, and no other warp touches it during a store.
#[derive(Clone, Copy)]
pub struct StagingTile {
    start: SharedPtr<u8>,
    /// Of its first element, before the swizzle.
    offset: u32,
    layout: StagingLayout,
    lane: u32,
}

#[allow(clippy::missing_safety_doc, reason = "the type states it for all")]
impl StagingTile {
    /// The one at this `row` and `column` of the tile at `start`, which is aligned to 1024 bytes, as
    /// this `lane` sees it. Places that are given the same value for that share their arithmetic.
    #[inline(always)]
    pub fn new(
        start: SharedPtr<u8>,
        layout: StagingLayout,
        [row, column]: [u32; 2],
        lane: u32,
    ) -> Self {
        let index = row >> layout.box_rows_log2;
        let row = row - (index << layout.box_rows_log2);
        let within = row * layout.row_stride + column * layout.column_stride;
        Self { start, offset: index * layout.box_bytes + within, layout, lane }
    }

    /// Stores 16-bit values, which are in `pairs`.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store_pairs(self, pairs: [u32; 8]) {
        for (half, &four) in (0..).zip(pairs.as_chunks().0) {
            // SAFETY: the whole warp is here, and has the place to itself.
            unsafe {
                match self.layout.is_down_columns() {
                    true => matrix::store_x4_transposed(self.matrix_line(half), four),
                    false => matrix::store_x4(self.matrix_line(half), four),
                }
            }
        }
    }

    /// Loads them, in the whole warp.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load_pairs_together(self) -> [u32; 8] {
        // SAFETY: the whole warp is here, and no thread is writing the place.
        bytemuck::cast([0, 1].map(|half| unsafe {
            match self.layout.is_down_columns() {
                true => matrix::load_transposed::<4>(self.matrix_line(half)),
                false => matrix::load::<4>(self.matrix_line(half)),
            }
        }))
    }

    /// The same, in any lanes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load_pairs(self) -> [u32; 8] {
        // SAFETY: no thread is writing the place, and along a row a pair is one aligned word.
        unsafe {
            match self.layout.is_down_columns() {
                true => bytemuck::cast(self.load::<u16>().0),
                false => {
                    from_fn(|pair| self.at(RegisterTile::position(self.lane, 2 * pair)).read())
                }
            }
        }
    }

    /// Stores values of any size.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<T: Pod>(self, tile: RegisterTile<T>) {
        if self.layout.is_down_columns() {
            // SAFETY: each lane has its own elements.
            return unsafe { self.scatter(tile.0, RegisterTile::position) };
        }
        // The swizzle gives two rows' 32 bytes the same banks, so odd rows start half way along.
        let (lane, pairs) = (self.lane, tile.0.as_chunks::<2>().0);
        let is_turned = size_of::<T>() == 4 && lane & 4 != 0;
        for index in 0..pairs.len() {
            let (row, column) = RegisterTile::position(lane, 2 * index);
            let pair: [T; 2] = from_fn(|it| {
                select_unpredictable(is_turned, pairs[index ^ 4][it], pairs[index][it])
            });
            // SAFETY: each lane has its own elements.
            unsafe { self.at((row, column ^ (16 * u32::from(is_turned)))).write(pair) };
        }
    }

    /// Stores `values` that are laid out otherwise: at the `position` of each lane and index.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn scatter<T: Pod>(
        self,
        values: [T; RegisterTile::LEN],
        position: impl Fn(u32, usize) -> (u32, u32),
    ) {
        let lane = self.lane;
        for (index, &value) in values.iter().enumerate() {
            // SAFETY: each lane has its own elements.
            unsafe { self.at(position(lane, index)).write(value) };
        }
    }

    /// Loads values of any size.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T: Pod>(self) -> RegisterTile<T> {
        let lane = self.lane;
        // SAFETY: no thread is writing the place.
        RegisterTile(from_fn(|index| unsafe {
            self.at(RegisterTile::position(lane, index)).read()
        }))
    }

    /// This lane's line for `ldmatrix` or `stmatrix`, in the left or the right `half`.
    #[inline(always)]
    fn matrix_line(self, half: u32) -> SharedPtr<[u16; 8]> {
        let lane = self.lane;
        let (row, column) = (lane / 8 % 2 * 8, lane / 16 * 8 + 16 * half);
        let (down, across) =
            if self.layout.is_down_columns() { (0, lane % 8) } else { (lane % 8, 0) };
        self.at((row + down, column + across))
    }

    #[inline(always)]
    fn at<T>(self, (row, column): (u32, u32)) -> SharedPtr<T> {
        let StagingLayout { row_stride, column_stride, swizzled_bits, .. } = self.layout;
        let offset = self.offset + row * row_stride + column * column_stride;
        self.start.byte_add(offset ^ (offset >> 3 & swizzled_bits)).cast()
    }
}
