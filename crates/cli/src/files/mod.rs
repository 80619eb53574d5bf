//! Arrays in .npy and .safetensors files.

mod destination;
mod entry;
mod input;
mod location;
mod npy;
mod output;
mod safetensors;
mod scalar;

pub(crate) use destination::Destination;
pub(crate) use entry::FromEntry;
pub(crate) use input::Input;
pub(crate) use output::Output;
