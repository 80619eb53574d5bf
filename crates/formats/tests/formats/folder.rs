//! A folder of files that other libraries write.

use falchion_formats::{Result, Tensor};
use npyz::{DType, Order, WriteOptions, WriterBuilder};
use safetensors::{Dtype, tensor::TensorView};
use std::{error::Error, fmt::Debug, fs, io::Write, iter::successors, path::PathBuf};
use tempfile::TempDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// A tensor's name, type, shape and bytes.
pub(crate) type Stored<'a> = (&'a str, Dtype, &'a [usize], &'a [u8]);

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn open(&self, location: &str) -> Result<Tensor> {
        Tensor::open(self.path(location))
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn safetensors(&self, name: &str, tensors: &[Stored]) {
        let views = tensors.iter().map(|&(name, dtype, shape, bytes)| {
            (name, TensorView::new(dtype, shape.into(), bytes).unwrap())
        });
        self.write(name, safetensors::serialize(views, None).unwrap());
    }

    pub(crate) fn zip(&self, name: &str, members: &[(&str, &[u8])]) {
        let mut archive = ZipWriter::new(fs::File::create(self.path(name)).unwrap());
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for (member, contents) in members {
            archive.start_file(member, options).unwrap();
            archive.write_all(contents).unwrap();
        }
        archive.finish().unwrap();
    }
}

/// A .npy file, with `values` in the order given.
pub(crate) fn npy<T: npyz::Serialize>(
    descr: &str,
    order: Order,
    shape: &[u64],
    values: impl IntoIterator<Item = T>,
) -> Vec<u8> {
    let mut file = Vec::new();
    let options = WriteOptions::new().dtype(DType::Plain(descr.parse().unwrap()));
    let mut writer = options.order(order).shape(shape).writer(&mut file).begin_nd().unwrap();
    writer.extend(values).unwrap();
    writer.finish().unwrap();
    file
}

/// Expects an error whose chain of messages holds `cause`.
#[track_caller]
pub(crate) fn assert_refused(result: Result<impl Debug>, cause: &str) {
    let error = result.unwrap_err();
    let chain = successors(Some(&error as &dyn Error), |&error| error.source());
    let message = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    assert!(message.contains(cause), "{message}");
}
