//! An epilogue's inputs and outputs, counted at compile time.

use crate::{
    argument::Argument,
    block_scaled::{BlockScaledMatrix, BlockScaledMut, BlockScaledRef},
};
use falchion_runtime::{Matrix, MatrixMut, MatrixRef};
use std::convert::identity;

/// As many matrices to read as the array `Count` is long: `()`, one, or a tuple. Each is a
/// `&Matrix`, a `MatrixRef` or a `&MatrixMut`.
#[diagnostic::on_unimplemented(
    message = "the epilogue needs as many matrices here as `{Count}` is long",
    note = "give `()` for none, one `&Matrix` or `MatrixRef`, or a tuple of them"
)]
pub trait MatrixRefs<'a, Count>: sealed::ToRead<'a, Count> {}

/// As many matrices to write as the array `Count` is long: one, or a tuple. Each is a `&mut Matrix`,
/// a `MatrixMut` or a `&mut MatrixMut`. A single one may be a `&mut BlockScaledMatrix` or a `BlockScaledMut`.
#[diagnostic::on_unimplemented(
    message = "the epilogue needs as many outputs as `{Count}` is long",
    note = "give one `&mut Matrix` or `MatrixMut`, or a tuple of them"
)]
pub trait MatrixMuts<'a, Count>: sealed::ToWrite<'a, Count> {}

mod sealed {
    use super::Argument;

    /// One matrix without scales.
    pub trait Dense {}

    pub trait ToRead<'a, Count> {
        fn arguments(self) -> impl AsRef<[Argument<'a>]>;
    }

    pub trait ToWrite<'a, Count> {
        fn arguments(self) -> impl AsRef<[Argument<'a>]>;
    }
}

#[diagnostic::do_not_recommend]
impl<'a, Count, M: sealed::ToRead<'a, Count>> MatrixRefs<'a, Count> for M {}
#[diagnostic::do_not_recommend]
impl<'a, Count, M: sealed::ToWrite<'a, Count>> MatrixMuts<'a, Count> for M {}

macro_rules! single {
    ($($way:ident as $view:ident: $($matrix:ty),*;)*) => {$($(
        impl<'a, T> sealed::Dense for $matrix {}

        impl<'a, T> sealed::$way<'a, [(); 1]> for $matrix {
            fn arguments(self) -> impl AsRef<[Argument<'a>]> {
                [Argument::new(MatrixRef::from($view::<'a, T>::from(self)))]
            }
        }
    )*)*};
}

single! {
    ToRead as MatrixRef: &'a Matrix<T>, MatrixRef<'a, T>, &'a MatrixMut<'_, T>;
    ToWrite as MatrixMut: &'a mut Matrix<T>, MatrixMut<'a, T>, &'a mut MatrixMut<'_, T>;
}

macro_rules! block_scaled {
    ($($way:ident for $matrix:ty: $view:expr;)*) => {$(
        impl<'a> sealed::$way<'a, [(); 1]> for $matrix {
            fn arguments(self) -> impl AsRef<[Argument<'a>]> {
                $view(self).arguments()
            }
        }
    )*};
}

block_scaled! {
    ToRead for &'a BlockScaledMatrix: BlockScaledMatrix::view;
    ToRead for BlockScaledRef<'a>: identity;
    ToWrite for &'a mut BlockScaledMatrix: BlockScaledMatrix::view_mut;
    ToWrite for BlockScaledMut<'a>: identity;
}

macro_rules! tuples {
    ($way:ident: $($count:literal ($($part:ident.$index:tt),*))*) => {$(
        impl<'a, $($part: sealed::Dense + sealed::$way<'a, [(); 1]>),*> sealed::$way<'a, [(); $count]> for ($($part,)*) {
            fn arguments(self) -> impl AsRef<[Argument<'a>]> {
                [$(self.$index.arguments().as_ref()[0]),*]
            }
        }
    )*};
}

tuples!(ToWrite: 2 (A.0, B.1) 3 (A.0, B.1, C.2) 4 (A.0, B.1, C.2, D.3));
tuples! {
    ToRead: 0 () 2 (A.0, B.1) 3 (A.0, B.1, C.2) 4 (A.0, B.1, C.2, D.3) 5 (A.0, B.1, C.2, D.3, E.4)
    6 (A.0, B.1, C.2, D.3, E.4, F.5)
}
