//! Reads a tensor's values, converted.

use crate::{
    Error, Order, Quantisation, Result, Tensor,
    entry::Entry,
    format::{ByteOrder, npz::Archive},
    strides::{Offsets, broadcast_strides},
    tensor::Source,
};
use bytemuck::{Zeroable, cast_slice_mut};
use falchion_numeric::{Complex, Number, Real};
use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

/// Few enough that a part is still in the cache when it is used.
const PART_LEN: usize = 1 << 15;

impl Tensor {
    /// Its values in row-major order.
    ///
    /// A float type rounds each once, to nearest with ties to even. A value that overflows it, or
    /// that an integer type lacks, is an error that gives its index.
    pub fn read<T: Number>(&self) -> Result<Vec<T>> {
        let mut values = zeroed(self.len())?;
        self.scatter(&Order::RowMajor.strides(self.shape()), |at, value| values[at] = value)?;
        Ok(values)
    }

    /// Gives `visit` each value, as [`read`](Self::read) converts it, with its offset under these
    /// `strides`. A stride of zero brings all the values along an axis to one offset.
    ///
    /// # Panics
    /// Unless there is a stride for each axis.
    pub fn scatter<T: Number>(
        &self,
        strides: &[usize],
        mut visit: impl FnMut(usize, T),
    ) -> Result<()> {
        let mut offsets = Offsets::new(self.shape(), self.order(), strides);
        self.read_parts(|_, part| {
            part.iter().for_each(|&value| visit(offsets.advance(), value));
            Ok(())
        })
    }

    /// Folds each line along `axis` into one value, which starts as zero. They are in row-major
    /// order, and there are none for an empty tensor.
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn fold_lines<T: Number, A: Zeroable + Copy>(
        &self,
        axis: usize,
        mut fold: impl FnMut(A, T) -> A,
    ) -> Result<Vec<A>> {
        let mut shape = self.shape().to_vec();
        let length = std::mem::replace(&mut shape[axis], 1);
        let mut lines = zeroed(self.len().checked_div(length).unwrap_or(0))?;
        self.scatter(&broadcast_strides(&shape), |at, value| lines[at] = fold(lines[at], value))?;
        Ok(lines)
    }

    /// Gives `take` the values, as [`read`](Self::read) converts them, a part at a time and in the
    /// file's own [`order`](Self::order). With each part comes the position of its first.
    pub fn read_parts<T: Number, E: From<Error>>(
        &self,
        take: impl FnMut(usize, &[T]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_parts_of(self, take)
    }

    /// An error gives an index of the `whole`, each of whose elements is one of these or two.
    fn read_parts_of<T: Number, E: From<Error>>(
        &self,
        whole: &Self,
        mut take: impl FnMut(usize, &[T]) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_verbatim =
            self.dtype().element_type() == Some(T::TYPE) && self.scales().next().is_none();
        let mut opened = self.source.open()?;
        let mut decoder = Decoder::new(self, opened.data(self.header.offset)?);
        let mut values = vec![T::zeroed(); PART_LEN.min(self.len())];
        for first in (0..self.len()).step_by(PART_LEN) {
            let part = &mut values[..PART_LEN.min(self.len() - first)];
            if is_verbatim {
                decoder.fill(cast_slice_mut(part))?;
            } else {
                let entries = decoder.entries(part.len())?;
                for (position, (value, entry)) in (first..).zip(part.iter_mut().zip(entries)) {
                    *value = entry.convert().ok_or_else(|| Error::DoesNotFit {
                        value: entry.to_string(),
                        index: whole
                            .order()
                            .index(whole.shape(), position / (self.len() / whole.len())),
                        element: T::TYPE,
                    })?;
                }
            }
            take(first, part)?;
        }
        Ok(decoder.finish()?)
    }

    /// As [`read_parts`](Self::read_parts), for complex numbers. A real one gets an imaginary part of zero.
    pub fn read_complex_parts<T: Real, E: From<Error>>(
        &self,
        mut take: impl FnMut(usize, &[Complex<T>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut take = |first, values: &mut dyn Iterator<Item = [T; 2]>| {
            take(first, &Vec::from_iter(values.map(|[re, im]| Complex::new(re, im))))
        };
        let Some(dtype) = self.dtype().part().filter(|_| self.scales().next().is_none()) else {
            return self.read_parts(|first, reals| {
                take(first, &mut reals.iter().map(|&it| [it, T::ZERO]))
            });
        };
        // The two parts are one more axis, which varies fastest.
        let mut reals = self.clone();
        let axis = if self.order() == Order::RowMajor { self.shape().len() } else { 0 };
        reals.header.dtype = dtype;
        reals.header.shape.insert(axis, 2);
        reals.read_parts_of(self, |first, parts| {
            take(first / 2, &mut parts.as_chunks().0.iter().copied())
        })
    }
}

fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes })
}

enum Opened<'a> {
    File(File),
    Member(Archive, &'a str),
    Decoded(&'a Quantisation),
}

impl Source {
    fn open(&self) -> Result<Opened<'_>> {
        Ok(match self {
            Self::File(path) => Opened::File(File::open(path)?),
            Self::Member { archive, name } => Opened::Member(Archive::open(archive)?, name),
            Self::Decoded(quantisation) => Opened::Decoded(quantisation),
        })
    }
}

impl Opened<'_> {
    /// The bytes from `offset` on.
    fn data(&mut self, offset: u64) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::File(file) => {
                file.seek(SeekFrom::Start(offset))?;
                Box::new(file)
            }
            Self::Member(archive, name) => {
                let mut member = archive.member(name)?;
                io::copy(&mut (&mut member).take(offset), &mut io::sink())?;
                Box::new(member)
            }
            Self::Decoded(quantisation) => quantisation.values()?,
        })
    }
}

/// All of reading that does not depend on the type that is wanted.
struct Decoder<'a> {
    tensor: &'a Tensor,
    data: Box<dyn Read + 'a>,
    scales: Vec<(&'a [f64], Offsets)>,
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

impl<'a> Decoder<'a> {
    fn new(tensor: &'a Tensor, data: Box<dyn Read + 'a>) -> Self {
        let offsets =
            |shape| Offsets::new(tensor.shape(), tensor.order(), &broadcast_strides(shape));
        let scales = tensor.scales().map(|it| (it.values(), offsets(it.shape()))).collect();
        Self { tensor, data, scales, bytes: Vec::new(), entries: Vec::new() }
    }

    /// Fills `bytes` with the next entries, little-endian.
    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.data.read_exact(bytes)?;
        if self.tensor.header.byte_order == ByteOrder::Big {
            bytes.chunks_exact_mut(self.tensor.dtype().bytes()).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// The next `count` entries, scaled.
    fn entries(&mut self, count: usize) -> Result<&[Entry]> {
        let (dtype, mut bytes) = (self.tensor.dtype(), std::mem::take(&mut self.bytes));
        bytes.resize(count * dtype.bytes(), 0);
        self.fill(&mut bytes)?;
        Entry::decode(dtype, &bytes, &mut self.entries)?;
        self.bytes = bytes;
        for (factors, offsets) in &mut self.scales {
            for entry in &mut self.entries {
                *entry = Entry::Real(entry.nearest::<f64>() * factors[offsets.advance()]);
            }
        }
        Ok(&self.entries)
    }

    /// An archive tests a member's checksum only at its end.
    fn finish(mut self) -> Result<()> {
        if matches!(self.tensor.source, Source::Member { .. }) {
            io::copy(&mut self.data, &mut io::sink())?;
        }
        Ok(())
    }
}
