//! A tensor that is still in its file.

use crate::{Dtype, Error, Order, Quantisation, Result, Scale, format::Header};
use std::{path::PathBuf, sync::Arc};

/// Where a tensor's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(PathBuf),
    Member { archive: PathBuf, name: String },
    Decoded(Arc<Quantisation>),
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
    pub(crate) fn new(source: Source, header: Header) -> Self {
        Self { source, header, scale: None, normalisers: Vec::new() }
    }

    /// The type of its entries, before any scale. It is `F32` if they are [decoded](Self::quantisation).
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

    /// How it is stored, if reading decodes it. Its shape then ends with n and k, whatever its file's is.
    pub fn quantisation(&self) -> Option<&Quantisation> {
        match &self.source {
            Source::Decoded(quantisation) => Some(quantisation),
            _ => None,
        }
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

/// Scales.
impl Tensor {
    /// The scale that the checkpoint has for it, such as `weight_scale` beside an fp8 `weight`.
    pub fn scale(&self) -> Option<&Scale> {
        self.scale.as_ref()
    }

    /// Leaves the scale to the caller, so that reading gives the codes.
    pub fn take_scale(&mut self) -> Option<Scale> {
        self.scale.take()
    }

    /// Divides each line along `axis` by the least power of two that brings its finite magnitudes
    /// within `limit`, so that a narrow float type keeps all that it can of them. This reads the
    /// tensor once, and gives those powers, each of which is a normal `f32`, and not below `least`.
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn normalise(&mut self, axis: usize, limit: f64, least: f64) -> Result<Scale> {
        let power = |largest: f64| {
            let exponent = if largest == 0.0 { 0.0 } else { (largest / limit).log2().ceil() };
            2f64.powi((exponent as i32).clamp(f32::MIN_EXP - 1, f32::MAX_EXP - 1)).max(least)
        };
        let mut values = self.fold_lines(axis, |largest: f64, value: f64| {
            if value.is_finite() { largest.max(value.abs()) } else { largest }
        })?;
        values.iter_mut().for_each(|largest| *largest = power(*largest));
        let mut shape = self.shape().to_vec();
        shape[axis] = 1;
        if self.is_empty() {
            (shape, values) = (vec![1; shape.len()], vec![1.0]);
        }
        let inverses = values.iter().map(|power| power.recip()).collect();
        self.normalisers.push(Scale { name: None, shape: shape.clone(), values: inverses });
        Ok(Scale { name: None, shape, values })
    }

    /// All that reading multiplies by.
    pub(crate) fn scales(&self) -> impl Iterator<Item = &Scale> {
        self.scale.iter().chain(&self.normalisers)
    }

    /// Takes the tensor `factors`, of this `name`, as one scale for all or one for each row.
    pub(crate) fn with_scale(self, name: &str, factors: &Self) -> Result<Self> {
        // Integer scales are exponents.
        if factors.dtype().is_integer() {
            return Err(Error::Quantised { evidence: name.into() });
        }
        let found = factors.shape();
        let unsupported = || Error::UnsupportedScale { name: name.into(), shape: found.into() };
        let shape = Scale::shape_for(found, self.shape()).ok_or_else(unsupported)?;
        let scale = Scale { name: Some(name.into()), shape, values: factors.read()? };
        Ok(Self { scale: Some(scale), ..self })
    }
}
