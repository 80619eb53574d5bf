//! Naming the kernels of one epilogue.

use crate::{MainLoop, MmaSync, Multistage, RegisterCopy, Simt, Wgmma, writer::Sum};
use falchion_arch::mma::Mma;
use falchion_epilogue::{Epilogue, Values};
use falchion_numeric::{TypeTraits, bf16, e4m3, e5m2, half_t, tf32};

/// An operand type that [`gemm_kernels!`](crate::gemm_kernels) has main loops for.
///
/// | Type | The kernel `_fast` | The kernel `_portable` |
/// |---|---|---|
/// | `half_t`, `bf16`, `tf32`, `i8`, `u8` | wgmma, for Hopper | `mma.sync`, from Ampere on |
/// | `e4m3`, `e5m2` | wgmma, for Hopper | `mma.sync`, from Ada on |
/// | `f32` | CUDA cores, from Ampere on | CUDA cores, from Turing on |
/// | `f64` | `mma.sync`, for Hopper | `mma.sync`, from Ampere on |
#[diagnostic::on_unimplemented(
    message = "there are no default main loops for `{Self}`",
    note = "there are for half_t, bf16, tf32, f32, f64, e4m3, e5m2, i8 and u8; for other operands, \
            name each main loop"
)]
pub trait DefaultLoops: TypeTraits {
    /// The one for large problems on recent GPUs.
    #[doc(hidden)]
    type Recent: MainLoop;
    /// The one for the GPUs that cannot run that.
    #[doc(hidden)]
    type Portable: MainLoop;
}

macro_rules! defaults {
    ($($($type:ty),+: $fast:ty, $portable:ty;)*) => {$(
        defaults!(@ [$($type)+] $fast, $portable);
    )*};
    (@ [$($type:ty)+] $fast:ty, $portable:ty) => {$(
        impl DefaultLoops for $type {
            type Recent = $fast;
            type Portable = $portable;
        }
    )+};
}

type Hopper<T> = Wgmma<T, 128, 256, 4, 2>;
type Warp<T, Sum, const K: u32, const DOWN: usize> = MmaSync<Mma<T, T, Sum, 16, 8, K>, DOWN>;

defaults! {
    half_t, bf16: Hopper<Self>, Multistage<Warp<Self, f32, 16, 4>, 256, 128, 32, 4>;
    tf32: Hopper<Self>, Multistage<Warp<Self, f32, 8, 4>, 128, 128, 32, 3>;
    e4m3, e5m2: Hopper<Self>, Multistage<Warp<Self, f32, 32, 2>, 128, 128, 64, 5>;
    i8, u8: Hopper<Self>, Multistage<Warp<Self, i32, 32, 4>, 256, 128, 64, 4>;
    f32: Multistage<Simt, 128, 128, 8, 4>, Multistage<Simt, 128, 128, 8, 2, RegisterCopy>;
    f64: Multistage<Warp<Self, f64, 4, 2>, 128, 128, 32, 3>,
        Multistage<MmaSync<Mma<Self, Self, f64, 8, 8, 4>, 2>, 64, 128, 16, 4>;
}

/// The type `T`, and no other.
#[diagnostic::on_unimplemented(
    message = "these operands need an epilogue that has `{T}` where this one has `{Self}`",
    note = "sums, inputs and outputs are f64 for f64 operands, and f32 for other floats; for integers \
            and bits, sums are i32, and inputs and outputs are `IntOrFloat`"
)]
pub trait Is<T> {}

impl<T> Is<T> for T {}

/// Compiles only if `E` suits `M`. It is there for its error message.
pub const fn check_types<M: MainLoop, E: Epilogue>()
where
    <E::Sums as Values>::Item: Is<M::Sum>,
    <E::Inputs as Values>::Item: Is<<M::Sum as Sum>::Value>,
    <E::Outputs as Values>::Item: Is<<M::Sum as Sum>::Value>,
{
}

/// Names the kernels of an epilogue: their entry points when `falchion-build` compiles the file for
/// the GPU, and on the host a `static` that `Gemm::epilogue` takes.
///
/// Given a type of operand, it makes the two kernels of [`DefaultLoops`]. Otherwise it makes one for
/// each [`MainLoop`] in the list, which may be for several types. A plan chooses among them as it
/// does among the shipped kernels.
///
/// ```
/// # use falchion_arch::mma::Mma;
/// # use falchion_epilogue::LinearCombination;
/// # use falchion_gemm_kernel::{MmaSync, Multistage, Simt, Wgmma, gemm_kernels};
/// # use falchion_numeric::{bf16, half_t};
/// gemm_kernels!(pub BLAS: LinearCombination, bf16);
///
/// gemm_kernels!(pub SMALL: LinearCombination {
///     small_f16: Wgmma<half_t, 128, 64, 8, 1>,
///     small_f16_mma: Multistage<MmaSync<Mma<half_t, half_t, f32, 16, 8, 16>, 2>, 64, 64, 32, 4>,
///     small_f32: Multistage<Simt, 128, 128, 8, 4>,
/// });
/// ```
///
/// The first makes kernels called `BLAS_fast` and `BLAS_portable`, and `BLAS_reduce` and
/// `BLAS_reduce_sm90` for tiles that are cut along k. No two kernels in one build may have the same name.
#[macro_export]
macro_rules! gemm_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty, $operand:ty $(,)?) => {
        $crate::named_kernels!($(#[$attribute])* $visibility $set: $epilogue {
            concat!(stringify!($set), "_fast") => <$operand as $crate::DefaultLoops>::Recent,
            concat!(stringify!($set), "_portable") => <$operand as $crate::DefaultLoops>::Portable
        });
    };
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:ident: $main_loop:ty),* $(,)?
    }) => {
        $crate::named_kernels!($(#[$attribute])* $visibility $set: $epilogue {
            $(stringify!($name) => $main_loop),*
        });
    };
}

#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
macro_rules! named_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:expr => $main_loop:ty),*
    }) => {
        $(
            const _: () = $crate::check_types::<$main_loop, $epilogue>();
            $crate::arch::entry_point!(
                $name,
                $crate::GemmKernel<$main_loop, $crate::Persistent, $epilogue>
            );
        )*
        $crate::arch::entry_point!(
            concat!(stringify!($set), "_reduce"),
            $crate::Reduce<$epilogue, false>
        );
        $crate::arch::entry_point!(
            concat!(stringify!($set), "_reduce_sm90"),
            $crate::Reduce<$epilogue, true>
        );
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! named_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $epilogue:ty {
        $($name:expr => $main_loop:ty),*
    }) => {
        $(const _: () = $crate::check_types::<$main_loop, $epilogue>();)*
        $(#[$attribute])*
        #[allow(missing_docs, unexpected_cfgs)]
        $visibility static $set: $crate::Kernels<$epilogue> = {
            const MODULES: $crate::arch::Modules = $crate::arch::built_modules!();
            static LIST: &[$crate::host::GemmEntry<$epilogue>] =
                &[$($crate::host::GemmEntry::new::<$main_loop>($name, MODULES)),*];
            static REDUCERS: [$crate::arch::Entry<$crate::Params<$epilogue>>; 2] = [
                $crate::arch::Entry::new::<$crate::Reduce<$epilogue, true>>(
                    concat!(stringify!($set), "_reduce_sm90"),
                    MODULES,
                ),
                $crate::arch::Entry::new::<$crate::Reduce<$epilogue, false>>(
                    concat!(stringify!($set), "_reduce"),
                    MODULES,
                ),
            ];
            // SAFETY: the PTX is from the folder that `falchion-build` names.
            unsafe { $crate::Kernels::new(LIST, &REDUCERS) }
        };
    };
}
