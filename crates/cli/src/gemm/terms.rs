//! The arrays that the epilogue reads.

use super::{
    input::Input,
    shapes::{Orientation, Side},
};
use crate::{element::with_real_output, failure::Failure};
use falchion::{
    AnyMatrix, Device, DeviceError, ElementType, Gemm, Number,
    tensor::{Part, Strided},
};
use falchion_formats::Scale;
use itertools::Itertools;

/// What an array is to the epilogue.
#[derive(Clone, Copy)]
pub(super) enum Role {
    C,
    Bias,
    Alpha,
    Beta,
    Scales(Side),
    ZeroPoints(Side),
}

/// One of them, on the device.
pub(super) struct Term {
    role: Role,
    pub(super) strided: Strided,
    matrix: AnyMatrix,
}

impl Term {
    /// C, the bias or zero points, whose entries lie as `strided` says.
    pub(super) fn addend(
        device: &Device,
        role: Role,
        (input, strided): (&Input, Strided),
        element: ElementType,
    ) -> Result<Self, Failure> {
        Ok(Self { role, strided, matrix: input.upload_as(device, element)? })
    }

    /// The scale of the operand that has this `orientation`.
    pub(super) fn scale(
        device: &Device,
        (scale, orientation): (&Scale, Orientation),
        element: ElementType,
    ) -> Result<Self, DeviceError> {
        let matrix = with_real_output!(element, |T| {
            let values = scale.values().iter().map(|value| value.convert::<T>()).collect_vec();
            device.upload(&values, (1, values.len()))?.erase()
        });
        let strided = orientation.apply(Strided::dense(scale.shape()));
        Ok(Self { role: Role::Scales(orientation.side), strided, matrix })
    }

    /// A whole alpha or beta.
    pub(super) fn factor(device: &Device, role: Role, value: i64) -> Result<Self, DeviceError> {
        let matrix = device.upload(&[value], (1, 1))?.erase();
        Ok(Self { role, strided: Strided::dense(&[1, 1]), matrix })
    }

    /// Gives `gemm` the part of it that one launch reads.
    pub(super) fn attach<'a>(
        &'a self,
        gemm: Gemm<'a>,
        launch: &Part,
    ) -> Result<Gemm<'a>, DeviceError> {
        let (offset, layout) = self.strided.window(launch);
        let view = self.matrix.view_as(offset, layout)?;
        Ok(match self.role {
            Role::C => gemm.c(view),
            Role::Bias => gemm.bias(view),
            Role::Alpha => gemm.alpha_from(view),
            Role::Beta => gemm.beta_from(view),
            Role::Scales(Side::A) => gemm.row_scales(view),
            Role::Scales(Side::B) => gemm.column_scales(view),
            Role::ZeroPoints(Side::A) => gemm.a_zero_points(view),
            Role::ZeroPoints(Side::B) => gemm.b_zero_points(view),
        })
    }
}
