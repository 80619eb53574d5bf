//! Opens an array by its header, and reads its entries later, converted.

use super::{
    entry::{Converted, FromEntry, extremes},
    location::{Location, has_extension},
    npy, safetensors,
    scalar::{ByteOrder, Scalar},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

/// What a file says about one array.
#[derive(Debug, PartialEq)]
pub(super) struct Header {
    pub(super) scalar: Scalar,
    pub(super) byte_order: ByteOrder,
    pub(super) extents: Vec<usize>,
    /// Whether the first index varies fastest.
    pub(super) fortran_order: bool,
    /// Where in the file the entries start.
    pub(super) offset: u64,
}

impl Header {
    /// The size of the entries, or `None` if that overflows.
    fn bytes(&self) -> Option<usize> {
        // As in NumPy, an extent of zero does not excuse the others.
        let mut others = self.extents.iter().filter(|&&extent| extent > 0);
        let size = others.try_fold(self.scalar.bytes(), |size, &extent| size.checked_mul(extent));
        let size = size.filter(|&size| isize::try_from(size).is_ok())?;
        Some(if self.extents.contains(&0) { 0 } else { size })
    }

    /// The index of the entry at this position in the file.
    fn index(&self, mut position: usize) -> Vec<usize> {
        let (rank, mut index) = (self.extents.len(), self.extents.clone());
        for step in 0..rank {
            let axis = if self.fortran_order { step } else { rank - 1 - step };
            (position, index[axis]) =
                (position / self.extents[axis], position % self.extents[axis]);
        }
        index
    }
}

/// An array whose header has been read, and agrees with the size of its file.
#[derive(Debug)]
pub(crate) struct Input {
    label: String,
    file: File,
    header: Header,
    len: usize,
}

impl Input {
    /// Opens `x.npy`, `x.safetensors` or `model.safetensors:tensor.name` as the operand `role`.
    pub(crate) fn open(role: &str, argument: &Path) -> Result<Self> {
        let label = format!("{role} ({})", argument.display());
        let context = format!("cannot read {label}");
        Self::open_at(label, &Location::find(argument)).context(context)
    }

    fn open_at(label: String, location: &Location) -> Result<Self> {
        // Asked before opening, which would wait for ever on a pipe without a writer.
        let metadata = fs::metadata(&location.path)?;
        ensure!(metadata.is_file(), "it is not a regular file");
        let mut file = File::open(&location.path)?;
        let header = read_header(&mut file, location)?;
        let promised = header.bytes().context("its header gives an impossibly large shape")?;
        let present = metadata.len().saturating_sub(header.offset);
        ensure!(
            promised as u64 <= present,
            "it is truncated: its header promises {promised} bytes of data, and {present} follow"
        );
        Ok(Self { label, file, len: promised / header.scalar.bytes(), header })
    }

    /// The operand and its file, for messages.
    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn scalar(&self) -> Scalar {
        self.header.scalar
    }

    pub(crate) fn extents(&self) -> &[usize] {
        &self.header.extents
    }

    /// The entries, with the last index varying fastest. A float type rounds them, and an integer
    /// type refuses any that it does not have.
    pub(crate) fn read<T: FromEntry>(&self) -> Result<Vec<T>> {
        let stored = self.convert().with_context(|| format!("cannot read {}", self.label))?;
        Ok(if self.header.fortran_order { to_c_order(&stored, self.extents()) } else { stored })
    }

    fn convert<T: FromEntry>(&self) -> Result<Vec<T>> {
        const ENTRIES_PER_READ: usize = 1 << 16;
        let Header { scalar, byte_order, offset, .. } = self.header;
        let (target, [least, greatest]) = (T::TYPE, extremes::<T>());
        let mut file = &self.file;
        file.seek(SeekFrom::Start(offset))?;
        let mut values = Vec::new();
        values.try_reserve_exact(self.len)?;
        let mut buffer = Vec::new();
        let mut overflows = 0usize;
        while values.len() < self.len {
            buffer.resize((self.len - values.len()).min(ENTRIES_PER_READ) * scalar.bytes(), 0);
            file.read_exact(&mut buffer)?;
            for bytes in buffer.chunks_exact(scalar.bytes()) {
                let entry = scalar.decode(bytes, byte_order);
                values.push(match T::from_entry(entry) {
                    Converted::Fits(value) => value,
                    Converted::Overflows(value) => {
                        overflows += 1;
                        value
                    }
                    Converted::Misfit => bail!(
                        "it holds {entry} at {:?}, and {target} has only the whole numbers \
                         from {least} to {greatest}",
                        self.header.index(values.len())
                    ),
                });
            }
        }
        if overflows > 0 {
            let fate =
                if greatest.is_finite() { format!("±{greatest}") } else { "infinite".into() };
            let label = &self.label;
            crate::failure::remark!(
                "warning: {overflows} of the values in {label} became {fate} in {target}"
            );
        }
        Ok(values)
    }
}

/// Goes by content where a format has a signature, since `numpy.save` accepts any open file.
fn read_header(file: &mut File, location: &Location) -> Result<Header> {
    let mut start = Vec::new();
    file.take(9).read_to_end(&mut start)?;
    file.rewind()?;
    if start.starts_with(npy::MAGIC) {
        ensure!(location.tensor.is_none(), "a .npy file holds one array; leave out the name");
        return npy::read_header(file);
    }
    if start.get(8) == Some(&b'{') || has_extension(&location.path, "safetensors") {
        return safetensors::read_header(file, location.tensor.as_deref());
    }
    match start[..] {
        [] => bail!("it is empty"),
        [b'P', b'K', ..] => bail!("it is a zip archive (.npz or .pt); save the array as .npy"),
        _ => bail!("it is neither a .npy nor a .safetensors file"),
    }
}

/// Reads the next `length` bytes of a header.
pub(super) fn read_header_bytes(file: &mut impl Read, length: usize) -> Result<Vec<u8>> {
    // Grows with what is there, so a length that lies allocates nothing.
    let mut bytes = Vec::new();
    io::copy(&mut file.take(length as u64), &mut bytes)?;
    ensure!(bytes.len() == length, "it is truncated: it ends inside its header");
    Ok(bytes)
}

fn to_c_order<T: Copy>(fortran: &[T], extents: &[usize]) -> Vec<T> {
    let source = |mut position: usize| {
        extents.iter().rev().fold(0, |source, &extent| {
            let index = position % extent;
            position /= extent;
            source * extent + index
        })
    };
    (0..fortran.len()).map(|position| fortran[source(position)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fortran_order_is_undone() {
        assert_eq!(to_c_order(&[11, 21, 12, 22, 13, 23], &[2, 3]), [11, 12, 13, 21, 22, 23]);
        assert_eq!(to_c_order(&[0, 1, 2, 3, 4, 5, 6, 7], &[2, 2, 2]), [0, 4, 2, 6, 1, 5, 3, 7]);
        assert!(to_c_order::<u8>(&[], &[3, 0]).is_empty());
    }
}
