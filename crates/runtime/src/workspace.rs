//! Scratch memory for the launches of plans.

use crate::{
    error::{DeviceError, Result},
    memory::{ALIGNMENT, Allocation},
    region::{Owner, Region},
    stream::Stream,
};
use std::sync::Arc;

/// Scratch memory for the launches of one stream.
///
/// Launches on a stream run one after another, so any number of plans can share its workspace.
/// What it holds between launches does not matter.
#[derive(Debug)]
pub struct Workspace<'a> {
    stream: &'a Stream<'a>,
    address: u64,
    bytes: usize,
    memory: Memory,
}

#[derive(Debug)]
enum Memory {
    None,
    Owned(Arc<Allocation>),
    Lent(Owner<'static>),
}

impl<'a> Workspace<'a> {
    /// The alignment that its memory has, or must have.
    pub const ALIGNMENT: usize = ALIGNMENT;

    /// Allocates `bytes` for `stream`. Zero bytes cost nothing.
    pub fn new(stream: &'a Stream<'_>, bytes: usize) -> Result<Self> {
        let owned = (bytes > 0).then(|| stream.device().allocate(bytes)).transpose()?;
        let address = owned.as_ref().map_or(ALIGNMENT as u64, |it| it.address);
        Ok(Self { stream, address, bytes, memory: owned.map_or(Memory::None, Memory::Owned) })
    }

    /// Borrows the `bytes` at `address` for `stream`.
    ///
    /// # Safety
    /// They stay allocated, and nothing else uses them, until the work that was given the workspace
    /// is over, and for as long as a graph that has captured such work may be launched.
    pub unsafe fn from_raw_parts(
        stream: &'a Stream<'_>,
        address: u64,
        bytes: usize,
    ) -> Result<Self> {
        if !address.is_multiple_of(ALIGNMENT as u64) {
            return Err(DeviceError::Misaligned { address, needed: ALIGNMENT });
        }
        let memory = match bytes {
            0 => Memory::None,
            _ => Memory::Lent(Owner::of_pointer(stream.device(), address)?),
        };
        Ok(Self { stream, address, bytes, memory })
    }

    /// The stream that it serves.
    pub fn stream(&self) -> &'a Stream<'a> {
        self.stream
    }

    /// Its memory, unless it has none.
    pub fn region(&self) -> Option<Region<'_>> {
        let owner = match &self.memory {
            Memory::None => return None,
            Memory::Owned(allocation) => Owner::Own(allocation),
            Memory::Lent(owner) => *owner,
        };
        Some(Region { device: self.stream.device(), address: self.address, owner })
    }

    /// The device address of its first byte.
    pub fn address(&self) -> u64 {
        self.region().map_or(self.address, |region| region.exposed_address())
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.bytes
    }
}
