//! The operands of one step in shared memory, which a load fills and wgmma reads.

use crate::{
    block_scaled::BLOCK,
    operand_type::OperandType,
    sparse::{Format, STEP_SLICES, SparseElement, decode},
    value::Sum,
};
use core::array::from_fn;
use falchion_arch::{
    SharedPtr, field, sparse,
    warp::WARP_SIZE,
    wgmma::{self, Descriptor, InputType, Left, Major},
};
use falchion_numeric::{bf16, bin1, e4m3, e5m2, half_t, tf32};
use falchion_tile::{Consumer, OperandTile, WARPS_PER_GROUP, lane};

/// A type that wgmma multiplies.
#[diagnostic::on_unimplemented(
    message = "wgmma does not multiply `{Self}`",
    note = "it multiplies half_t, bf16, tf32, e4m3, e5m2, i8, u8 and bin1; f32, f64 and complex numbers need `Multistage` or `BoxTma`"
)]
pub trait WgmmaElement:
    InputType<Sum: Sum>
    + OperandType<
        OtherFormat: InputType<
            Sum = <Self as InputType>::Sum,
            Family = <Self as InputType>::Family,
        >,
    >
{
}

macro_rules! elements {
    ($($type:ty)*) => {$(impl WgmmaElement for $type {})*};
}

elements!(half_t bf16 tf32 e4m3 e5m2 i8 u8 bin1);

/// One step of an `A`, and of `N` columns of a B of type `T`.
#[repr(C)]
pub struct Stage<A, T, const N: usize> {
    /// The tile of A.
    pub a: A,
    /// The tile of B.
    pub b: OperandTile<T, N>,
}

/// The stage of a dense tile of `M` by `N`.
pub type DenseStage<T, const M: usize, const N: usize> = Stage<OperandTile<T, M>, T, N>;
/// The same with the rows of a gate, and then those of A.
pub type GatedStage<T, const M: usize, const N: usize> = Stage<[OperandTile<T, M>; 2], T, N>;
/// The same with a 2:4 sparse A.
pub type SparseStage<T, const M: usize, const N: usize> = Stage<SparseTile<T, M>, T, N>;
/// The same with a quantised A, and activations of type `T`.
pub type QuantisedStage<T, const M: usize, const N: usize> = Stage<QuantisedTile<M>, T, N>;

/// The same with a tf32 A that has m contiguous.
pub type TransposedStage<const M: usize, const N: usize> = Stage<TransposedTile<M>, tf32, N>;

/// One step of `M` rows of such an A, in square slabs of 32 rows. Each has a line for each k, in TMA's 128-byte swizzle.
#[repr(C)]
pub struct TransposedTile<const M: usize> {
    rows: [[u8; Descriptor::ROW_BYTES as usize]; M],
}

impl<const M: usize> TransposedTile<M> {
    /// Of a slab.
    pub(crate) const SIDE: u32 = Descriptor::ROW_BYTES / 4;

    /// The element at this `row` and `k`.
    #[inline(always)]
    pub(crate) fn at(tile: SharedPtr<Self>, row: u32, k: u32) -> SharedPtr<u32> {
        let line = row / Self::SIDE * Self::SIDE + k;
        tile.byte_add(line * Descriptor::ROW_BYTES + ((row % Self::SIDE * 4) ^ (k % 8 * 16))).cast()
    }
}

/// One step of `K`, of `M` rows of A and `N` columns of B. Each lies in [boxes](falchion_tile::Banking::Boxes).
#[repr(C)]
pub struct BoxStage<T, const M: usize, const N: usize, const K: usize> {
    pub(crate) a: [[T; K]; M],
    pub(crate) b: [[T; K]; N],
}

/// The stage of block-scaled operands.
pub type ScaledStage<const M: usize, const N: usize> = Stage<ScaledTile<M>, e4m3, N>;

/// One step of `M` rows of a block-scaled A, and the scales of both operands.
#[repr(C)]
pub struct ScaledTile<const M: usize> {
    pub(crate) codes: OperandTile<e4m3, M>,
    /// For each row of the tile; and for each of its columns, or in a wider tile each of its squares.
    pub(crate) scales: [[f32; BLOCK as usize]; 2],
}

/// One step of `M` rows of a quantised matrix, with room for any format. In each part the bands follow each other.
#[repr(C)]
pub struct QuantisedTile<const M: usize> {
    pub(crate) codes: [[u8; 64]; M],
    pub(crate) scales: [[u8; 16]; M],
}

/// One step of `M` rows of a 2:4 sparse matrix, in its bands.
#[repr(C)]
pub struct SparseTile<T: SparseElement, const M: usize> {
    rows: [T::Row; M],
}

impl<A, T, const N: usize> Stage<A, T, N> {
    /// B in the stage of this `index`, from this `column` on.
    #[inline(always)]
    pub fn b(stages: &Consumer<Self>, index: u32, column: u32, major: Major) -> Descriptor {
        // From the first stage, so that a step costs one addition.
        let first = OperandTile::descriptor(field!(stages.stage(0), Self, b), column, major);
        first.further(index, stages.stage_bytes())
    }
}

/// An A that wgmma reads from shared memory as it is.
pub trait DenseRows: Sized {
    /// Its rows from this `row` on.
    fn descriptor(tile: SharedPtr<Self>, row: u32, major: Major) -> Descriptor;
}

impl<T, const M: usize> DenseRows for OperandTile<T, M> {
    #[inline(always)]
    fn descriptor(tile: SharedPtr<Self>, row: u32, major: Major) -> Descriptor {
        Self::descriptor(tile, row, major)
    }
}

impl<const M: usize> DenseRows for ScaledTile<M> {
    #[inline(always)]
    fn descriptor(tile: SharedPtr<Self>, row: u32, major: Major) -> Descriptor {
        OperandTile::descriptor(field!(tile, Self, codes), row, major)
    }
}

impl<A: DenseRows, T, const N: usize> Stage<A, T, N> {
    /// The 64 rows of A of this `group`, in the stage of this `index`.
    #[inline(always)]
    pub fn rows_of(stages: &Consumer<Self>, index: u32, group: u32, major: Major) -> Descriptor {
        let first = field!(stages.stage(0), Self, a);
        A::descriptor(first, group * wgmma::ROWS, major).further(index, stages.stage_bytes())
    }
}

/// A stage that gives wgmma its A.
pub trait LeftOperand: Sized {
    /// The instructions of one step.
    const SLICES: usize;

    /// The A of each of those, for a consumer `warp`, in the stage of this `index`.
    ///
    /// # Safety
    /// The warp holds that stage.
    unsafe fn a(stages: &Consumer<Self>, index: u32, warp: u32, major: Major) -> [Left; 4];
}

impl<A: DenseRows, T, const N: usize> LeftOperand for Stage<A, T, N> {
    const SLICES: usize = Descriptor::SLICES as usize;

    #[inline(always)]
    unsafe fn a(stages: &Consumer<Self>, index: u32, warp: u32, major: Major) -> [Left; 4] {
        Self::rows_of(stages, index, warp / WARPS_PER_GROUP, major).slices()
    }
}

impl<T: SparseElement, const M: usize, const N: usize> LeftOperand for SparseStage<T, M, N> {
    const SLICES: usize = STEP_SLICES as usize;

    #[inline(always)]
    unsafe fn a(stages: &Consumer<Self>, index: u32, warp: u32, _: Major) -> [Left; 4] {
        let tile = field!(stages.stage(index), Self, a);
        let band = field!(tile, SparseTile<T, M>, rows).at(warp * sparse::ROWS).cast();
        // SAFETY: a stage that is held has landed.
        let load = |slice| unsafe { Format::of::<T>().load(band, slice) };
        let [first, second] = [0, 1].map(|slice| Left::Sparse(decode(load(slice))));
        [first, second, first, second]
    }
}

impl<const M: usize, const N: usize> LeftOperand for TransposedStage<M, N> {
    const SLICES: usize = Descriptor::SLICES as usize;

    #[inline(always)]
    unsafe fn a(stages: &Consumer<Self>, index: u32, warp: u32, _: Major) -> [Left; 4] {
        let (tile, thread) = (field!(stages.stage(index), Self, a), warp * WARP_SIZE + lane());
        // Odd lanes load their two k in the other order, or each load would meet every bank twice.
        let is_odd = thread % 2 == 1;
        let firsts: [_; 4] = from_fn(|register| {
            let (row, bytes) = wgmma::a_position(thread, register as u32 ^ (thread % 2 * 2));
            TransposedTile::at(tile, row, bytes / 4)
        });
        from_fn(|slice| {
            // SAFETY: a stage that is held has landed.
            let loaded = firsts.map(|it| unsafe { it.byte_add(slice as u32 * 1024).read() });
            let [first, second, third, fourth] = loaded;
            let order = |one, other| if is_odd { (other, one) } else { (one, other) };
            let ((first, third), (second, fourth)) = (order(first, third), order(second, fourth));
            Left::Registers([first, second, third, fourth])
        })
    }
}
