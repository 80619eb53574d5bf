//! Writes an array in the format that its file name asks for.

use super::{Destination, location::has_extension, npy, safetensors};
use anyhow::{Result, bail};
use falchion::{Element, ElementType};
use std::path::Path;

const _: () = assert!(cfg!(target_endian = "little"), "entries are written as they lie in memory");

#[derive(Clone, Copy, Debug)]
enum Format {
    Npy,
    Safetensors,
}

/// An array file that is yet to be written.
#[derive(Debug)]
pub(crate) struct Output {
    destination: Destination,
    format: Format,
}

impl Output {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let format = if has_extension(path, "npy") {
            Format::Npy
        } else if has_extension(path, "safetensors") {
            Format::Safetensors
        } else {
            bail!("the output ({}) must end in .npy or .safetensors", path.display());
        };
        Ok(Self { destination: Destination::new(path)?, format })
    }

    /// Whether the format has this type.
    pub(crate) fn holds(&self, element: ElementType) -> bool {
        match self.format {
            Format::Npy => npy::descr(element).is_some(),
            Format::Safetensors => safetensors::dtype(element).is_some(),
        }
    }

    /// Writes `values`, in which the last index varies fastest.
    pub(crate) fn write<T: Element>(&self, extents: &[usize], values: &[T]) -> Result<()> {
        let data: &[u8] = bytemuck::cast_slice(values);
        let header = match self.format {
            Format::Npy => npy::header(T::TYPE, extents)?,
            Format::Safetensors => safetensors::header(T::TYPE, extents, data.len())?,
        };
        self.destination.write(&[&header, data])
    }
}
