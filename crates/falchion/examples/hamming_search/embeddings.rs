//! Reads embeddings from a file, and keeps one bit of each value: whether it is above zero.

use anyhow::{Context, Result, bail, ensure};
use falchion::{Number, bf16, half_t, pack_bools};
use npyz::{Deserialize, NpyFile, Order};
use safetensors::{Dtype, SafeTensors};

/// At least one row, of at least one bit.
pub(crate) struct Embeddings {
    pub(crate) words: Vec<u32>,
    pub(crate) rows: usize,
    pub(crate) bits: usize,
}

impl Embeddings {
    /// From `FILE.npy`, `FILE.safetensors` or `FILE.safetensors:NAME`.
    pub(crate) fn read(location: &str) -> Result<Self> {
        let read = || match location.split_once(".safetensors:") {
            Some((stem, name)) => {
                from_tensor(&std::fs::read(format!("{stem}.safetensors"))?, Some(name))
            }
            None if location.ends_with(".safetensors") => {
                from_tensor(&std::fs::read(location)?, None)
            }
            None => from_npy(&std::fs::read(location)?),
        };
        read().with_context(|| format!("cannot read {location}"))
    }

    pub(crate) fn row_words(&self) -> usize {
        self.bits.div_ceil(32)
    }

    fn new(extents: &[usize], order: Order, signs: Vec<bool>) -> Result<Self> {
        let &[rows, bits] = extents else { bail!("its shape is {extents:?}, not a matrix's") };
        ensure!(!signs.is_empty(), "it is empty");
        let signs = match order {
            Order::C => signs,
            Order::Fortran => (0..signs.len()).map(|i| signs[i % bits * rows + i / bits]).collect(),
        };
        Ok(Self { words: pack_bools(&signs, bits), rows, bits })
    }
}

fn from_npy(file: &[u8]) -> Result<Embeddings> {
    fn signs<T: Number + Deserialize>(array: NpyFile<&[u8]>) -> Result<Vec<bool>> {
        array.data::<T>()?.map(|value| Ok(value? > T::zeroed())).collect()
    }
    let array = NpyFile::new(file)?;
    let extents: Vec<_> = array.shape().iter().map(|&extent| extent as usize).collect();
    let (order, descr) = (array.order(), array.dtype().descr());
    let signs = match descr.trim_matches(['\'', '<', '>', '|']) {
        "b1" => array.into_vec()?,
        "i1" => signs::<i8>(array)?,
        "f2" => signs::<half_t>(array)?,
        "f4" => signs::<f32>(array)?,
        "f8" => signs::<f64>(array)?,
        _ => bail!("its type is {descr}, not bool, int8 or a float"),
    };
    Embeddings::new(&extents, order, signs)
}

fn from_tensor(file: &[u8], name: Option<&str>) -> Result<Embeddings> {
    fn signs<T: Number>(bytes: &[u8]) -> Vec<bool> {
        let values = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
        values.map(|value| value > T::zeroed()).collect()
    }
    let tensors = SafeTensors::deserialize(file)?;
    let tensor = match (name, &tensors.names()[..]) {
        (Some(name), _) | (None, &[name]) => tensors.tensor(name)?,
        (None, names) => bail!("it holds {names:?}: choose one as FILE:NAME"),
    };
    let signs = match tensor.dtype() {
        Dtype::BOOL | Dtype::I8 => signs::<i8>(tensor.data()),
        Dtype::F16 => signs::<half_t>(tensor.data()),
        Dtype::BF16 => signs::<bf16>(tensor.data()),
        Dtype::F32 => signs::<f32>(tensor.data()),
        Dtype::F64 => signs::<f64>(tensor.data()),
        other => bail!("its type is {other}, not BOOL, I8 or a float of 16 bits or more"),
    };
    Embeddings::new(tensor.shape(), Order::C, signs)
}
