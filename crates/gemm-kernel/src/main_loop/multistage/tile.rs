//! Where the elements of an operand's tile lie in shared memory.

use falchion_arch::{SharedPtr, wgmma::Major};

/// How a tile keeps the lanes of a warp off each other's banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// In the operand's major, with the 16-byte units of each line permuted.
    Swizzled,
    /// In the operand's major, with 16 bytes after each line.
    Padded,
    /// As `Padded`, but with m or n along each line whatever the operand's major.
    PaddedAlongMn,
    /// In the operand's major, cut into slabs whose lines have 32 bytes, with a gap after each slab.
    Slabs,
}

const SLAB_BYTES: u32 = 32;

impl Arrangement {
    pub(super) const fn transposes(self) -> bool {
        matches!(self, Self::PaddedAlongMn)
    }
}

/// A place in a tile. All but `start` and `offset` is known at compile time.
#[derive(Clone, Copy)]
pub struct Tile {
    start: SharedPtr<u8>,
    /// In a swizzled tile, the part of the address that is permuted: below 128.
    offset: u32,
    arrangement: Arrangement,
    pub(super) major: Major,
    /// Along m or n, and along k.
    pub(super) extents: [u32; 2],
    pub(super) element_bytes: u32,
    /// The bytes from one line to the next.
    pub(super) pitch: u32,
}

impl Tile {
    /// The first element of the tile at `start`, for an operand of this `major`.
    #[inline(always)]
    pub(super) fn new(
        start: SharedPtr<u8>,
        arrangement: Arrangement,
        major: Major,
        extents: [u32; 2],
        element_bytes: u32,
    ) -> Self {
        let major = if arrangement.transposes() { Major::Mn } else { major };
        let [_, length] = lines_first(major, extents);
        let pitch = match arrangement {
            Arrangement::Swizzled => length * element_bytes,
            Arrangement::Padded | Arrangement::PaddedAlongMn => length * element_bytes + 16,
            Arrangement::Slabs => SLAB_BYTES,
        };
        Self { start, offset: 0, arrangement, major, extents, element_bytes, pitch }
    }

    /// It as the bands of a sparse matrix, of which each row has a `share`. It moves by whole bands.
    #[inline(always)]
    pub(super) fn banded(self, share: u32) -> Self {
        Self { arrangement: Arrangement::Padded, pitch: share, ..self }
    }

    /// The place that is `index` further along m or n, and `k` further along k.
    ///
    /// In a tile that is swizzled or in slabs neither may share a set bit with an earlier move. The permutation is
    /// then linear, so a constant move costs one exclusive or, and often nothing.
    #[inline(always)]
    pub(super) fn moved(self, index: u32, k: u32) -> Self {
        let [line, element] = lines_first(self.major, [index, k]);
        if self.arrangement == Arrangement::Slabs {
            let ([lines, length], byte) =
                (lines_first(self.major, self.extents), element * self.element_bytes);
            // The gaps spread the 128 bytes that are copied together over all banks.
            let gap = (128 * SLAB_BYTES / (length * self.element_bytes)).max(SLAB_BYTES);
            let slab = byte / SLAB_BYTES * (lines * SLAB_BYTES + gap);
            let start = self.start.byte_add(slab + line * SLAB_BYTES + byte % SLAB_BYTES);
            return Self { start, ..self };
        }
        let plain = line * self.pitch + element * self.element_bytes;
        if self.arrangement != Arrangement::Swizzled {
            return Self { start: self.start.byte_add(plain), ..self };
        }
        // Eight lines cover all banks with 16 bytes each, as `ldmatrix` reads them, and four long
        // lines with 32 bytes each, as loads of single elements do.
        let units = match self.pitch {
            128.. => line % 4 * 2 + line / 4 % 2,
            pitch => line * pitch / 128 % (pitch / 16),
        };
        let twisted = plain ^ (16 * units);
        Self {
            start: self.start.byte_add(twisted / 128 * 128),
            offset: self.offset ^ (twisted % 128),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn pointer<T>(self) -> SharedPtr<T> {
        self.start.byte_add(self.offset).cast()
    }
}

/// Puts a pair of m or n and then k in the order of line and then place in the line, or back.
#[inline(always)]
pub(super) fn lines_first<T>(major: Major, [index, k]: [T; 2]) -> [T; 2] {
    match major {
        Major::K => [index, k],
        Major::Mn => [k, index],
    }
}
