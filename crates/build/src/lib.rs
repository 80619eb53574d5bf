//! Compiles GPU kernels written in Rust to checked PTX, one module per kernel.
//!
//! Keep the kernels in one `no_std` module of your crate and name its file in your build script:
//!
//! ```no_run
//! fn main() -> Result<(), falchion_build::Error> {
//!     falchion_build::Build::new("src/kernels.rs").run()
//! }
//! ```
//!
//! A kernel called `NAME` is then in the file `NAME.ptx.lzma` of the folder
//! `env!("FALCHION_PTX_DIR")`. The module may use `core`, `bytemuck` and those of Falchion's GPU
//! layers that your crate depends on. A kernel with a [`Defect`] fails the build.
//!
//! The build runs on stable Rust. It needs the `rust-src` component, and uses `ptxas` if there is
//! one. It installs neither.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `FALCHION_RUST_SRC` | The `library` folder of `rust-src` | The toolchain's own |
//! | `FALCHION_PTXAS` | The `ptxas` program; empty for none | In `CUDA_HOME` or `CUDA_PATH`, or on `PATH` |
//! | `FALCHION_TARGET_DIR` | Intermediate files, which builds can share | In `OUT_DIR` |

mod build;
mod canary;
mod diagnostics;
mod error;
mod files;
mod flags;
mod gpu_crate;
mod host;
mod kernel;
mod output;
mod process;
mod ptx;
mod ptxas;
mod sysroot;
mod target;
pub mod tools;

pub use build::Build;
pub use error::{Defect, Error, SourceLine};
pub use kernel::Kernel;
pub use target::Target;
