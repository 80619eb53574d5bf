//! What operands may be at run time that is part of a wgmma instruction.

use crate::preparation::Preparation;
use falchion_arch::wgmma::Major;
use falchion_numeric::ElementType;

/// The majors and the types of A and B. A copy of the short loop over k for each pair costs far less
/// than a kernel for each.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Forms {
    pub(super) majors: [Major; 2],
    /// Whether each has the [twin](crate::OperandType::Twin) of the kernel's type.
    pub(super) are_twins: [bool; 2],
}

impl Forms {
    pub(super) fn of(launch: &Preparation) -> Self {
        // A copy of 4-bit integers has their sign, and tf32 is stored as f32.
        let is_twin = |it: ElementType| it != launch.kernel.operand && it.bits() == 8;
        let are_twins = launch.operands.map_or([false; 2], |all| all.map(|it| is_twin(it.element)));
        Self { majors: launch.majors, are_twins }
    }
}

/// Calls `$sum::<A, B, ..>(majors, ..)` with the types and the constant majors that `$forms` name, in
/// a kernel for `$T`. `$turns` says of A and of B whether it may be [`Major::Mn`].
macro_rules! in_form {
    ($forms:expr, $T:ty, $turns:expr, $sum:ident::<$($more:tt),*>($($argument:expr),*)) => {{
        use falchion_arch::wgmma::Major::{K, Mn};
        let [a_turns, b_turns]: [bool; 2] = $turns;
        if const { $crate::operand_type::has_twin::<$T>() } {
            match $forms.are_twins {
                [false, false] => $sum::<$T, $T, $($more),*>([K, K], $($argument),*),
                [false, true] => $sum::<$T, <$T>::Twin, $($more),*>([K, K], $($argument),*),
                [true, false] => $sum::<<$T>::Twin, $T, $($more),*>([K, K], $($argument),*),
                [true, true] => $sum::<<$T>::Twin, <$T>::Twin, $($more),*>([K, K], $($argument),*),
            }
        } else if const { size_of::<$T>() == 2 } {
            match [a_turns && $forms.majors[0] == Mn, b_turns && $forms.majors[1] == Mn] {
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
pub(super) use in_form;

/// Whether sums of this type lose bits if they stay in the tensor core.
pub(super) const fn has_short_sums(element: ElementType) -> bool {
    matches!(element, ElementType::E4m3 | ElementType::E5m2)
}
