//! Writes a tensor in the format that its file's name asks for.

use crate::{
    Destination, Dtype, Error, Result,
    destination::{Draft, Replacement},
    format::{data_bytes, has_extension, npy, safetensors},
};
use falchion_numeric::{Number, TypeTraits, bf16, half_t};
use std::path::Path;

#[derive(Clone, Copy, Debug)]
enum Format {
    Npy,
    Safetensors,
}

/// A .npy or safetensors file that is to hold one tensor. In the latter it is named `D`.
#[derive(Clone, Debug)]
pub struct Output {
    destination: Destination,
    format: Format,
}

impl Output {
    /// Checks that the file can be written. It may hold one tensor already, but no more, and may
    /// not be part of a sharded checkpoint.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let destination = Destination::checked(path, Replacement::Tensor)?;
        if has_extension(path, "npy") {
            Ok(Self { destination, format: Format::Npy })
        } else if has_extension(path, "safetensors") {
            Ok(Self { destination, format: Format::Safetensors })
        } else {
            Err(Error::UnknownExtension)
        }
    }

    /// Whether the format has this type.
    pub fn holds(&self, dtype: Dtype) -> bool {
        match self.format {
            Format::Npy => npy::descr(dtype).is_some(),
            Format::Safetensors => safetensors::dtype(dtype).is_some(),
        }
    }

    /// Starts to write a tensor. The file stays as it is until [`Writer::finish`].
    pub fn begin(&self, dtype: Dtype, shape: &[usize]) -> Result<Writer> {
        let needed = data_bytes(dtype, shape)? / dtype.bytes();
        let preamble = match self.format {
            Format::Npy => npy::preamble(dtype, shape)?,
            Format::Safetensors => safetensors::preamble(dtype, shape)?,
        };
        let mut draft = self.destination.draft()?;
        draft.write_all(&preamble)?;
        Ok(Writer { draft, dtype, written: 0, needed })
    }
}

/// A tensor that is being written, in row-major order.
#[derive(Debug)]
#[must_use = "the file is not replaced until `finish`"]
pub struct Writer {
    draft: Draft,
    dtype: Dtype,
    written: usize,
    needed: usize,
}

impl Writer {
    /// Appends values. Those of another type than the file's go through [`Number::convert`], which
    /// takes a file of `I8`, `U8`, `I32`, `I64` or a float of 16 bits or more.
    pub fn write<T: Number>(&mut self, values: &[T]) -> Result<()> {
        match self.dtype {
            dtype if dtype.element_type() == Some(T::TYPE) => self.append(values),
            Dtype::I8 => self.append_as::<i8>(values),
            Dtype::U8 => self.append_as::<u8>(values),
            Dtype::I32 => self.append_as::<i32>(values),
            Dtype::I64 => self.append_as::<i64>(values),
            Dtype::F16 => self.append_as::<half_t>(values),
            Dtype::Bf16 => self.append_as::<bf16>(values),
            Dtype::F32 => self.append_as::<f32>(values),
            Dtype::F64 => self.append_as::<f64>(values),
            other => Err(Error::Unwritable(other)),
        }
    }

    /// Appends values that have the file's own type, which may be complex.
    pub fn write_verbatim<T: TypeTraits>(&mut self, values: &[T]) -> Result<()> {
        match self.dtype.element_type() == Some(T::TYPE) {
            true => self.append(values),
            false => Err(Error::Unwritable(self.dtype)),
        }
    }

    /// Replaces the file, if all of the tensor has been given.
    pub fn finish(self) -> Result<()> {
        let Self { written: found, needed, .. } = self;
        if found == needed {
            self.draft.commit()
        } else {
            Err(Error::WrongLength { found, needed })
        }
    }

    fn append_as<U: Number>(&mut self, values: &[impl Number]) -> Result<()> {
        self.append(&values.iter().map(|value| value.convert()).collect::<Vec<U>>())
    }

    fn append<T: TypeTraits>(&mut self, values: &[T]) -> Result<()> {
        self.draft.write_all(bytemuck::cast_slice(values))?;
        self.written += values.len();
        Ok(())
    }
}
