//! A warp's sums, as a writer sees them.

use crate::value::Sum;
use bytemuck::Pod;
use core::{ptr, slice};
use falchion_arch::{
    SharedPtr,
    wgmma::{self, Columns, Width, accumulator_position},
};
use falchion_tile::lane;

/// A patch is what a warp stages at once: this many rows, by this many columns or half as many.
pub(crate) const PATCH_ROWS: u32 = 16;
pub(crate) const PATCH_COLUMNS: u32 = 64;

/// One lane's part of the sums of a warp.
///
/// # Safety
/// `stage` fills the whole of one patch, for each that `SHAPE` has, and writes nothing else.
pub unsafe trait Accumulator {
    /// The type of each.
    type Sum: Sum;

    /// The rows and columns that the warp holds.
    const SHAPE: [u32; 2];
    /// Whether each 16 of those rows are 64 below the last, with the other warps' between.
    const IS_STACKED: bool = false;
    /// Whether [`stage`](Self::stage) can place each sum where it is told to.
    const SWIZZLES_STAGING: bool = true;

    /// All zeros.
    fn zero() -> Self;

    /// Stores the patch of this index: 16 rows, as wide as `staging`, counted along rows.
    ///
    /// # Safety
    /// The whole warp calls it, and the staging is free.
    unsafe fn stage(&self, patch: usize, staging: Staging<Self::Sum>);
}

// SAFETY: the lanes' pairs cover a patch once.
unsafe impl<S: Sum, const N: usize> Accumulator for wgmma::Accumulator<Columns<N>, S>
where
    Columns<N>: Width,
{
    type Sum = S;

    const SHAPE: [u32; 2] = [PATCH_ROWS, N as u32];

    #[inline(always)]
    fn zero() -> Self {
        Self::zero()
    }

    #[inline(always)]
    unsafe fn stage(&self, patch: usize, staging: Staging<S>) {
        // SAFETY: the staging is free.
        unsafe { stage_registers(self.registers(), patch, staging) }
    }
}

/// Two of wgmma's accumulators, for rows that are one above the other.
#[repr(transparent)]
pub struct Stacked<const N: usize, S: Pod>(pub [wgmma::Accumulator<Columns<N>, S>; 2])
where
    Columns<N>: Width;

// SAFETY: the lanes' pairs cover a patch once.
unsafe impl<S: Sum, const N: usize> Accumulator for Stacked<N, S>
where
    Columns<N>: Width,
{
    type Sum = S;

    const SHAPE: [u32; 2] = [2 * PATCH_ROWS, N as u32];
    const IS_STACKED: bool = true;

    #[inline(always)]
    fn zero() -> Self {
        Self([wgmma::Accumulator::zero(), wgmma::Accumulator::zero()])
    }

    #[inline(always)]
    unsafe fn stage(&self, patch: usize, staging: Staging<S>) {
        // SAFETY: the staging is free.
        unsafe { stage_registers(self.registers(), patch, staging) }
    }
}

/// An accumulator whose sums lie as wgmma leaves them.
pub trait RegisterTiles: Accumulator + Sealed {
    /// Its [`RegisterTile`](falchion_tile::RegisterTile)s, counted along rows.
    fn registers(&self) -> &[Self::Sum];

    /// The same, to change.
    fn registers_mut(&mut self) -> &mut [Self::Sum];
}

/// No other crate can name it.
pub trait Sealed {}

impl<S: Sum, const N: usize> Sealed for wgmma::Accumulator<Columns<N>, S> where Columns<N>: Width {}
impl<S: Sum, const N: usize> Sealed for Stacked<N, S> where Columns<N>: Width {}

impl<S: Sum, const N: usize> RegisterTiles for wgmma::Accumulator<Columns<N>, S>
where
    Columns<N>: Width,
{
    #[inline(always)]
    fn registers(&self) -> &[S] {
        self.registers()
    }

    #[inline(always)]
    fn registers_mut(&mut self) -> &mut [S] {
        self.registers_mut()
    }
}

impl<S: Sum, const N: usize> RegisterTiles for Stacked<N, S>
where
    Columns<N>: Width,
{
    #[inline(always)]
    fn registers(&self) -> &[S] {
        // SAFETY: each accumulator is an array of half as many sums as it has columns.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), N) }
    }

    #[inline(always)]
    fn registers_mut(&mut self) -> &mut [S] {
        // SAFETY: the two hold `N` sums in all, with nothing between them.
        unsafe { slice::from_raw_parts_mut(ptr::from_mut(self).cast(), N) }
    }
}

/// # Safety
/// As for [`Accumulator::stage`].
#[inline(always)]
unsafe fn stage_registers<S: Sum>(registers: &[S], patch: usize, staging: Staging<S>) {
    let (lane, count) = (lane(), staging.columns / 4);
    let pairs = &registers.as_chunks::<2>().0[patch * count as usize..];
    for (index, &pair) in (0..count).zip(pairs) {
        let (row, column) = accumulator_position(lane, 2 * index);
        // SAFETY: the staging is free, and each lane has its own slots.
        unsafe { staging.at(row, column).cast().write(pair) };
    }
}

/// Shared memory for one patch, and where each sum lies in it.
#[derive(Clone, Copy)]
pub struct Staging<S> {
    pub(crate) start: SharedPtr<S>,
    /// The sums of each of its rows: 32 or 64.
    pub(crate) columns: u32,
    /// Whether each row has its groups of 8 sums in another order, so that neither a store of
    /// accumulator pairs nor a load along a row meets a bank twice.
    pub(crate) is_swizzled: bool,
}

impl<S> Staging<S> {
    /// The place of one sum.
    #[inline(always)]
    pub fn at(self, row: u32, column: u32) -> SharedPtr<S> {
        let column = if self.is_swizzled { column ^ (row % 4 * 8) } else { column };
        self.start.byte_add((row * self.columns + column) * size_of::<S>() as u32)
    }

    /// The one that is this many patches further on.
    #[inline(always)]
    pub(crate) fn further(self, count: u32) -> Self {
        let bytes = PATCH_ROWS * self.columns * size_of::<S>() as u32;
        Self { start: self.start.byte_add(count * bytes), ..self }
    }
}
