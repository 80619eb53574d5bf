//! Tensors in `.npy`, `.npz`, safetensors and GGUF files, and in sharded checkpoints.
//!
//! ```
//! use falchion_formats::{Dtype, Output, Tensor};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("x.npy");
//! let mut writer = Output::new(&path)?.begin(Dtype::F32, &[2, 2])?;
//! writer.write(&[1.0f32, 2.0, 3.0, 400.0])?;
//! writer.finish()?;
//!
//! let tensor = Tensor::open(&path)?;
//! assert_eq!((tensor.dtype(), tensor.shape()), (Dtype::F32, &[2, 2][..]));
//! assert_eq!(tensor.read::<i32>()?, [1, 2, 3, 400]);
//! assert!(tensor.read::<i8>().unwrap_err().to_string().contains("400.0 at [1, 1]"));
//! # Ok::<(), falchion_formats::Error>(())
//! ```
//!
//! - A [`Tensor`] gives its true values, or an error. A weight's [`Scale`] is applied, its
//!   [`Quantisation`] is decoded or else refused, and no conversion wraps, clips or overflows.
//! - Opening a tensor reads only headers and small companions. [`Tensor::read_parts`] needs under 2 MiB of
//!   memory, beside the codes and scales of a quantised weight in safetensors files.
//! - [`Checkpoint::weight`] brings a layer's weight to a device as it is stored, in floats or in codes.
//! - An [`Output`] or a [`Destination`] replaces its file in one step, or not at all.

mod checkpoint;
mod destination;
mod dtype;
mod entry;
mod error;
mod format;
mod location;
mod output;
mod quantised;
mod read;
mod scale;
mod strides;
mod tensor;
mod text;
mod weight;

pub use checkpoint::Checkpoint;
pub use destination::Destination;
pub use dtype::Dtype;
pub use error::{Error, Result};
pub use output::{Output, Writer};
pub use quantised::Quantisation;
pub use scale::Scale;
pub use strides::Order;
pub use tensor::Tensor;
pub use text::read_text;
pub use weight::{Weight, WeightError};

const _: () = assert!(cfg!(target_endian = "little"), "entries are moved as they lie in memory");
