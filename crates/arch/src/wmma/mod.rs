//! Matrix multiplication by one warp, on fragments whose layout is the hardware's secret.
//!
//! A [`Fragment`] is one lane's part of a matrix. Which part differs between GPUs, and on the
//! emulator between seeds, so an element's coordinates are known only in memory. All 32 lanes must
//! reach each load, store and multiplication together.
//!
//! | A and B | Sums | M x N x K | Oldest target |
//! |---|---|---|---|
//! | `half_t` | `half_t`, `f32` | 16x16x16, 32x8x16, 8x32x16 | sm_75 |
//! | `bf16` | `f32` | the same | sm_80 |
//! | `i8`, `u8` | `i32` | the same | sm_75 |
//! | `s4`, `u4` | `i32` | 8x8x32 | sm_75 |
//! | `bin1` | `i32` | 8x8x128 | sm_75 for XOR, sm_80 for AND |
//!
//! Elements of less than a byte lie packed in memory, from the low bits of each byte, and need a
//! row-major A and a column-major B.
//!
//! ```
//! use falchion_arch::GlobalPtr;
//! use falchion_arch::wmma::{Accumulator, Fragment, MatrixA, MatrixB, Order, RowMajor};
//! use falchion_numeric::half_t;
//!
//! /// Multiplies two 16x16 matrices, each stored in either order.
//! unsafe fn multiply<LA: Order, LB: Order>(
//!     a: GlobalPtr<half_t>,
//!     b: GlobalPtr<half_t>,
//!     d: GlobalPtr<f32>,
//! ) {
//!     let mut sums = Fragment::<Accumulator, f32, 16, 16, 16>::filled(0.0);
//!     unsafe {
//!         let a = Fragment::<MatrixA<LA>, half_t, 16, 16, 16>::load(a, 16);
//!         let b = Fragment::<MatrixB<LB>, half_t, 16, 16, 16>::load(b, 16);
//!         sums.multiply_add(&a, &b);
//!         sums.store::<RowMajor>(d, 16);
//!     }
//! }
//! ```
//!
//! A fragment that the hardware lacks does not compile:
//!
//! ```compile_fail,E0277
//! use falchion_arch::wmma::{ColumnMajor, Fragment, MatrixA};
//!
//! let _: Fragment<MatrixA<ColumnMajor>, falchion_numeric::s4, 8, 8, 32>;
//! ```

mod array;
mod fragment;
#[cfg(not(target_arch = "nvptx64"))]
mod model;
mod roles;
mod sealed;
mod table;

pub use crate::tensor_core::{And, Product, Xor};
pub use array::WmmaFragmentArray;
pub use fragment::Fragment;
pub use roles::{Accumulator, ColumnMajor, MatrixA, MatrixB, Order, RowMajor};

use crate::{GlobalPtr, SharedPtr, tensor_core::Packed};
use sealed::{Add, Addressed, Load, Multiply, Store};

/// A [`SharedPtr`] or a [`GlobalPtr`] to the first element of a matrix.
pub trait Pointer<T>: Addressed + Copy {}

impl<T> Pointer<T> for SharedPtr<T> {}
impl<T> Pointer<T> for GlobalPtr<T> {}

/// A type that a [`Fragment`] of this role and shape can hold.
#[diagnostic::on_unimplemented(
    message = "WMMA has no `{Role}` fragment of `{Self}` in the shape {M}x{N}x{K}",
    note = "the documentation of `falchion_arch::wmma` lists the types and shapes"
)]
pub trait Element<Role, const M: u32, const N: u32, const K: u32>:
    Packed + Load<Role, M, N, K>
{
}

/// A type that an [`Accumulator`] of this shape can hold.
#[diagnostic::on_unimplemented(
    message = "WMMA has no sums of `{Self}` in the shape {M}x{N}x{K}",
    note = "the documentation of `falchion_arch::wmma` lists the types and shapes"
)]
pub trait Sum<const M: u32, const N: u32, const K: u32>:
    Element<Accumulator, M, N, K> + Store<M, N, K>
{
}

/// A type whose fragments, loaded in orders `LA` and `LB`, multiply into sums of type `S`.
#[diagnostic::on_unimplemented(
    message = "WMMA has no `{Operation}` of `{Self}` into `{S}` in the shape {M}x{N}x{K}",
    note = "the documentation of `falchion_arch::wmma` lists the types and shapes"
)]
pub trait Factor<S, LA, LB, const M: u32, const N: u32, const K: u32, Operation = Product>:
    Element<MatrixA<LA>, M, N, K>
    + Element<MatrixB<LB>, M, N, K>
    + Multiply<S, LA, LB, M, N, K, Operation>
{
}

/// A type whose fragments can be added: `half_t`, `f32`, or `i32`, which wraps.
pub trait Addend: Packed + Add {}
