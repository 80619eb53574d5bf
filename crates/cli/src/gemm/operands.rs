//! Brings A and B from their files to the device, in the form that the library multiplies.

use super::{
    input::Input,
    shapes::{Orientation, Side},
};
use crate::{
    element::{self, with_type},
    failure::{Failure, OrFailure},
};
use anyhow::anyhow;
use falchion::{
    AnyElement, AnyMatrix, AnyMatrixRef, BlockScaledMatrix, Device, DeviceError, ElementType,
    Matrix, Multiplicand, Number, QuantisedMatrix, ScaleBlock, SparseMatrix, SubByte, bin1, e4m3,
    e5m2, s4,
    tensor::{self, Strided},
    u4,
};
use falchion_formats::{Scale, Tensor, WeightError};
use itertools::Itertools;

/// What is done about an operand's zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sparsity {
    Dense,
    /// It must be 2:4 sparse already.
    Compress,
    Prune,
}

/// Whether a checkpoint's scale differs within a sum, so that no epilogue can apply it.
pub(super) fn scale_varies_along_k(tensor: &Tensor, orientation: Orientation) -> bool {
    tensor.scale().is_some_and(|scale| scale.shape()[orientation.k_axis()] != 1)
}

/// A or B on the device.
pub(super) struct Operand {
    label: String,
    orientation: Orientation,
    pub(super) strided: Strided,
    /// What the epilogue must multiply the sums by, with the axes of the operand's file.
    pub(super) scale: Option<Scale>,
    matrix: Uploaded,
    element: ElementType,
    k: usize,
    sparsity: Sparsity,
}

enum Uploaded {
    /// Its elements, or the words that they are packed in along k.
    Elements(AnyMatrix),
    Quantised(QuantisedMatrix),
    BlockScaled(BlockScaledMatrix),
    /// They are yet to be block-scaled.
    Activations(Matrix<f32>),
}

/// The matrices of an operand that one launch multiplies.
#[expect(clippy::large_enum_variant, reason = "a launch has only two")]
pub(super) enum Part<'a> {
    InPlace(Multiplicand<'a>),
    /// It is made for each launch, since a [`SparseMatrix`] has no views of its batch.
    Compressed(SparseMatrix<AnyElement>),
    /// So is this, with k along its rows.
    BlockScaled(BlockScaledMatrix, Side),
}

impl Part<'_> {
    pub(super) fn multiplicand(&self) -> Multiplicand<'_> {
        match self {
            Self::InPlace(matrices) => *matrices,
            Self::Compressed(matrices) => matrices.into(),
            Self::BlockScaled(matrices, Side::A) => matrices.into(),
            Self::BlockScaled(matrices, Side::B) => matrices.t().into(),
        }
    }
}

impl Operand {
    pub(super) fn upload(
        device: &Device,
        (input, orientation): (&Input, Orientation),
        element: ElementType,
        sparsity: Sparsity,
        other: Option<&Self>,
    ) -> Result<Self, Failure> {
        let mut input = input.clone();
        let scale = split_scale(
            &mut input.tensor,
            orientation,
            element,
            other.and_then(|it| it.scale.as_ref()),
        );
        let scale = input.named(scale).or_refuse()?;
        let (matrix, strided) = if element::is_packed(element) {
            with_type!(element, [s4, u4, bin1], |T| pack::<T>(device, &input, orientation)?)
        } else {
            (input.upload_as(device, element::stored(element))?, input.strided())
        };
        let (k, strided) = (input.tensor.shape()[orientation.k_axis()], orientation.apply(strided));
        let matrix = Uploaded::Elements(matrix);
        Ok(Self { label: input.label, orientation, strided, scale, matrix, element, k, sparsity })
    }

    /// For a weight that the kernel decodes to this `element` type.
    pub(super) fn upload_quantised(
        device: &Device,
        (input, orientation): (&Input, Orientation),
        element: ElementType,
    ) -> Result<Self, Failure> {
        let matrix = Uploaded::Quantised(weight(input, input.tensor.upload_quantised(device))?);
        Ok(Self::of(matrix, Strided::dense(input.tensor.shape()), (input, orientation), element))
    }

    /// For either operand of a block-scaled product.
    pub(super) fn upload_block_scaled(
        device: &Device,
        (input, orientation): (&Input, Orientation),
    ) -> Result<Self, Failure> {
        let (matrix, strided) = match input.tensor.quantisation() {
            None => (Uploaded::Activations(input.upload(device)?), input.strided()),
            Some(_) => {
                let matrix = weight(input, input.tensor.upload_block_scaled(device))?;
                (Uploaded::BlockScaled(matrix), Strided::dense(input.tensor.shape()))
            }
        };
        Ok(Self::of(matrix, strided, (input, orientation), ElementType::E4m3))
    }

    fn of(
        matrix: Uploaded,
        strided: Strided,
        (input, orientation): (&Input, Orientation),
        element: ElementType,
    ) -> Self {
        let (label, k) = (input.label.clone(), input.tensor.shape()[orientation.k_axis()]);
        let (strided, sparsity) = (orientation.apply(strided), Sparsity::Dense);
        Self { label, orientation, strided, scale: None, matrix, element, k, sparsity }
    }

    pub(super) fn part(&self, launch: &tensor::Part) -> Result<Part<'_>, Failure> {
        let (offset, layout) = self.strided.window(launch);
        let view = match (&self.matrix, self.orientation.side) {
            (Uploaded::Elements(matrix), _) => matrix.view_as(offset, layout)?,
            (Uploaded::Quantised(weight), Side::A) => return Ok(Part::InPlace(weight.into())),
            (Uploaded::Quantised(weight), Side::B) => return Ok(Part::InPlace(weight.t().into())),
            (Uploaded::BlockScaled(weight), Side::A) => return Ok(Part::InPlace(weight.into())),
            (Uploaded::BlockScaled(weight), Side::B) => {
                return Ok(Part::InPlace(weight.t().into()));
            }
            (Uploaded::Activations(floats), side) => {
                let floats = floats
                    .view_as(offset, if side == Side::A { layout } else { layout.transposed() })?;
                return Ok(Part::BlockScaled(
                    BlockScaledMatrix::quantise(floats, ScaleBlock::Row)?,
                    side,
                ));
            }
        };
        let compressed = match self.sparsity {
            Sparsity::Dense => return Ok(Part::InPlace(self.unpacked(view)?)),
            Sparsity::Compress => SparseMatrix::compress_any(view),
            Sparsity::Prune => SparseMatrix::prune_any(view),
        };
        compressed.map(Part::Compressed).map_err(|error| self.explain(error, launch))
    }

    fn unpacked<'a>(&self, view: AnyMatrixRef<'a>) -> Result<Multiplicand<'a>, DeviceError> {
        Ok(match self.orientation.side {
            _ if !element::is_packed(self.element) => view.into(),
            Side::A => view.packed_as(self.element, self.k)?.into(),
            Side::B => view.t().packed_as(self.element, self.k)?.t().into(),
        })
    }

    /// Says where a matrix is not 2:4 in the terms of its file and of this program's flags.
    fn explain(&self, error: falchion::Error, launch: &tensor::Part) -> Failure {
        let falchion::Error::NotSparse { batch, row, column, .. } = error else {
            return error.into();
        };
        let matrix = match &launch.index_in(&self.strided.batch(), batch)[..] {
            [] => String::new(),
            [index] => format!("matrix {index}, "),
            index => format!("matrix [{}], ", index.iter().join(", ")),
        };
        Failure::Refused(anyhow!(
            "{}{} is not 2:4 sparse: the group of four at {matrix}row {row}, column {column} has \
             more than two non-zeros; --prune keeps the two largest of each group",
            self.label,
            if self.orientation.transpose { ", once transposed," } else { "" },
        ))
    }
}

/// A fault of the device is not one of the `input`.
fn weight<W>(input: &Input, uploaded: Result<W, WeightError>) -> Result<W, Failure> {
    match uploaded {
        Err(WeightError::Device(error)) => Err(error.into()),
        outcome => input.named(outcome).or_refuse(),
    }
}

/// Takes out of a tensor what the epilogue is to put back: the powers of two that fit it to an
/// 8-bit float, or else its checkpoint's scale, so that the codes are multiplied as they are.
fn split_scale(
    tensor: &mut Tensor,
    orientation: Orientation,
    element: ElementType,
    of_other_operand: Option<&Scale>,
) -> falchion_formats::Result<Option<Scale>> {
    if element.is_complex() {
        return Ok(None);
    }
    if element::is_fp8(element) && tensor.dtype().element_type() != Some(element) {
        // Conversion saturates.
        let largest = with_type!(element, [e4m3, e5m2], |T| f64::MAX.convert::<T>().convert());
        // The epilogue multiplies the two operands' scales in f32, which must not underflow.
        let others = of_other_operand.iter().flat_map(|it| it.values()).filter(|&&it| it > 0.0);
        let least = (f64::from(f32::MIN_POSITIVE) / others.fold(1f64, |least, &it| least.min(it)))
            .log2()
            .ceil()
            .exp2();
        return tensor.normalise(orientation.k_axis(), largest, least).map(Some);
    }
    Ok(if scale_varies_along_k(tensor, orientation) { None } else { tensor.take_scale() })
}

/// Uploads words, each of which holds neighbours along k, and gives where they lie.
fn pack<T: SubByte>(
    device: &Device,
    input: &Input,
    orientation: Orientation,
) -> Result<(AnyMatrix, Strided), Failure> {
    let (k_axis, mut shape) = (orientation.k_axis(), input.tensor.shape().to_vec());
    let (k, bits) = (shape.remove(k_axis), T::TYPE.bits());
    shape.push(element::words(T::TYPE, k));
    let mut axes = Strided::dense(&shape).to_vec();
    axes[k_axis..].rotate_right(1);

    let len: usize = shape.iter().product();
    let no_room = |()| anyhow!("there is no room to pack {}", input.label);
    let mut words = bytemuck::try_zeroed_vec::<u32>(len).map_err(no_room).or_refuse()?;
    let word_bits = u32::BITS as usize;
    let mut bit_strides = axes.iter().map(|it| it.stride.saturating_mul(word_bits)).collect_vec();
    bit_strides[k_axis] = bits;
    let read = input.tensor.scatter(&bit_strides, |bit, value: T| {
        words[bit / word_bits] |= u32::from(value.to_bits()) << (bit % word_bits);
    });
    input.named(read).or_refuse()?;
    Ok((device.upload(&words, (1, len))?.erase(), axes.into_iter().collect()))
}
