//! Global memory: allocations at made-up addresses, with every access checked.

use crate::FaultKind;
use std::{collections::BTreeMap, fmt, ops::Range};

/// What the driver promises, and no more, so that a kernel cannot come to rely on more.
const ALIGNMENT: u64 = 256;
/// Unmapped space after each allocation, so that an overrun does not land in the next one.
const GAP: u64 = 1 << 32;

/// An access that memory refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadAccess {
    pub(crate) kind: FaultKind,
    pub(crate) detail: String,
}

impl fmt::Display for BadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.detail)
    }
}

impl std::error::Error for BadAccess {}

#[derive(Debug)]
struct Allocation {
    bytes: Vec<u8>,
    written: Vec<bool>,
}

/// The memory of an emulated device. Addresses are never reused, so a use after free is caught.
#[derive(Debug, Default)]
pub struct GlobalMemory {
    allocations: BTreeMap<u64, Allocation>,
    end: u64,
}

impl GlobalMemory {
    /// The address of `len` new bytes, which may not be read until they are written.
    pub fn allocate(&mut self, len: usize) -> u64 {
        let address = (self.end + GAP).next_multiple_of(2 * ALIGNMENT) + ALIGNMENT;
        self.end = address + len as u64;
        let allocation = Allocation { bytes: vec![0; len], written: vec![false; len] };
        self.allocations.insert(address, allocation);
        address
    }

    /// Releases the allocation at `address`, if there is one.
    pub fn free(&mut self, address: u64) {
        self.allocations.remove(&address);
    }

    /// The total size of the live allocations.
    pub fn allocated_bytes(&self) -> usize {
        self.allocations.values().map(|allocation| allocation.bytes.len()).sum()
    }

    /// Fills `bytes` from `address`.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BadAccess> {
        let (allocation, range) = self.locate(address, bytes.len())?;
        if let Some(at) = allocation.written[range.clone()].iter().position(|written| !written) {
            let (byte, size) = (range.start + at, allocation.bytes.len());
            let detail = format!("nothing wrote byte {byte} of this {size}-byte allocation");
            return Err(BadAccess { kind: FaultKind::Uninitialized, detail });
        }
        bytes.copy_from_slice(&allocation.bytes[range]);
        Ok(())
    }

    /// Checks that `len` bytes at `address` are live, whether or not they are written.
    pub(crate) fn probe(&mut self, address: u64, len: usize) -> Result<(), BadAccess> {
        self.locate(address, len).map(drop)
    }

    /// Copies `bytes` to `address`.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BadAccess> {
        self.overwrite(address, bytes.len()).map(|target| target.copy_from_slice(bytes))
    }

    /// Sets `len` bytes at `address` to `value`.
    pub fn fill(&mut self, address: u64, len: usize, value: u8) -> Result<(), BadAccess> {
        self.overwrite(address, len).map(|target| target.fill(value))
    }

    /// Forgets that `len` bytes at `address` were written.
    pub(crate) fn discard(&mut self, address: u64, len: usize) -> Result<(), BadAccess> {
        self.locate(address, len).map(|(allocation, range)| allocation.written[range].fill(false))
    }

    fn overwrite(&mut self, address: u64, len: usize) -> Result<&mut [u8], BadAccess> {
        let (allocation, range) = self.locate(address, len)?;
        allocation.written[range.clone()].fill(true);
        Ok(&mut allocation.bytes[range])
    }

    fn locate(
        &mut self,
        address: u64,
        len: usize,
    ) -> Result<(&mut Allocation, Range<usize>), BadAccess> {
        let refuse = |detail| Err(BadAccess { kind: FaultKind::OutOfBounds, detail });
        let nearest = self.allocations.range_mut(..=address).next_back();
        let Some((base, allocation)) =
            nearest.filter(|(base, it)| address - **base < it.bytes.len() as u64 + GAP / 2)
        else {
            return refuse(format!("global address {address:#x} is in no live allocation"));
        };
        let start = (address - base) as usize;
        let (range, size) = (start..start + len, allocation.bytes.len());
        if range.end > size {
            return refuse(format!("bytes {range:?} of a {size}-byte allocation"));
        }
        Ok((allocation, range))
    }
}
