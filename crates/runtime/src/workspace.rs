//! Scratch memory for launches.

use crate::{DeviceError, Stream, buffer, buffer::Buffer, error::Result};

/// Scratch memory for the launches of one stream.
///
/// Launches on a stream run one after another, so any number of plans can share its workspace,
/// and none can be used from two streams at once. What it holds between launches does not matter.
#[derive(Debug)]
pub struct Workspace<'a> {
    stream: &'a Stream<'a>,
    address: u64,
    bytes: usize,
    _owned: Option<Buffer>,
}

impl<'a> Workspace<'a> {
    /// The alignment that its memory has, or must have.
    pub const ALIGNMENT: usize = buffer::ALIGNMENT;

    /// Allocates `bytes` for `stream`. Zero bytes cost nothing.
    pub fn new(stream: &'a Stream<'_>, bytes: usize) -> Result<Self> {
        let buffer = Buffer::new(stream.device(), bytes)?;
        Ok(Self { stream, address: buffer.address, bytes, _owned: Some(buffer) })
    }

    /// Borrows the `bytes` at `address` for `stream`.
    ///
    /// # Safety
    /// They are memory of the stream's device. They stay allocated, and nothing else uses them,
    /// until the work that was given the workspace is over.
    pub unsafe fn from_raw_parts(
        stream: &'a Stream<'_>,
        address: u64,
        bytes: usize,
    ) -> Result<Self> {
        if !address.is_multiple_of(Self::ALIGNMENT as u64) {
            return Err(DeviceError::Misaligned { address, needed: Self::ALIGNMENT });
        }
        Ok(Self { stream, address, bytes, _owned: None })
    }

    /// The stream that it serves.
    pub fn stream(&self) -> &'a Stream<'a> {
        self.stream
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.bytes
    }
}
