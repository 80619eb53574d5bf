//! Naming the kernels of one change to the scores.

use crate::wgmma::WgmmaAttention;

/// A head of at most `WIDTH` columns, as a type. Unless it `IS_PLAIN`, its steps are shorter, which leaves registers for the change
/// to its scores.
#[derive(Debug)]
pub struct Head<const WIDTH: usize, const IS_PLAIN: bool>;

/// The [`Head`]s that there are kernels for.
#[diagnostic::on_unimplemented(
    message = "attention's kernels are for heads of 64, 128 or 256 columns",
    note = "each serves any multiple of 8 below it too"
)]
pub trait DefaultTiles {
    /// Hopper's kernel, for elements `T` and scores that are changed by `S`.
    type Wgmma<T, S>;
}

macro_rules! default_tiles {
    ($($width:literal, $is_plain:literal: $rows:literal by $keys:literal in $stages:literal and $of_q:literal stages;)*) => {$(
        impl DefaultTiles for Head<$width, $is_plain> {
            type Wgmma<T, S> = WgmmaAttention<T, S, $width, $rows, $keys, $stages, $of_q>;
        }
    )*};
}

default_tiles! {
    64, true: 192 by 128 in 3 and 2 stages;
    64, false: 192 by 64 in 6 and 2 stages;
    128, true: 128 by 128 in 2 and 2 stages;
    128, false: 128 by 96 in 3 and 2 stages;
    256, true: 128 by 64 in 2 and 1 stages;
    256, false: 128 by 32 in 4 and 1 stages;
}

/// Names the attention kernels of a [`ScoreMod`](crate::ScoreMod), for `half_t` or `bf16` and for heads of up to 64, 128 or 256
/// columns. They are entry points when `falchion-build` compiles the file for the GPU, and on the host a `static` that
/// `Attention::score_mod` takes.
///
/// ```
/// # use falchion_attention::{Unchanged, attention_kernels};
/// # use falchion_numeric::bf16;
/// attention_kernels!(pub PLAIN: Unchanged, bf16, 64);
/// ```
///
/// That makes kernels called `PLAIN_wgmma`, `PLAIN_mma`, `PLAIN_decode` and `PLAIN_decode_sm90`.
#[macro_export]
macro_rules! attention_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $score_mod:ty, $element:ty, $width:literal $(,)?) => {
        $crate::named_attention_kernels!($(#[$attribute])* $visibility $set: $score_mod, $element, $width {
            "_wgmma" => <
                $crate::Head<$width, { <$score_mod as $crate::ScoreMod>::IS_IDENTITY }> as $crate::DefaultTiles
            >::Wgmma<$element, $score_mod>;
            "_decode_sm90" => $crate::MmaAttention<$element, $score_mod, $width, true, true>,
            "_decode" => $crate::MmaAttention<$element, $score_mod, $width, true>,
            "_mma" => $crate::MmaAttention<$element, $score_mod, $width, false>
        });
    };
}

#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
macro_rules! named_attention_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $score_mod:ty, $element:ty, $width:literal {
        $first:literal => $wgmma:ty; $($suffix:literal => $mma:ty),*
    }) => {
        $crate::arch::entry_point!(concat!(stringify!($set), $first), $wgmma);
        $($crate::arch::entry_point!(concat!(stringify!($set), $suffix), $mma);)*
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! named_attention_kernels {
    ($(#[$attribute:meta])* $visibility:vis $set:ident: $score_mod:ty, $element:ty, $width:literal {
        $first:literal => $wgmma:ty; $($suffix:literal => $mma:ty),*
    }) => {
        $(#[$attribute])*
        #[allow(missing_docs, non_upper_case_globals, unexpected_cfgs)]
        $visibility static $set: $crate::host::AttentionKernels<$score_mod> = {
            const MODULES: $crate::arch::Modules = $crate::arch::built_modules!();
            let wgmma = ($crate::arch::Entry::new::<$wgmma>(concat!(stringify!($set), $first), MODULES), <$wgmma>::SHAPE);
            let mma = [$(($crate::arch::Entry::new::<$mma>(concat!(stringify!($set), $suffix), MODULES), <$mma>::SHAPE)),*];
            // SAFETY: each kernel has that type, width and shape.
            unsafe { $crate::host::AttentionKernels::new::<$element>($width, wgmma, mma) }
        };
    };
}
