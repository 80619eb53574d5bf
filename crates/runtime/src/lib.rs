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
//! Whatever uses a matrix comes after the earlier work that it conflicts with, on any [`Stream`]:
//! a read after a write, and a write or a drop after both. So a matrix may be read, written or
//! dropped at any time. Work that stays on one stream pays nothing for this.
//!
//! # Features
//!
//! | Feature | Default | What it adds |
//! |---|---|---|
//! | `emulator` | yes | `Device::emulator` |
//! | `cuda` | yes | A working [`Device::cuda`], which opens the driver when it is called |
//! | `cudarc`, `cust` | no | `cuda`, and views and streams made from that crate's |
#![cfg_attr(not(any(feature = "cuda", feature = "emulator")), allow(dead_code))]

mod capture;
mod conjugate;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod driver;
#[cfg(feature = "emulator")]
mod emulated;
mod error;
mod error_kind;
mod function;
mod graph;
mod info;
mod launch_list;
mod matrix;
mod memory;
mod open;
mod order;
mod pack;
mod packed;
mod region;
mod stream;
mod submission;
mod tensor_map;
mod version;
mod view;
mod workspace;

pub use conjugate::ConjugateRef;
#[cfg(feature = "cudarc")]
pub use cuda::CudarcSlice;
pub use device::Device;
#[cfg(feature = "emulator")]
pub use emulated::EmulatorOptions;
pub use error::DeviceError;
pub use error_kind::ErrorKind;
pub use function::Function;
pub use graph::Graph;
pub use info::{Backend, DeviceInfo};
pub use launch_list::LaunchList;
pub use matrix::{AnyMatrix, Matrix};
pub use pack::{pack, pack_bools, pack_signs, sign_dot};
pub use packed::{PackedRef, PackedWord};
pub use region::Region;
pub use stream::{Stream, Timestamp};
pub use submission::{Encoder, Submission};
pub use tensor_map::TensorMaps;
pub use version::DriverVersion;
pub use view::{AnyElement, AnyMatrixMut, AnyMatrixRef, MatrixMut, MatrixRef};
pub use workspace::Workspace;
