//! From a dense matrix to a 2:4 sparse one, and back.

use super::format::{FIRST_TWO, Format};
use crate::batch::BatchStrides;
use bytemuck::Pod;
use core::{array::from_fn, marker::PhantomData, num::NonZeroU32};
use falchion_arch::{
    GlobalPtr, Kernel, Param, SharedPtr, Target,
    sparse::{GROUP, ROWS},
    thread,
};
use falchion_numeric::ElementType;

pub(super) const THREADS: u32 = 256;
/// The groups of a row that one thread takes: those that share 16 bits of metadata.
const GROUPS: u32 = 4;

/// Keeps the two largest magnitudes of each group, of elements as wide as `T`. A tie goes to the
/// lower column.
#[derive(Debug)]
pub struct Compress<T>(PhantomData<T>);

/// Writes out a sparse matrix of elements as wide as `T`, zeros and all.
#[derive(Debug)]
pub struct Expand<T>(PhantomData<T>);

/// The parameters of [`Compress`] and [`Expand`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SparseParams {
    pub(crate) dense: GlobalPtr<u8>,
    pub(crate) sparse: GlobalPtr<u8>,
    /// Of the dense matrix, in elements: between matrices, and between rows and columns.
    pub(crate) batch_strides: BatchStrides,
    pub(crate) strides: [u64; 2],
    /// Unless null, this is lowered to the row-major index of each group that loses a value.
    pub(crate) first_loss: GlobalPtr<u64>,
    pub(crate) rows: u32,
    pub(crate) columns: u32,
    pub(crate) bands_per_matrix: NonZeroU32,
    pub(crate) slices_per_band: NonZeroU32,
    /// The slices of the whole batch.
    pub(crate) slices: u32,
    pub(crate) element: ElementType,
}

impl Format {
    pub(crate) const fn threads_per_slice(self) -> u32 {
        ROWS * self.depth() / GROUP / GROUPS
    }
}

/// The groups of one thread, on both sides.
struct Share<T> {
    /// The matrix, row and column of its first element.
    first: [u32; 3],
    pairs: [GlobalPtr<[T; 2]>; GROUPS as usize],
    nibbles: GlobalPtr<u16>,
}

impl<T> Share<T> {
    #[inline(always)]
    fn mine(params: &SparseParams) -> Option<Self> {
        let (format, me) = (Format::of::<T>(), thread::thread_idx_x());
        let threads = format.threads_per_slice();
        let slice = thread::block_idx_x() * (THREADS / threads) + me / threads;
        let (row, group) = (me % ROWS, me % threads / ROWS * GROUPS);
        let (band, along) = (slice / params.slices_per_band, slice % params.slices_per_band);
        let start = params.sparse.add(u64::from(slice) * u64::from(format.slice_bytes()));
        if slice >= params.slices {
            return None;
        }
        Some(Self {
            first: [
                band / params.bands_per_matrix,
                band % params.bands_per_matrix * ROWS + row,
                along * format.depth() + group * GROUP,
            ],
            pairs: from_fn(|index| start.add(format.pair(row, group + index as u32).into()).cast()),
            nibbles: start.add(format.nibbles(row, group).into()).cast(),
        })
    }

    /// The dense matrix's element at this `place` of this `group`, unless that is padding.
    #[inline(always)]
    fn dense(&self, params: &SparseParams, group: u32, place: u32) -> Option<GlobalPtr<T>> {
        let [matrix, row, column] = self.first;
        let at = [row, column + group * GROUP + place];
        let [of_row, of_column] = from_fn(|axis| u64::from(at[axis]) * params.strides[axis]);
        let offset = params.batch_strides.offset(matrix) + of_row + of_column;
        (row < params.rows && at[1] < params.columns).then(|| params.dense.cast().add(offset))
    }

    /// The row-major index in the dense matrix of the first element of this `group`.
    #[inline(always)]
    fn index_of(&self, params: &SparseParams, group: u32) -> u64 {
        let [matrix, row, column] = self.first.map(u64::from);
        let line = matrix * u64::from(params.rows) + row;
        line * u64::from(params.columns) + column + u64::from(group * GROUP)
    }
}

/// A number that orders elements by magnitude. It is zero for either zero, and largest for NaN.
#[inline(always)]
fn magnitude<T: Into<u32>>(bits: T, element: ElementType) -> u32 {
    let bits = bits.into();
    match element {
        ElementType::U8 => bits,
        ElementType::S8 => (bits as i8).unsigned_abs().into(),
        _ => bits & ((1 << (8 * size_of::<T>() - 1)) - 1),
    }
}

impl<T: Pod + Into<u32>> Kernel for Compress<T> {
    type Params = SparseParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(params: Param<'_, SparseParams>, _: SharedPtr<()>) {
        let Some(share) = Share::<T>::mine(params.get()) else { return };
        let mut nibbles = 0;
        for group in 0..GROUPS {
            // SAFETY: only elements inside the matrix are read.
            let values: [T; 4] = from_fn(|place| unsafe {
                share
                    .dense(&params, group, place as u32)
                    .map_or(T::zeroed(), |element| element.read())
            });
            // With the place in the low bits no two keys are equal, and the lower place is greater.
            let keys: [u32; 4] =
                from_fn(|place| magnitude(values[place], params.element) << 2 | (3 - place as u32));
            let largest_below = |limit| {
                keys.iter().fold(0, |top, &key| if key < limit { key.max(top) } else { top })
            };
            let largest = largest_below(u32::MAX);
            let second = largest_below(largest);
            let places = [largest, second].map(|key| 3 - key % 4);
            let (low, high) = (places[0].min(places[1]), places[0].max(places[1]));
            nibbles |= (low | high << 2) << (4 * group);
            // Registers cannot be indexed at run time.
            let pick = |place| {
                (1..4).fold(
                    values[0],
                    |so_far, it| if it == place { values[it as usize] } else { so_far },
                )
            };
            // SAFETY: each pair has one thread, and the host has set the word.
            unsafe {
                share.pairs[group as usize].write([pick(low), pick(high)]);
                if largest_below(second) >> 2 != 0 && params.first_loss.address() != 0 {
                    params.first_loss.lower_to(share.index_of(&params, group));
                }
            }
        }
        // SAFETY: these bits have one thread too.
        unsafe { share.nibbles.write((nibbles ^ FIRST_TWO) as u16) };
    }
}

impl<T: Pod> Kernel for Expand<T> {
    type Params = SparseParams;
    type Shared = ();

    const TARGET: Target = Target::Sm75;
    const THREADS: u32 = THREADS;

    #[inline(always)]
    unsafe fn run(params: Param<'_, SparseParams>, _: SharedPtr<()>) {
        let Some(share) = Share::<T>::mine(params.get()) else { return };
        // SAFETY: the share lies in the sparse matrix, and each dense element has one thread.
        unsafe {
            let nibbles = u32::from(share.nibbles.read()) ^ FIRST_TWO;
            for group in 0..GROUPS {
                let ([low, high], nibble) =
                    (share.pairs[group as usize].read(), nibbles >> (4 * group));
                for place in 0..GROUP {
                    let other = if place == nibble >> 2 & 3 { high } else { T::zeroed() };
                    if let Some(element) = share.dense(&params, group, place) {
                        element.write(if place == nibble & 3 { low } else { other });
                    }
                }
            }
        }
    }
}
