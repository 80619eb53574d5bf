//! Brings A and B from their files to the device, in the form that the library multiplies.

use super::{
    batches::{Launch, Strided, Window},
    input::Input,
    shapes::{Orientation, Side},
};
use crate::{
    element::{self, with_type},
    failure::{Failure, OrFailure},
    uploaded::Uploaded,
};
use anyhow::anyhow;
use falchion::{
    Device, DeviceError, Element, ElementType, Matrix, Multiplicand, Number, SparseElement,
    SparseMatrix, SubByte, bf16, bin1, e4m3, e5m2, half_t, s4, u4,
};
use falchion_formats::{Order, Scale, Tensor};
use itertools::Itertools;
use std::marker::PhantomData;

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
    form: Box<dyn Form>,
}

impl Operand {
    pub(super) fn upload(
        device: &Device,
        (input, orientation): (&Input, Orientation),
        element: ElementType,
        sparsity: Sparsity,
    ) -> Result<Self, Failure> {
        let mut input = input.clone();
        let scale = split_scale(&mut input.tensor, orientation, element);
        let scale = input.named(scale).or_refuse()?;
        let mut strided = orientation.apply(input.strided());
        let form: Box<dyn Form> = if sparsity != Sparsity::Dense {
            with_type!(element, [half_t, bf16, e4m3, e5m2, i8, u8], |T| {
                Box::new(Sparse::<T> { dense: input.upload(device)?, sparsity })
            })
        } else if element::is_packed(element) {
            with_type!(element, [s4, u4, bin1], |T| {
                let packed;
                (packed, strided) = Packed::<T>::upload(device, &input, orientation)?;
                Box::new(packed)
            })
        } else {
            with_type!(
                element::stored(element),
                [half_t, bf16, f32, f64, e4m3, e5m2, i8, u8],
                |T| Box::new(input.upload::<T>(device)?)
            )
        };
        Ok(Self { label: input.label, orientation, strided, scale, form })
    }

    /// The matrices that one launch multiplies.
    pub(super) fn part(&self, launch: &Launch) -> Result<Box<dyn Uploaded + '_>, Failure> {
        self.form.part(self.strided.window(launch)).map_err(|error| self.explain(error, launch))
    }

    /// Says where a matrix is not 2:4 in the terms of its file and of this program's flags.
    fn explain(&self, error: falchion::Error, launch: &Launch) -> Failure {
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

/// Takes out of a tensor what the epilogue is to put back: the powers of two that fit it to an
/// 8-bit float, or else its checkpoint's scale, so that the codes are multiplied as they are.
fn split_scale(
    tensor: &mut Tensor,
    orientation: Orientation,
    element: ElementType,
) -> falchion_formats::Result<Option<Scale>> {
    let stays = scale_varies_along_k(tensor, orientation) || element == ElementType::B1;
    if element::is_fp8(element) && (stays || tensor.dtype().element_type() != Some(element)) {
        // Conversion saturates.
        let largest = with_type!(element, [e4m3, e5m2], |T| f64::MAX.convert::<T>().convert());
        return tensor.normalise(orientation.k_axis(), largest).map(Some);
    }
    Ok(if stays { None } else { tensor.take_scale() })
}

/// An operand's memory, with its type and form erased.
trait Form {
    fn part(&self, window: Window) -> Result<Box<dyn Uploaded + '_>, falchion::Error>;
}

impl<T: Element> Form for Matrix<T> {
    fn part(&self, window: Window) -> Result<Box<dyn Uploaded + '_>, falchion::Error> {
        Ok(Box::new(Multiplicand::from(self.view_as(window.offset, window.layout)?)))
    }
}

/// It is compressed for each launch, since a [`SparseMatrix`] has no views of its batch.
struct Sparse<T> {
    dense: Matrix<T>,
    sparsity: Sparsity,
}

impl<T: SparseElement> Form for Sparse<T> {
    fn part(&self, window: Window) -> Result<Box<dyn Uploaded + '_>, falchion::Error> {
        let dense = self.dense.view_as(window.offset, window.layout)?;
        Ok(Box::new(match self.sparsity {
            Sparsity::Prune => SparseMatrix::prune(dense)?,
            _ => SparseMatrix::compress(dense)?,
        }))
    }
}

/// Words, each of which holds neighbours along k.
struct Packed<T> {
    words: Matrix<u32>,
    k: usize,
    side: Side,
    element: PhantomData<T>,
}

impl<T: SubByte> Packed<T> {
    /// Also gives where the words lie.
    fn upload(
        device: &Device,
        input: &Input,
        orientation: Orientation,
    ) -> Result<(Self, Strided), Failure> {
        let (k_axis, mut shape) = (orientation.k_axis(), input.tensor.shape().to_vec());
        let (k, bits) = (shape.remove(k_axis), T::TYPE.bits());
        shape.push(element::words(T::TYPE, k));
        let Strided(mut axes) = Strided::dense(&shape, Order::RowMajor);
        axes[k_axis..].rotate_right(1);

        let len: usize = shape.iter().product();
        let no_room = |()| anyhow!("there is no room to pack {}", input.label);
        let mut words = bytemuck::try_zeroed_vec::<u32>(len).map_err(no_room).or_refuse()?;
        let word_bits = u32::BITS as usize;
        let mut bit_strides =
            axes.iter().map(|it| it.stride.saturating_mul(word_bits)).collect_vec();
        bit_strides[k_axis] = bits;
        let read = input.tensor.scatter(&bit_strides, |bit, value: T| {
            words[bit / word_bits] |= u32::from(value.to_bits()) << (bit % word_bits);
        });
        input.named(read).or_refuse()?;
        let words = device.upload(&words, (1, len))?;
        let packed = Self { words, k, side: orientation.side, element: PhantomData };
        Ok((packed, orientation.apply(Strided(axes))))
    }

    fn multiplicand(&self, window: Window) -> Result<Multiplicand<'_>, DeviceError> {
        let words = self.words.view_as(window.offset, window.layout)?;
        Ok(match self.side {
            Side::A => words.packed::<T>(self.k)?.into(),
            Side::B => words.t().packed::<T>(self.k)?.t().into(),
        })
    }
}

impl<T: SubByte> Form for Packed<T> {
    fn part(&self, window: Window) -> Result<Box<dyn Uploaded + '_>, falchion::Error> {
        Ok(Box::new(self.multiplicand(window)?))
    }
}
