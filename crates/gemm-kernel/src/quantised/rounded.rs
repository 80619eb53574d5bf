//! Quantises floats, by rounding each to the nearest code.

use super::{
    format::{Codes, Shift},
    prepare::{Affine, Source},
    stored::read_float,
};
use crate::batch::BatchStrides;
use falchion_arch::GlobalPtr;
use falchion_numeric::{ElementType, Float, Rounding, bf16, math};

/// Matrices of f16, bf16 or f32, whose groups get the scales that fit their values.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Rounded {
    /// The first element.
    pub start: GlobalPtr<u8>,
    /// In elements.
    pub batch_strides: BatchStrides,
    /// The same from row to row, and from column to column.
    pub strides: [u64; 2],
    /// The columns of a matrix.
    pub columns: u32,
    /// Those of a group.
    pub group: u32,
    /// The elements' type.
    pub element: ElementType,
    /// What they become.
    pub codes: Codes,
    /// Integers may have zero points.
    pub shift: Shift,
}

impl Rounded {
    /// # Safety
    /// The element is live.
    #[inline(always)]
    unsafe fn value(&self, [matrix, row, column]: [u32; 3]) -> f32 {
        let within = u64::from(row) * self.strides[0] + u64::from(column) * self.strides[1];
        // SAFETY: those are its strides.
        unsafe { read_float(self.start, self.batch_strides.offset(matrix) + within, self.element) }
    }
}

impl Source for Rounded {
    #[inline(always)]
    unsafe fn affine(&self, [matrix, row, group]: [u32; 3]) -> Affine {
        let (mut low, mut high, mut is_finite) = (0f32, 0f32, true);
        for column in group * self.group..self.columns.min((group + 1) * self.group) {
            // SAFETY: the matrix has that row and column.
            let value = unsafe { self.value([matrix, row, column]) };
            (low, high, is_finite) =
                (low.min(value), high.max(value), is_finite && value.is_finite());
        }
        let ([least, most], largest) = (self.codes.range(), high.max(-low));
        let scale = match (self.codes, self.shift) {
            _ if !is_finite => f32::NAN,
            // MXFP4's scales are powers of two, and its largest values saturate.
            (Codes::E2m1, _) => f32::from_bits(largest.to_bits() & f32::INFINITY.to_bits()) / 4.0,
            (_, Shift::ZeroPoint) => high / (most - least) - low / (most - least),
            _ => largest / most,
        };
        // The codes are to suit the scale that activations of this type are multiplied by.
        let scale = if self.element == ElementType::Bf16 {
            bf16::round_from(scale).as_f32()
        } else {
            scale
        };
        let has_zero = self.shift == Shift::ZeroPoint && scale > 0.0;
        let zero =
            if has_zero { least - math::round(low / scale, Rounding::NearestEven) } else { 0.0 };
        Affine { scale, zero, offset: 0.0 }
    }

    #[inline(always)]
    unsafe fn number(&self, index: [u32; 3], prepared: impl Fn() -> Affine) -> f32 {
        let Affine { scale, zero, .. } = prepared();
        // SAFETY: the index is inside.
        if scale > 0.0 { (unsafe { self.value(index) }) / scale + zero } else { zero }
    }
}
