//! Naming the kernels of one epilogue.

use crate::{
    config::{Cluster, Dynamic, Stages, Step, TileShape},
    kernel::check_limits,
    load::{AsyncCopy, QuantisedTma, RaggedKTma, RaggedTma, RegisterCopy, ScaledTma, Tma},
    math::{
        DynamicWgmma, Wgmma, WithZeroPoints,
        warp::{Fma, MmaBlockScaled, MmaComplex, MmaQuantised, MmaSync, Simt},
    },
    scheduler::{ListedTiles, RaggedK, RaggedRows},
    skeleton::{Cooperative, Multistage, ProblemList, Skeleton, Staggered},
    value::Sum,
};
use core::marker::PhantomData;
use falchion_arch::mma::Mma;
use falchion_epilogue::{Epilogue, Input, Stored, SumOf, Values};
use falchion_numeric::{Complex, bf16, e4m3, e5m2, half_t, tf32};

/// An operand type that [`gemm_kernels!`](crate::gemm_kernels) has kernels for.
///
/// | Type | The kernel `_fast` | The kernel `_portable` |
/// |---|---|---|
/// | `half_t`, `bf16`, `tf32`, `i8`, `u8` | wgmma, for Hopper | `mma.sync`, from Ampere on |
/// | [`Quantised<half_t>`], [`Quantised<bf16>`], [`WithZeroPoints`], [`Grouped`], [`GroupedK`], [`InList`] | The same | The same |
/// | `e4m3`, `e5m2`, [`BlockScaled`] | wgmma, for Hopper | `mma.sync`, from Ada on |
/// | `f32` | CUDA cores, from Ampere on | CUDA cores, from Turing on |
/// | `f64`, `Complex<f64>` | `mma.sync`, for Hopper | `mma.sync`, from Ampere on |
/// | `Complex<f32>` | `mma.sync`, for Hopper | CUDA cores, from Ampere on |
#[diagnostic::on_unimplemented(
    message = "there are no default kernels for `{Self}`",
    note = "there are for half_t, bf16, tf32, f32, f64, Complex<_>, e4m3, e5m2, i8 and u8, and for `Quantised<half_t>`, \
            `Quantised<bf16>`, `Grouped<_>`, `GroupedK<_>`, `InList<_>`, `BlockScaled` and `WithZeroPoints`; for other operands, name each kernel"
)]
pub trait DefaultKernels {
    /// The one for large problems on recent GPUs.
    type Recent: Skeleton;
    /// The one for the GPUs that cannot run that.
    type Portable: Skeleton;
}

/// Activations of type `T` by a quantised weight, as an operand type for [`DefaultKernels`].
#[derive(Debug)]
pub struct Quantised<T>(PhantomData<T>);

/// Block-scaled e4m3, in the same way. The kernel for Hopper needs a B that has a scale for each square.
#[derive(Debug)]
pub struct BlockScaled;

/// `half_t` or `bf16` with [ragged rows](crate::ragged), in the same way.
#[derive(Debug)]
pub struct Grouped<T>(PhantomData<T>);

/// The same with ragged k.
#[derive(Debug)]
pub struct GroupedK<T>(PhantomData<T>);

/// `half_t` or `bf16` in a [list of problems](ProblemList), in the same way.
#[derive(Debug)]
pub struct InList<T>(PhantomData<T>);

macro_rules! defaults {
    ($($($type:ty),+: $fast:ty, $portable:ty;)*) => {$(
        defaults!(@ [$($type)+] $fast, $portable);
    )*};
    (@ [$($type:ty)+] $fast:ty, $portable:ty) => {$(
        impl DefaultKernels for $type {
            type Recent = $fast;
            type Portable = $portable;
        }
    )+};
}

type Hopper<T, const STAGES: usize> =
    Cooperative<Tma<T, TileShape<128, 256>, Cluster<2>>, Stages<STAGES>>;
type InHalves<T> = Staggered<Tma<T, TileShape<128, 256>, Cluster<2>>, Stages<3>>;
type Warp<T, Sum, const K: u32, const DOWN: usize> = MmaSync<Mma<T, T, Sum, 16, 8, K>, DOWN>;
type Decoding<T> = Cooperative<QuantisedTma<T, Square>, Stages<6>>;
type PortableDecoding<T> = Multistage<MmaQuantised<T, 2>, Square, Step<64>, Stages<3>>;
type ByRows<T> = Staggered<
    RaggedTma<Tma<T, TileShape<128, 256>, Dynamic>>,
    Stages<16>,
    DynamicWgmma,
    RaggedRows,
>;
type AlongK<T> =
    Staggered<RaggedKTma<T, TileShape<128, 256>, Cluster<2>>, Stages<3>, Wgmma, RaggedK>;
type PortableGrouped<T, S> =
    Multistage<Warp<T, f32, 16, 2>, Square, Step<64>, Stages<3>, AsyncCopy, S>;
type OfList<T> = ProblemList<Staggered<Tma<T, Square>, Stages<6>, Wgmma, ListedTiles>>;
type OfComplex<T, const M: u32> =
    Multistage<MmaComplex<T, Mma<f64, f64, f64, M, 8, 4>>, Small, Step<16>, Stages<3>>;
type Small = TileShape<64, 64>;
type Tall = TileShape<256, 128>;
type Square = TileShape<128, 128>;

defaults! {
    half_t, bf16: InHalves<Self>, Multistage<Warp<Self, f32, 16, 4>, Tall, Step<32>, Stages<4>>;
    Quantised<half_t>: Decoding<half_t>, PortableDecoding<half_t>;
    Quantised<bf16>: Decoding<bf16>, PortableDecoding<bf16>;
    Grouped<half_t>: ByRows<half_t>, PortableGrouped<half_t, RaggedRows>;
    Grouped<bf16>: ByRows<bf16>, PortableGrouped<bf16, RaggedRows>;
    GroupedK<half_t>: AlongK<half_t>, PortableGrouped<half_t, RaggedK>;
    GroupedK<bf16>: AlongK<bf16>, PortableGrouped<bf16, RaggedK>;
    InList<half_t>: OfList<half_t>, ProblemList<PortableGrouped<half_t, ListedTiles>>;
    InList<bf16>: OfList<bf16>, ProblemList<PortableGrouped<bf16, ListedTiles>>;
    tf32: Hopper<Self, 3>, Multistage<Warp<Self, f32, 8, 4>, Square, Step<32>, Stages<3>>;
    e4m3, e5m2: Hopper<Self, 4>, Multistage<Warp<Self, f32, 32, 2>, Square, Step<64>, Stages<5>>;
    i8, u8: InHalves<Self>, Multistage<Warp<Self, i32, 32, 4>, Tall, Step<64>, Stages<4>>;
    BlockScaled: Cooperative<ScaledTma<TileShape<128, 256>, Cluster<2>>, Stages<3>>,
        Multistage<MmaBlockScaled, Square, Step<128>, Stages<3>>;
    WithZeroPoints: Staggered<Tma<i8, TileShape<128, 256>, Cluster<2>>, Stages<4>, Self>,
        Multistage<WithZeroPoints<Warp<i8, i32, 32, 2>>, Square, Step<64>, Stages<4>>;
    f32: Multistage<Simt, Square, Step<8>, Stages<4>>,
        Multistage<Simt, Square, Step<8>, Stages<2>, RegisterCopy>;
    f64: Multistage<Warp<Self, f64, 4, 2>, Square, Step<32>, Stages<3>>,
        Multistage<MmaSync<Mma<Self, Self, f64, 8, 8, 4>, 2>, TileShape<64, 128>, Step<16>, Stages<4>>;
    Complex<f32>: OfComplex<f32, 16>, Multistage<Fma<Self, 16, 64>, Small, Step<16>, Stages<4>>;
    Complex<f64>: OfComplex<f64, 16>, OfComplex<f64, 8>;
}

/// The type `T`, and no other.
#[diagnostic::on_unimplemented(
    message = "these operands need an epilogue that has `{T}` where this one has `{Self}`",
    note = "sums, inputs and outputs are f64 for f64 operands, and f32 for other floats; for integers \
            and bits, sums are i32, and inputs and outputs are `IntOrFloat`"
)]
pub trait Is<T> {}

impl<T> Is<T> for T {}

/// Compiles only if `E` suits `K`. It is there for its error messages.
pub const fn check_types<K: Skeleton, E: Epilogue>()
where
    SumOf<E>: Is<K::Sum>,
    Input<E>: Is<<K::Sum as Sum>::Value>,
    <Stored<E> as Values>::Item: Is<<K::Sum as Sum>::Value>,
{
    check_limits::<K, E>();
}

/// Names the kernels of an epilogue: their entry points when `falchion-build` compiles the file for
/// the GPU, and on the host a `static` that `Gemm::epilogue` takes.
///
/// Given a type of operand, it makes the two kernels of [`DefaultKernels`]. Otherwise it makes one for
/// each [`Skeleton`] in the list, which may be for several types. A plan chooses among them as it
/// does among the shipped kernels.
///
/// ```
/// # use falchion_arch::mma::Mma;
/// # use falchion_epilogue::LinearCombination;
/// # use falchion_gemm_kernel::*;
/// # use falchion_numeric::{bf16, half_t};
/// gemm_kernels!(pub BLAS: LinearCombination, bf16);
///
/// type Warp = MmaSync<Mma<half_t, half_t, f32, 16, 8, 16>, 2>;
/// gemm_kernels!(pub SMALL: LinearCombination {
///     small_f16: Cooperative<Tma<half_t, TileShape<128, 64>>, Stages<8>>,
///     small_f16_mma: Multistage<Warp, TileShape<64, 64>, Step<32>, Stages<4>>,
///     small_f32: Multistage<Simt, TileShape<128, 128>, Step<8>, Stages<4>>,
/// });
/// ```
///
/// The first makes kernels called `BLAS_fast` and `BLAS_portable`, and `BLAS_reduce` and
/// `BLAS_reduce_sm90` for tiles that are cut along k. An epilogue that reduces gets `_reduce_rows` too.
/// No two kernels in one build may have the same name.
#[macro_export]
macro_rules! gemm_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty, $operand:ty $(,)?) => {
        $crate::named_kernels!($(#[$attribute])* $visibility $set: $epilogue {
            concat!(stringify!($set), "_fast") => <$operand as $crate::DefaultKernels>::Recent,
            concat!(stringify!($set), "_portable") => <$operand as $crate::DefaultKernels>::Portable
        });
    };
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:ident: $skeleton:ty),* $(,)?
    }) => {
        $crate::named_kernels!($(#[$attribute])* $visibility $set: $epilogue {
            $(stringify!($name) => $skeleton),*
        });
    };
}

#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
macro_rules! named_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:expr => $skeleton:ty),*
    }) => {
        $(
            const _: () = $crate::check_types::<$skeleton, $epilogue>();
            $crate::arch::entry_point!(
                $name,
                $crate::GemmKernel<$skeleton, $epilogue>
            );
        )*
        $crate::arch::entry_point!(
            concat!(stringify!($set), "_reduce"),
            $crate::reduce::Reduce<$epilogue, false>
        );
        $crate::arch::entry_point!(
            concat!(stringify!($set), "_reduce_sm90"),
            $crate::reduce::Reduce<$epilogue, true>
        );
        $crate::arch::entry_point!(
            concat!(stringify!($set), "_reduce_rows"),
            $crate::reduce::ReduceRowsOf<$epilogue>
        );
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! named_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:expr => $skeleton:ty),*
    }) => {
        $(const _: () = $crate::check_types::<$skeleton, $epilogue>();)*
        $(#[$attribute])*
        #[allow(missing_docs, unexpected_cfgs)]
        $visibility static $set: $crate::Kernels<$epilogue> = {
            const MODULES: $crate::arch::Modules = $crate::arch::built_modules!();
            static LIST: &[$crate::host::GemmEntry<$epilogue>] =
                &[$($crate::host::GemmEntry::new::<$skeleton>($name, MODULES)),*];
            static REDUCERS: [$crate::arch::Entry<$crate::reduce::ReduceParams<$epilogue>>; 2] = [
                $crate::arch::Entry::new::<$crate::reduce::Reduce<$epilogue, true>>(
                    concat!(stringify!($set), "_reduce_sm90"),
                    MODULES,
                ),
                $crate::arch::Entry::new::<$crate::reduce::Reduce<$epilogue, false>>(
                    concat!(stringify!($set), "_reduce"),
                    MODULES,
                ),
            ];
            static ROW_REDUCER: $crate::arch::Entry<$crate::reduce::RowsParams> =
                $crate::arch::Entry::new::<$crate::reduce::ReduceRowsOf<$epilogue>>(
                    concat!(stringify!($set), "_reduce_rows"),
                    MODULES,
                );
            // SAFETY: the PTX is from the folder that `falchion-build` names.
            unsafe { $crate::Kernels::new(LIST, &REDUCERS, &ROW_REDUCER) }
        };
    };
}
