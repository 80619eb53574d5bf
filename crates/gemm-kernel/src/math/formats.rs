//! What operands may be at run time that is part of a wgmma instruction.

use crate::preparation::Preparation;
use falchion_arch::wgmma::Major;
use falchion_numeric::ElementType;

/// The majors and the types of A and B. A copy of the short loop over k for each pair costs far less
/// than a kernel for each.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Formats {
    pub(super) majors: [Major; 2],
    /// Whether each has the [other format](crate::OperandType::OtherFormat) of the kernel's type.
    pub(super) has_other_format: [bool; 2],
}

impl Formats {
    pub(super) fn of(launch: &Preparation) -> Self {
        // A copy of 4-bit integers has their sign, and tf32 is stored as f32.
        let is_other = |it: ElementType| it != launch.kernel.operand && it.bits() == 8;
        let has_other_format =
            launch.operands.map_or([false; 2], |all| all.map(|it| is_other(it.element)));
        Self { majors: launch.majors, has_other_format }
    }
}

/// Calls `$sum::<A, B, ..>(majors, ..)` with the types and the constant majors that `$formats` name, in
/// a kernel for `$T`. `$may_be_mn` says of A and of B whether it may be [`Major::Mn`].
macro_rules! in_formats {
    ($formats:expr, $T:ty, $may_be_mn:expr, $sum:ident::<$($more:tt),*>($($argument:expr),*)) => {{
        use falchion_arch::wgmma::Major::{K, Mn};
        let [a_may, b_may]: [bool; 2] = $may_be_mn;
        if const { $crate::operand_type::has_other_format::<$T>() } {
            match $formats.has_other_format {
                [false, false] => $sum::<$T, $T, $($more),*>([K, K], $($argument),*),
                [false, true] => $sum::<$T, <$T>::OtherFormat, $($more),*>([K, K], $($argument),*),
                [true, false] => $sum::<<$T>::OtherFormat, $T, $($more),*>([K, K], $($argument),*),
                [true, true] => $sum::<<$T>::OtherFormat, <$T>::OtherFormat, $($more),*>([K, K], $($argument),*),
            }
        } else if const { size_of::<$T>() == 2 } {
            match [a_may && $formats.majors[0] == Mn, b_may && $formats.majors[1] == Mn] {
                [false, false] => $sum::<$T, $T, $($more),*>([K, K], $($argument),*),
                [false, true] => $sum::<$T, $T, $($more),*>([K, Mn], $($argument),*),
                [true, false] => $sum::<$T, $T, $($more),*>([Mn, K], $($argument),*),
                [true, true] => $sum::<$T, $T, $($more),*>([Mn, Mn], $($argument),*),
            }
        } else {
            $sum::<$T, $T, $($more),*>([K, K], $($argument),*)
        }
    }};
}
pub(super) use in_formats;

/// Whether sums of this type lose bits if they stay in the tensor core.
pub(super) const fn loses_bits(element: ElementType) -> bool {
    matches!(element, ElementType::E4m3 | ElementType::E5m2)
}
