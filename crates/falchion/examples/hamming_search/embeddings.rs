//! Reads embeddings from a file, and keeps one bit of each value: whether it is above zero.

use anyhow::{Context, Result, bail, ensure};
use falchion::pack_bools;
use falchion_formats::{Dtype, Order, Tensor};

/// At least one row, of at least one bit.
pub(crate) struct Embeddings {
    pub(crate) words: Vec<u32>,
    pub(crate) rows: usize,
    pub(crate) bits: usize,
}

impl Embeddings {
    /// From a file of one matrix, or from `FILE:NAME`.
    pub(crate) fn read(location: &str) -> Result<Self> {
        let read = || Self::binarise(&Tensor::open(location)?);
        read().with_context(|| format!("cannot read {location}"))
    }

    pub(crate) fn row_words(&self) -> usize {
        self.bits.div_ceil(32)
    }

    fn binarise(tensor: &Tensor) -> Result<Self> {
        let shape = tensor.shape();
        let &[rows, bits] = shape else { bail!("its shape is {shape:?}, not a matrix's") };
        ensure!(!tensor.is_empty(), "it is empty");
        let dtype = tensor.dtype();
        // These are likely to be packed bits or offset codes, whose sign says nothing.
        let is_unsigned = matches!(dtype, Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64);
        ensure!(!is_unsigned, "its type is {dtype}, which has no sign");
        let mut signs = vec![false; tensor.len()];
        tensor
            .scatter(&Order::RowMajor.strides(shape), |at, value: f64| signs[at] = value > 0.0)?;
        Ok(Self { words: pack_bools(&signs, bits), rows, bits })
    }
}
