//! The places of values and metadata in a slice.

use crate::operand_type::OperandType;
use falchion_arch::{
    SharedPtr,
    sparse::{DEPTH_BYTES, Fragment, GROUP, ROWS},
    warp::{self, WARP_SIZE},
};
use falchion_numeric::{Element, bf16, e4m3, e5m2, half_t};

/// The slices of one step of the loop over k.
pub(crate) const STEP_SLICES: u32 = 2;
const VALUE_BYTES: u32 = 16 * WARP_SIZE;
/// The metadata that is stored as zero: each group keeps its first two elements.
pub(super) const FIRST_TWO: u32 = 0x4444_4444;

/// A type that a 2:4 sparse matrix can hold.
pub trait SparseElement: Element + OperandType {
    /// Room for each row's share of a step.
    type Row;
}

macro_rules! sparse_elements {
    ($($type:ty)*) => {$(
        impl SparseElement for $type {
            type Row = [u8; (Format::of::<Self>().step_bytes() / ROWS) as usize];
        }
    )*};
}

sparse_elements!(half_t bf16 i8 u8 e4m3 e5m2);

/// The places of things in a slice, for one width of element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Format {
    pub(crate) element_bytes: u32,
}

impl Format {
    pub(crate) const fn of<T>() -> Self {
        Self { element_bytes: size_of::<T>() as u32 }
    }

    /// The k of a slice.
    pub(crate) const fn depth(self) -> u32 {
        DEPTH_BYTES / self.element_bytes
    }

    pub(crate) const fn slice_bytes(self) -> u32 {
        VALUE_BYTES + ROWS * self.depth() / GROUP / 2
    }

    pub(crate) const fn step_bytes(self) -> u32 {
        STEP_SLICES * self.slice_bytes()
    }

    /// The same in the 64-bit words that TMA copies it as, since a tile is at most 256 wide.
    pub(crate) const fn step_words(self) -> u32 {
        self.step_bytes() / 8
    }

    /// The place of the two values that a group keeps.
    #[inline(always)]
    pub(super) const fn pair(self, row: u32, group: u32) -> u32 {
        let per_register = 2 / self.element_bytes;
        let word = group / per_register;
        let (lane, register) = (row % 8 * 4 + word % 4, word / 4 * 2 + row / 8);
        16 * lane + 4 * register + group % per_register * 2
    }

    /// The place of the 16 bits of metadata for four groups, from a multiple of four on.
    #[inline(always)]
    pub(super) const fn nibbles(self, row: u32, first_group: u32) -> u32 {
        let (lane, half) = match self.element_bytes {
            1 => (first_group / 8 * 2 + row / 8, first_group / 4 % 2),
            _ => (first_group / 4, row / 8),
        };
        self.metadata(row % 8 * 4 + lane) + 2 * half
    }

    /// The place of a lane's metadata. A lane that has none gets its neighbour's.
    #[inline(always)]
    const fn metadata(self, lane: u32) -> u32 {
        VALUE_BYTES + 4 * if self.element_bytes == 1 { lane } else { lane / 4 * 2 + lane % 2 }
    }

    /// This lane's fragment of the slice with this `index` in a `band`, to be [`decode`]d.
    ///
    /// # Safety
    /// The slice has landed.
    #[inline(always)]
    pub(crate) unsafe fn load(self, band: SharedPtr<u8>, index: u32) -> Fragment {
        let (slice, lane) = (band.byte_add(index * self.slice_bytes()), warp::lane_id());
        // SAFETY: the slice has landed, and both places are inside it and aligned.
        let ([first, second, third, fourth], metadata): ([u32; 4], u32) = unsafe {
            (
                slice.byte_add(16 * lane).cast().read(),
                slice.byte_add(self.metadata(lane)).cast().read(),
            )
        };
        [first, second, third, fourth, metadata]
    }
}

/// What the instruction takes for a fragment as it is stored.
#[inline(always)]
pub(crate) fn decode([first, second, third, fourth, metadata]: Fragment) -> Fragment {
    [first, second, third, fourth, metadata ^ FIRST_TWO]
}

#[cfg(test)]
mod tests {
    use super::*;
    use falchion_arch::sparse::{nibble_position, pair_position};

    #[test]
    fn each_lane_finds_what_the_instruction_wants_of_it() {
        for (bytes, lane) in (1..=2).flat_map(|bytes| (0..32).map(move |lane| (bytes, lane))) {
            let format = Format { element_bytes: bytes };
            for pair in 0..8 / bytes {
                let (row, group) = pair_position(bytes, lane, pair);
                assert_eq!(format.pair(row, group), 16 * lane + 2 * bytes * pair);
            }
            for half in 0..2 {
                if let Some((row, group)) = nibble_position(bytes, lane, 4 * half) {
                    assert_eq!(format.nibbles(row, group), format.metadata(lane) + 2 * half);
                }
            }
        }
    }
}
