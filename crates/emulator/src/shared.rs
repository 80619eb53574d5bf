//! One block's shared memory, and the history of accesses that finds races in it.

use crate::{BadAccess, Clock, FaultKind, Place, Stamp, fences::Fences};
use smallvec::SmallVec;
use std::ops::Range;

/// History is kept for units of this many bytes, with a mask to tell the bytes apart.
const UNIT: usize = 16;
/// What unwritten bytes hold. In any type it is a NaN or a large number, which a result would show.
const LEFTOVER: u8 = 0x7F;

/// Who makes an access, and what is ordered before it.
pub(crate) struct Accessor<'a> {
    pub(crate) place: Place,
    /// The moment at which the access is over.
    pub(crate) stamp: Stamp,
    pub(crate) after: &'a Clock,
    /// For an asynchronous unit, which sees a thread's writes only once the thread has fenced them.
    pub(crate) fences: Option<&'a Fences>,
}

#[derive(Clone, Copy)]
struct Record {
    place: Place,
    stamp: Stamp,
    bytes: u16,
    is_write: bool,
    is_async: bool,
}

#[derive(Clone, Default)]
struct History {
    /// The last write of each byte.
    writes: SmallVec<[Record; 1]>,
    /// The reads since, oldest first, less some that a later read stands in for.
    reads: Vec<Record>,
}

pub(crate) struct SharedMemory {
    bytes: Vec<u8>,
    histories: Vec<History>,
    /// The bytes that may be read although nothing wrote them.
    leftovers: Range<usize>,
}

impl SharedMemory {
    pub(crate) fn new(len: usize) -> Self {
        let histories = vec![History::default(); len.div_ceil(UNIT)];
        Self { bytes: vec![LEFTOVER; len], histories, leftovers: 0..0 }
    }

    pub(crate) fn accept_leftovers(&mut self, range: Range<usize>) -> Result<(), BadAccess> {
        self.check_bounds(&range).map(|()| self.leftovers = range)
    }

    /// Forgets the threads' reads of `range` that are ordered before this accessor.
    pub(crate) fn retire_reads(
        &mut self,
        by: &Accessor,
        range: Range<usize>,
    ) -> Result<(), BadAccess> {
        self.check_bounds(&range)?;
        for (unit, _) in units(range) {
            self.histories[unit].reads.retain(|record| record.is_async || !by.follows(record));
        }
        Ok(())
    }

    /// Checks what a read would, and leaves no record.
    pub(crate) fn probe(&self, by: &Accessor, range: Range<usize>) -> Result<(), BadAccess> {
        self.check_bounds(&range)?;
        for (unit, bytes) in units(range) {
            let mut unwritten = bytes;
            for record in &self.histories[unit].writes {
                by.check_against(record, unit, bytes, "read")?;
                unwritten &= !record.bytes;
            }
            if unwritten != 0 && !self.leftovers.contains(&first_byte(unit, unwritten)) {
                let detail = format!("nothing wrote shared byte {}", first_byte(unit, unwritten));
                return Err(BadAccess { kind: FaultKind::Uninitialized, detail });
            }
        }
        Ok(())
    }

    pub(crate) fn read(
        &mut self,
        by: &Accessor,
        offset: usize,
        data: &mut [u8],
    ) -> Result<(), BadAccess> {
        let range = offset..offset + data.len();
        self.probe(by, range.clone())?;
        for (unit, bytes) in units(range.clone()) {
            let reads = &mut self.histories[unit].reads;
            // Whatever is ordered after this read is ordered after the reads that it follows.
            // Looking for those at every read would be quadratic in the readers of a unit.
            if reads.len() == reads.capacity() {
                reads.retain(|record| record.bytes & !bytes != 0 || !by.follows(record));
            }
            reads.push(by.record(bytes, false));
        }
        data.copy_from_slice(&self.bytes[range]);
        Ok(())
    }

    pub(crate) fn write(
        &mut self,
        by: &Accessor,
        offset: usize,
        data: &[u8],
    ) -> Result<(), BadAccess> {
        let range = offset..offset + data.len();
        self.check_bounds(&range)?;
        for (unit, bytes) in units(range.clone()) {
            let History { writes, reads } = &mut self.histories[unit];
            // Latest first: a read is the more telling partner than the write that it read.
            for record in reads.iter_mut().rev().chain(writes.iter_mut()) {
                by.check_against(record, unit, bytes, "write")?;
                record.bytes &= !bytes;
            }
            reads.retain(|record| record.bytes != 0);
            writes.retain(|record| record.bytes != 0);
            writes.push(by.record(bytes, true));
        }
        self.bytes[range].copy_from_slice(data);
        Ok(())
    }

    fn check_bounds(&self, range: &Range<usize>) -> Result<(), BadAccess> {
        if range.end <= self.bytes.len() {
            return Ok(());
        }
        let detail = format!("bytes {range:?} of {} bytes of shared memory", self.bytes.len());
        Err(BadAccess { kind: FaultKind::OutOfBounds, detail })
    }
}

impl Accessor<'_> {
    fn record(&self, bytes: u16, is_write: bool) -> Record {
        let is_async = self.fences.is_some();
        Record { place: self.place, stamp: self.stamp, bytes, is_write, is_async }
    }

    fn follows(&self, earlier: &Record) -> bool {
        self.after.covers(earlier.stamp)
    }

    fn sees(&self, earlier: &Record) -> bool {
        let fences = self.fences.filter(|_| earlier.is_write && !earlier.is_async);
        fences.is_none_or(|fences| fences.separate(earlier.stamp, self.after))
    }

    #[inline]
    fn check_against(
        &self,
        earlier: &Record,
        unit: usize,
        bytes: u16,
        action: &str,
    ) -> Result<(), BadAccess> {
        let common = earlier.bytes & bytes;
        if common == 0 || self.follows(earlier) && self.sees(earlier) {
            return Ok(());
        }
        Err(self.race(earlier, first_byte(unit, common), action))
    }

    #[cold]
    fn race(&self, earlier: &Record, byte: usize, action: &str) -> BadAccess {
        let manner = |is_async| if is_async { "asynchronous " } else { "" };
        let detail = format!(
            "{} orders this {}{action} of shared byte {byte} after the {}{} by {}",
            if self.follows(earlier) { "no proxy fence" } else { "nothing" },
            manner(self.fences.is_some()),
            manner(earlier.is_async),
            if earlier.is_write { "write" } else { "read" },
            earlier.place,
        );
        BadAccess { kind: FaultKind::Race, detail }
    }
}

/// The units that `range` touches, each with the mask of its bytes in the range.
fn units(range: Range<usize>) -> impl Iterator<Item = (usize, u16)> {
    (range.start / UNIT..range.end.div_ceil(UNIT)).map(move |unit| {
        let below = |end: usize| (1u32 << end.saturating_sub(unit * UNIT).min(UNIT)) - 1;
        (unit, (below(range.end) & !below(range.start)) as u16)
    })
}

fn first_byte(unit: usize, bytes: u16) -> usize {
    unit * UNIT + bytes.trailing_zeros() as usize
}
