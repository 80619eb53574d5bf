//! A tile's width at run time, as the constant that a wgmma instruction needs.

/// Calls `$steps::<.., COLUMNS>(..)` with the `$columns` of a tile, which are a multiple of `$step` and at
/// most `$most`.
macro_rules! in_width {
    ($columns:expr, $step:expr, $most:expr, $steps:ident::<$($more:tt),*>($($argument:expr),*)) => {
        seq_macro::seq!(EIGHTS in 1..=32 {
            match $columns / 8 {
                #(EIGHTS if const { 8 * EIGHTS <= $most && 8 * EIGHTS % $step == 0 } => {
                    $steps::<$($more,)* { 8 * EIGHTS }>($($argument),*)
                })*
                _ => core::hint::unreachable_unchecked(),
            }
        })
    };
}
pub(super) use in_width;
