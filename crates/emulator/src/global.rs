//! Global memory: allocations at made-up addresses, with every access checked.

use crate::FaultKind;
use bytemuck::{cast_slice, cast_slice_mut};
use memmap2::MmapMut;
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
    bytes: MmapMut,
    /// A bit for each byte, in words of 64.
    written: MmapMut,
}

impl Allocation {
    fn mark(&mut self, range: Range<usize>, is_written: bool) {
        let written: &mut [u64] = cast_slice_mut(&mut self.written);
        // All the words between the two ends are whole.
        let mut words = masks(range.clone());
        let ends = [words.next(), words.next_back()];
        if let Some(between) = written.get_mut(range.start / 64 + 1..range.end / 64) {
            between.fill(if is_written { u64::MAX } else { 0 });
        }
        for (word, mask) in ends.into_iter().flatten() {
            let others = written[word] & !mask;
            written[word] = if is_written { others | mask } else { others };
        }
    }

    fn first_unwritten(&self, range: Range<usize>) -> Option<usize> {
        let written: &[u64] = cast_slice(&self.written);
        let mut gaps = masks(range).map(|(word, mask)| (word, mask & !written[word]));
        gaps.find(|&(_, gap)| gap != 0).map(|(word, gap)| 64 * word + gap.trailing_zeros() as usize)
    }
}

/// In huge pages where the host has them, since faulting in small ones takes several times as long
/// as filling them.
fn zeroed(len: usize) -> Option<MmapMut> {
    let memory = MmapMut::map_anon(len).ok()?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Some(memory)
}

/// Each word of a bit set that `range` touches, with the bits of it that it does.
fn masks(range: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, u64)> {
    let from = |bit: usize| u64::MAX.unbounded_shl(bit.min(64) as u32);
    (range.start / 64..range.end.div_ceil(64)).map(move |word| {
        (word, from(range.start.saturating_sub(64 * word)) & !from(range.end - 64 * word))
    })
}

/// The memory of an emulated device. Addresses are never reused, so a use after free is caught.
#[derive(Debug, Default)]
pub struct GlobalMemory {
    allocations: BTreeMap<u64, Allocation>,
    end: u64,
}

impl GlobalMemory {
    /// The address of `len` new bytes, which may not be read until they are written.
    ///
    /// # Panics
    /// If the host has no room for them.
    pub fn allocate(&mut self, len: usize) -> u64 {
        self.try_allocate(len).expect("the host has no room")
    }

    /// As [`allocate`](Self::allocate), or `None` if the host has no room.
    pub fn try_allocate(&mut self, len: usize) -> Option<u64> {
        let (bytes, written) = (zeroed(len)?, zeroed(len.div_ceil(64) * size_of::<u64>())?);
        let address = (self.end + GAP).next_multiple_of(2 * ALIGNMENT) + ALIGNMENT;
        self.end = address + len as u64;
        self.allocations.insert(address, Allocation { bytes, written });
        Some(address)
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
        if let Some(byte) = allocation.first_unwritten(range.clone()) {
            let size = allocation.bytes.len();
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
        self.locate(address, len).map(|(allocation, range)| allocation.mark(range, false))
    }

    fn overwrite(&mut self, address: u64, len: usize) -> Result<&mut [u8], BadAccess> {
        let (allocation, range) = self.locate(address, len)?;
        allocation.mark(range.clone(), true);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_byte_that_nothing_wrote_is_found_across_words() {
        let mut memory = GlobalMemory::default();
        let address = memory.allocate(200);
        memory.fill(address + 3, 190, 7).unwrap();
        memory.discard(address + 128, 1).unwrap();
        let gap = |range| memory.allocations[&address].first_unwritten(range);
        assert_eq!(
            [0..200, 3..128, 60..200, 129..193, 129..200].map(gap),
            [Some(0), None, Some(128), None, Some(193)]
        );
    }

    #[test]
    fn an_allocation_that_the_host_refuses_is_no_abort() {
        assert_eq!(GlobalMemory::default().try_allocate(1 << 62), None);
    }
}
