//! Matrix multiplication by one warp, from fragments in its registers: `mma.sync`.
//!
//! Each instruction is a type, [`Mma`], and [`Atom`] tells which lane holds which element.
//!
//! | A and B | Sums | From sm_75 | From sm_80 | From sm_90 |
//! |---|---|---|---|---|
//! | `half_t` | `half_t`, `f32` | 16x8x8 | 16x8x16 | |
//! | `bf16` | `f32` | | 16x8x8, 16x8x16 | |
//! | `tf32` | `f32` | | 16x8x4, 16x8x8 | |
//! | `f64` | `f64` | | 8x8x4 | 16x8x4, 16x8x8, 16x8x16 |
//! | `i8`, `u8`, mixed | `i32` | 8x8x16 | 16x8x16, 16x8x32 | |
//! | `s4`, `u4`, mixed | `i32` | 8x8x32 | 16x8x32, 16x8x64 | |
//! | `e4m3`, `e5m2`, mixed | `f32` | | 16x8x32, from sm_89 | |
//! | `bin1`, [`Xor`] | `i32` | 8x8x128 | 16x8x128, 16x8x256 | |
//! | `bin1`, [`And`] | `i32` | | 8x8x128, 16x8x128, 16x8x256 | |
//! | `half_t` or `bf16`, [`SparseProduct`] | `f32` | | 16x8x32 | |
//! | `i8`, `u8`, mixed, [`SparseProduct`] | `i32` | | 16x8x64 | |
//!
//! On Ada the sums of 8-bit floats keep only 14 bits, and the model does the same.
//!
//! ```
//! use falchion_arch::mma::{Atom, Mma};
//! use falchion_numeric::bf16;
//!
//! type Instruction = Mma<bf16, bf16, f32, 16, 8, 16>;
//! // The high half of lane 5's second register is row 9, column 3 of A.
//! assert_eq!(Instruction::a_position(5, 3), (9, 3));
//! ```
//!
//! Any other combination does not compile:
//!
//! ```compile_fail,E0277
//! use falchion_arch::mma::{Atom, Mma};
//!
//! let _ = <Mma<f32, f32, f32, 16, 8, 8> as Atom>::TARGET;
//! ```

#[cfg(not(target_arch = "nvptx64"))]
mod model;
mod table;

pub use crate::tensor_core::{And, Product, SparseProduct, Xor};

use crate::{Target, tensor_core::Packed};
use bytemuck::Pod;
use core::marker::PhantomData;

/// The instruction that adds the product of an `M`x`K` matrix of `A` and a `K`x`N` matrix of `B` to
/// `M`x`N` sums. The `Operation` may also be [`Xor`] or [`SparseProduct`].
#[derive(Clone, Copy, Debug)]
pub struct Mma<A, B, Sum, const M: u32, const N: u32, const K: u32, Operation = Product>(
    PhantomData<(A, B, Sum, Operation)>,
);

mod sealed {
    pub trait Sealed {}
}

/// An [`Mma`] that the hardware has.
///
/// A lane's elements are numbered through its registers in order, from the low bits of each.
#[diagnostic::on_unimplemented(
    message = "no `mma.sync` instruction is `{Self}`",
    note = "the documentation of `falchion_arch::mma` lists the types and shapes"
)]
pub trait Atom: sealed::Sealed + 'static {
    /// The elements of A.
    type A: Packed;
    /// The elements of B.
    type B: Packed;
    /// The sums. Integers wrap.
    type Sum: Packed;
    /// What holds elements of A and B: `f64` for `f64`, and otherwise `u32`.
    type Register: Pod;
    /// One lane's part of A. With [`SparseProduct`] it is a [`sparse::Fragment`](crate::sparse::Fragment).
    type FragmentA: Pod + AsRef<[Self::Register]> + AsMut<[Self::Register]>;
    /// One lane's part of B.
    type FragmentB: Pod + AsRef<[Self::Register]> + AsMut<[Self::Register]>;
    /// One lane's sums.
    type Sums: Pod + AsRef<[Self::Sum]> + AsMut<[Self::Sum]>;

    /// The rows of A and of the sums.
    const M: u32;
    /// The columns of B and of the sums.
    const N: u32;
    /// The columns of A and the rows of B.
    const K: u32;
    /// The oldest instruction set that has it.
    const TARGET: Target;

    /// The row and the k of this `element` of a lane's [`FragmentA`](Self::FragmentA). With
    /// [`SparseProduct`], k counts only the elements that are kept.
    #[inline(always)]
    fn a_position(lane: u32, element: u32) -> (u32, u32) {
        let (packing, bands) = (packing::<Self>(), Self::M / 8);
        let register = element / packing;
        let k = (register / bands * 4 + lane % 4) * packing + element % packing;
        (register % bands * 8 + lane / 4, k)
    }

    /// The k and the column of this `element` of a lane's [`FragmentB`](Self::FragmentB).
    #[inline(always)]
    fn b_position(lane: u32, element: u32) -> (u32, u32) {
        let packing = packing::<Self>();
        ((element / packing * 4 + lane % 4) * packing + element % packing, lane / 4)
    }

    /// The row and the column of this `element` of a lane's [`Sums`](Self::Sums).
    #[inline(always)]
    fn sum_position(lane: u32, element: u32) -> (u32, u32) {
        let (row, column) = crate::matrix::fragment_position(lane);
        (element / 2 * 8 + row, column + element % 2)
    }

    /// Adds the product of the warp's `a` and `b` to its `sums`. All 32 lanes must reach the same
    /// call.
    #[track_caller]
    fn multiply(a: &Self::FragmentA, b: &Self::FragmentB, sums: &mut Self::Sums);
}

/// The elements of A or B in one register.
#[inline(always)]
const fn packing<I: Atom + ?Sized>() -> u32 {
    8 * size_of::<I::Register>() as u32 / I::A::BITS
}
