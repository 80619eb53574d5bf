//! Loading small squares of an operand from global memory straight to registers.

use crate::{
    batch::BatchStrides,
    fma_element::{Conjugation, FmaElement},
    preparation::Preparation,
    view::{UNIT_BYTES, View},
};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use core::{array::from_fn, marker::PhantomData};
use falchion_arch::{GlobalPtr, wgmma::Major};
use falchion_tile::lines_first;

/// The longest side of a square.
pub(crate) const MOST: usize = 4;

/// A dense operand of `T` at any strides, whose squares are [`side`] indices of m or n by as many of k.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Squares<T> {
    base: GlobalPtr<u8>,
    /// In bytes: between matrices, between lines, and between the elements of a line.
    batch_strides: BatchStrides,
    strides: [u64; 2],
    /// m or n, and k.
    pub(crate) extents: [u32; 2],
    /// The axis that the lines run along.
    pub(crate) major: Major,
    conjugation: Conjugation,
    /// Whether each line of each square is whole, contiguous and aligned.
    has_vectors: bool,
    element: PhantomData<T>,
}

/// The lines of a square as they were loaded. To use them is to wait, so that comes after all the loads.
#[derive(Clone, Copy)]
pub(crate) struct Loaded([Line; MOST]);

impl Loaded {
    /// The pair of words of this `index` in a `line`.
    #[inline(always)]
    pub(crate) fn words(&self, line: usize, index: usize) -> [u32; 2] {
        bytemuck::cast(self.0[line][index])
    }
}

/// Room for the longest.
type Line = [u64; MOST];

/// Of a square of `T`.
pub(crate) const fn side<T>() -> u32 {
    if size_of::<T>() <= 4 { MOST as u32 } else { 2 }
}

impl<T: FmaElement> Squares<T> {
    const SIDE: usize = side::<T>() as usize;
    const LINE_BYTES: usize = Self::SIDE * size_of::<T>();

    /// The launch's operand of this `index`, in lines along this `major`. It is empty if it is not read.
    pub(crate) fn new(launch: &Preparation, index: usize, major: Major) -> Self {
        let unread = View::dense(0, falchion_array::Layout::row_major((0, 0)), T::TYPE);
        let view = launch.operands.map_or(unread, |all| all[index]);
        let lines = if major == Major::K { view } else { view.transposed() };
        let ([_, strides @ ..], shape) = (lines.byte_strides(), view.layout.shape());
        Self {
            base: GlobalPtr::new(view.address),
            batch_strides: view.batch_bytes(),
            strides,
            extents: [shape.rows, shape.columns].map(|it| it as u32),
            major,
            conjugation: Conjugation::of(launch)[index],
            has_vectors: lines.layout.shape().columns.is_multiple_of(Self::SIDE)
                && lines.has_rows_aligned_to(Self::LINE_BYTES.min(UNIT_BYTES) as u64),
            element: PhantomData,
        }
    }

    /// It, for a compiler that is to know its `major`.
    #[inline(always)]
    pub(crate) fn along(self, major: Major) -> Self {
        Self { major, ..self }
    }

    /// Where this `index` of m or n starts, in this `matrix`.
    #[inline(always)]
    pub(crate) fn start(&self, matrix: u32, index: u32) -> GlobalPtr<u8> {
        let stride = lines_first(self.major, self.strides)[0];
        self.base.add(self.batch_strides.offset(matrix) + u64::from(index) * stride)
    }

    /// The first `LINES` of the square at `k`, from the `start` of this `index`. What lies outside the
    /// operand, or from the `end` of k on, is zeros.
    ///
    /// # Safety
    /// The operand is live. `k` is a multiple of the side, as is `end` unless it is the operand's, and `index` unless the lines run along k.
    #[inline(always)]
    pub(crate) unsafe fn load<const LINES: usize>(
        &self,
        (start, index): (GlobalPtr<u8>, u32),
        [k, end]: [u32; 2],
    ) -> Loaded {
        let left = [self.extents[0].saturating_sub(index), end.saturating_sub(k)];
        let ([lines, length], [line_stride, stride]) =
            (lines_first(self.major, left), self.strides);
        let first = start.add(u64::from(k) * lines_first(self.major, self.strides)[1]);
        let mut loaded = Loaded(Zeroable::zeroed());
        let all = || (0..LINES.min(Self::SIDE)).map(|it| (it, first.add(it as u64 * line_stride)));
        // SAFETY: only elements inside are read, and together only where lines are whole and aligned.
        unsafe {
            if self.has_vectors {
                for (line, at) in all() {
                    let (words, is_inside) =
                        (&mut loaded.0[line], line < lines as usize && length > 0);
                    match Self::LINE_BYTES {
                        8 => read_each::<[u32; 2]>(words, 1, at, 0, |_| is_inside),
                        16 => read_each::<[u32; 4]>(words, 1, at, 0, |_| is_inside),
                        _ => read_each::<[u32; 4]>(words, 2, at, 16, |_| is_inside),
                    }
                }
            } else {
                for (line, at) in all() {
                    let is_inside = |place| line < lines as usize && place < length as usize;
                    read_each::<T>(&mut loaded.0[line], Self::SIDE, at, stride, is_inside);
                }
            }
        }
        loaded
    }

    /// The values of a square, by index of m or n and then by k.
    #[inline(always)]
    pub(crate) fn values(&self, loaded: &Loaded) -> [[T::Sum; MOST]; MOST] {
        let (lines, is_along_k) = (loaded.0.map(|it| self.widened(&it)), self.major == Major::K);
        // A choice between places, and not values, would put the square in local memory.
        let pick = |own, mirrored| if is_along_k { own } else { mirrored };
        from_fn(|index| from_fn(|k| pick(lines[index][k], lines[k][index])))
    }

    /// Those of its first line.
    #[inline(always)]
    pub(crate) fn first_line(&self, loaded: &Loaded) -> [T::Sum; MOST] {
        self.widened(&loaded.0[0])
    }

    #[inline(always)]
    fn widened(&self, line: &Line) -> [T::Sum; MOST] {
        from_fn(|place| cast_slice::<_, T>(line)[place % Self::SIDE].widened(self.conjugation))
    }
}

/// Fills the first `count` places of a `line` from those that are a `stride` apart, where they are inside.
///
/// # Safety
/// Those are live and aligned.
#[inline(always)]
unsafe fn read_each<U: bytemuck::Pod>(
    line: &mut Line,
    count: usize,
    first: GlobalPtr<u8>,
    stride: u64,
    is_inside: impl Fn(usize) -> bool,
) {
    for (place, value) in cast_slice_mut::<_, U>(line)[..count].iter_mut().enumerate() {
        if is_inside(place) {
            // SAFETY: it is inside.
            *value = unsafe { first.add(place as u64 * stride).cast().read() };
        }
    }
}
