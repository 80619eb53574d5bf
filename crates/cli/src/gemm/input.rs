//! The arrays that the command line names.

use super::Arguments;
use crate::{
    element::with_type,
    failure::{Failure, OrFailure},
};
use anyhow::{Context, Result, anyhow, ensure};
use falchion::{
    AnyMatrix, Complex, Device, DeviceError, Element, ElementType, Matrix, Number, bf16, e4m3,
    e5m2, half_t,
    tensor::{Axis, Strided},
};
use falchion_formats::{Dtype, Tensor};
use std::path::Path;

/// A tensor, and what it is in the product.
#[derive(Clone)]
pub(super) struct Input {
    /// Its role and its file, for messages.
    pub(super) label: String,
    pub(super) tensor: Tensor,
}

impl Input {
    /// Untyped entries are taken to be of the type that `--type` has `named`.
    fn open(role: &str, location: &Path, named: Option<ElementType>) -> Result<Self> {
        let label = format!("{role} ({})", location.display());
        let tensor = Tensor::open(location).map_err(Into::into).and_then(|tensor| {
            let hint = |error| anyhow!("{error}; say which type they are with --type");
            tensor.assume(named.and_then(Dtype::of)).map_err(hint)
        });
        Ok(Self { tensor: tensor.with_context(|| format!("cannot read {label}"))?, label })
    }

    /// Puts its name to an error.
    pub(super) fn named<T>(&self, result: Result<T, impl Into<anyhow::Error>>) -> Result<T> {
        result.map_err(Into::into).with_context(|| format!("cannot read {}", self.label))
    }

    /// How its entries lie in the file, and so in what [`upload`](Self::upload) gives.
    pub(super) fn strided(&self) -> Strided {
        let shape = self.tensor.shape();
        let axes = shape.iter().zip(self.tensor.order().strides(shape));
        axes.map(|(&extent, stride)| Axis { extent, stride }).collect()
    }

    /// Copies it to the device a part at a time, so that the host never holds it whole.
    pub(super) fn upload<T: Element + Number>(
        &self,
        device: &Device,
    ) -> Result<Matrix<T>, Failure> {
        self.upload_by(device, |matrix| {
            self.tensor.read_parts(|first, part| Ok(matrix.write_at(first, part)?))
        })
    }

    /// The same as this type of `element`, which may be complex.
    pub(super) fn upload_as(
        &self,
        device: &Device,
        element: ElementType,
    ) -> Result<AnyMatrix, Failure> {
        if element.is_complex() {
            let part =
                if element == ElementType::C32 { ElementType::F32 } else { ElementType::F64 };
            return with_type!(part, [f32, f64], |T| {
                let copy = |matrix: &mut Matrix<Complex<T>>| {
                    self.tensor.read_complex_parts(|first, part| Ok(matrix.write_at(first, part)?))
                };
                Ok(self.upload_by(device, copy)?.erase())
            });
        }
        with_type!(element, [half_t, bf16, f32, f64, e4m3, e5m2, i64, i32, i8, u8], |T| {
            Ok(self.upload::<T>(device)?.erase())
        })
    }

    fn upload_by<T: Element>(
        &self,
        device: &Device,
        copy: impl FnOnce(&mut Matrix<T>) -> Result<()>,
    ) -> Result<Matrix<T>, Failure> {
        let mut matrix = device.zeros((1, self.tensor.len()))?;
        let copied = copy(&mut matrix);
        match copied.map_err(anyhow::Error::downcast::<DeviceError>) {
            Ok(()) => Ok(matrix),
            Err(Ok(of_device)) => Err(of_device.into()),
            Err(Err(of_file)) => self.named(Err(of_file)).or_refuse(),
        }
    }
}

/// All of them.
pub(super) struct Inputs {
    pub(super) operands: [Input; 2],
    pub(super) c: Option<Input>,
    pub(super) bias: Option<Input>,
    /// Of A, and of B.
    pub(super) zero_points: [Option<Input>; 2],
}

impl Inputs {
    pub(super) fn open(arguments: &Arguments) -> Result<Self> {
        let Arguments { a, b, c, bias, beta, operand_type, a_zero_point, b_zero_point, .. } =
            arguments;
        ensure!(
            c.is_some() || beta.is_none_or(|beta| beta == Complex::ZERO),
            "--beta scales C, so it needs --c FILE"
        );
        let open = |role, location: &Path| Input::open(role, location, *operand_type);
        Ok(Self {
            operands: [open("A", a)?, open("B", b)?],
            c: c.as_deref().map(|c| open("C", c)).transpose()?,
            bias: bias.as_deref().map(|bias| open("the bias", bias)).transpose()?,
            zero_points: [
                a_zero_point.as_deref().map(|it| open("A's zero point", it)).transpose()?,
                b_zero_point.as_deref().map(|it| open("B's zero point", it)).transpose()?,
            ],
        })
    }

    pub(super) fn has_zero_points(&self) -> bool {
        self.zero_points.iter().any(Option::is_some)
    }

    /// The operands and the addends.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Input> {
        self.operands.iter().chain(&self.c).chain(&self.bias)
    }
}
