//! Devices, matrices, streams and kernel launches, on an NVIDIA GPU or on the emulator.
//!
//! ```
//! use falchion_runtime::Device;
//!
//! let device = Device::emulator();
//! let matrix = device.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], (2, 3))?;
//! let corner = matrix.t().slice(1.., ..1)?;
//! assert_eq!(corner.shape(), (2, 1).into());
//! assert_eq!(matrix.download()?[5], 6.0);
//! # Ok::<(), falchion_runtime::DeviceError>(())
//! ```
//!
//! # Order of work
//!
//! Work on one [`Stream`] runs in order. Uploads, downloads and frees wait for the work of every
//! stream that safe code can make, so a matrix may be read or dropped at any time. Two streams are
//! not ordered with each other: synchronise one before the other uses its results.
//!
//! # Features
//!
//! | Feature | Default | What it adds |
//! |---|---|---|
//! | `emulator` | yes | `Device::emulator` |
//! | `cuda` | no | A working [`Device::cuda`], and views of `cust` buffers. The program then links with the driver |
//! | `cudarc` | no | `cuda`, and views of that crate's slices |

mod buffer;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod driver;
#[cfg(feature = "emulator")]
mod emulated;
mod error;
mod function;
mod info;
mod matrix;
mod pack;
mod packed;
mod stream;
mod tensor_map;
mod view;
mod workspace;

#[cfg(feature = "cudarc")]
pub use cuda::CudarcSlice;
pub use device::Device;
#[cfg(feature = "emulator")]
pub use emulated::EmulatorOptions;
pub use error::DeviceError;
pub use function::Function;
pub use info::{Backend, DeviceInfo, DriverVersion};
pub use matrix::Matrix;
pub use pack::{pack, pack_bools, pack_signs, sign_dot};
pub use packed::{PackedRef, PackedWord};
#[doc(hidden)]
pub use stream::HomeStream;
pub use stream::Stream;
#[doc(hidden)]
pub use tensor_map::TensorMaps;
pub use view::{MatrixMut, MatrixRef};
pub use workspace::Workspace;
