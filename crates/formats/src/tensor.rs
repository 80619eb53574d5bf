//! A tensor that is still in its file.

use crate::{
    Checkpoint, Dtype, Error, Order, Result, Scale,
    format::{Format, Header, npy},
    location,
};
use std::path::{Path, PathBuf};

/// Where a tensor's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(PathBuf),
    Member { archive: PathBuf, name: String },
}

/// A tensor whose header has been read, and agrees with the size of its file.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(crate) source: Source,
    pub(crate) header: Header,
    /// From the checkpoint.
    pub(crate) scale: Option<Scale>,
    /// From [`normalise`](Self::normalise).
    pub(crate) normalisers: Vec<Scale>,
}

impl Tensor {
    /// Opens `PATH:NAME`, where the path is that of a [`Checkpoint`], or a file of one tensor.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        match location::split(location.as_ref(), Path::exists) {
            (path, Some(name)) => Checkpoint::open(path)?.tensor(name),
            (path, None) if !path.is_dir() && Format::of(path)? == Format::Npy => {
                Ok(Self::new(Source::File(path.into()), npy::header(path)?))
            }
            (path, None) => Checkpoint::open(path)?.only(),
        }
    }

    pub(crate) fn new(source: Source, header: Header) -> Self {
        Self { source, header, scale: None, normalisers: Vec::new() }
    }

    /// The type of its entries, before any scale.
    pub fn dtype(&self) -> Dtype {
        self.header.dtype
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// How its entries lie in the file.
    pub fn order(&self) -> Order {
        self.header.order
    }

    /// The count of its entries.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes untyped entries as `dtype`, which must be one of their [`Dtype::candidates`]. A
    /// tensor whose file names its type is left as it is.
    pub fn assume(mut self, dtype: Option<Dtype>) -> Result<Self> {
        let candidates = self.dtype().candidates();
        if !candidates.is_empty() {
            let named = dtype.filter(|dtype| candidates.contains(dtype));
            self.header.dtype = named.ok_or(Error::Untyped(self.dtype()))?;
        }
        Ok(self)
    }
}
