//! Finds the nearest neighbours of embeddings, by the Hamming distance between their signs.
//!
//! ```text
//! cargo run --release --example hamming_search -- EMBEDDINGS QUERIES [COUNT]
//! ```
//!
//! Each file is a .npy, .npz or safetensors matrix with one embedding in each row; `FILE:NAME` picks one
//! tensor of several. For each query, a line gives the row and the distance of its `COUNT` nearest
//! embeddings, or of 5.

mod embeddings;
mod search;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail};
use embeddings::Embeddings;
use falchion::{Device, DeviceError};
use search::Index;
use std::io::{self, Write};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    run(&arguments, &mut io::stdout().lock())
}

fn run(arguments: &[String], output: &mut impl Write) -> Result<()> {
    let (embeddings, queries, count) = match arguments {
        [embeddings, queries] => (embeddings, queries, 5),
        [embeddings, queries, count] => {
            (embeddings, queries, count.parse().context("COUNT is not a whole number")?)
        }
        _ => bail!("usage: hamming_search EMBEDDINGS QUERIES [COUNT]"),
    };
    let (embeddings, queries) = (Embeddings::read(embeddings)?, Embeddings::read(queries)?);
    let index = Index::new(&device()?, &embeddings)?;
    for (query, neighbours) in index.nearest(&queries, count)?.iter().enumerate() {
        write!(output, "{query}:")?;
        for neighbour in neighbours {
            write!(output, " {} ({})", neighbour.row, neighbour.distance)?;
        }
        writeln!(output)?;
    }
    Ok(())
}

fn device() -> Result<Device, DeviceError> {
    match Device::cuda(0) {
        Err(why @ (DeviceError::DriverNotFound { .. } | DeviceError::CudaNotBuilt)) => {
            eprintln!("Using the emulator, which runs the GPU's kernel on the CPU ({why}).");
            Ok(Device::emulator())
        }
        gpu => gpu,
    }
}
