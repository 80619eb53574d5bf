//! Where the elements of an operand's tile lie in shared memory, for threads that copy and load it.

use falchion_arch::{SharedPtr, wgmma::Major};

/// How a tile keeps the lanes of a warp off each other's banks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Banking {
    /// In the operand's major, with the 16-byte units of each line permuted.
    Swizzled,
    /// As `Swizzled`, for lanes that each read a square of 16 bytes by as many lines as that has elements.
    Squares,
    /// In the operand's major, with 16 bytes after each line.
    Padded,
    /// As `Padded`, but with m or n along each line whatever the operand's major.
    PaddedAlongMn,
    /// In the operand's major, cut into slabs whose lines have 32 bytes, with a gap after each slab.
    Slabs,
    /// In the operand's major, cut into boxes whose lines have 128 bytes, in TMA's swizzle. Elements of 8
    /// or 16 bytes are taken in another order of k, which spreads each four in a row over the banks.
    Boxes,
}

const SLAB_BYTES: u32 = 32;
const BOX_BYTES: u32 = 128;

impl Banking {
    /// Whether m or n runs along each line, whatever the operand's major.
    pub const fn transposes(self) -> bool {
        matches!(self, Self::PaddedAlongMn)
    }
}

/// A place in a tile. All but `start` and `offset` is known at compile time.
#[derive(Clone, Copy)]
pub struct TileCursor {
    start: SharedPtr<u8>,
    /// In a swizzled tile, the bits of the address that are permuted.
    offset: u32,
    /// How it lies.
    pub banking: Banking,
    /// Which index runs along each line.
    pub major: Major,
    /// Along m or n, and along k.
    pub extents: [u32; 2],
    /// The size of an element.
    pub element_bytes: u32,
    /// The bytes from one line to the next.
    pub pitch: u32,
}

impl TileCursor {
    /// The first element of the tile at `start`, for an operand of this `major`.
    #[inline(always)]
    pub fn new(
        start: SharedPtr<u8>,
        banking: Banking,
        major: Major,
        extents: [u32; 2],
        element_bytes: u32,
    ) -> Self {
        let major = if banking.transposes() { Major::Mn } else { major };
        let [_, length] = lines_first(major, extents);
        let pitch = match banking {
            Banking::Swizzled | Banking::Squares => length * element_bytes,
            Banking::Padded | Banking::PaddedAlongMn => length * element_bytes + 16,
            Banking::Slabs => SLAB_BYTES,
            Banking::Boxes => BOX_BYTES,
        };
        Self { start, offset: 0, banking, major, extents, element_bytes, pitch }
    }

    /// It as the bands of a sparse matrix, of which each row has a `share`. It moves by whole bands.
    #[inline(always)]
    pub fn banded(self, share: u32) -> Self {
        Self { banking: Banking::Padded, pitch: share, ..self }
    }

    /// The place that is `index` further along m or n, and `k` further along k.
    ///
    /// In a tile that is swizzled or in slabs neither may share a set bit with an earlier move. The permutation is
    /// then linear, so a constant move costs one exclusive or, and often nothing.
    #[inline(always)]
    pub fn moved(self, index: u32, k: u32) -> Self {
        if self.banking == Banking::Boxes {
            return self.moved_in_boxes(index, k);
        }
        let [line, element] = lines_first(self.major, [index, k]);
        if self.banking == Banking::Slabs {
            let ([lines, length], byte) =
                (lines_first(self.major, self.extents), element * self.element_bytes);
            // The gaps spread the 128 bytes that are copied together over all banks.
            let gap = (128 * SLAB_BYTES / (length * self.element_bytes)).max(SLAB_BYTES);
            let slab = byte / SLAB_BYTES * (lines * SLAB_BYTES + gap);
            let start = self.start.byte_add(slab + line * SLAB_BYTES + byte % SLAB_BYTES);
            return Self { start, ..self };
        }
        let plain = line * self.pitch + element * self.element_bytes;
        let has_squares = self.banking == Banking::Squares && self.major == Major::K;
        if self.banking != Banking::Swizzled && !has_squares {
            return Self { start: self.start.byte_add(plain), ..self };
        }
        // Eight lines cover all banks with 16 bytes each, as `ldmatrix` reads them, and four long
        // lines with 32 bytes each, as loads of single elements do; or two with 64, if each has 16.
        let units = match self.pitch {
            _ if has_squares => line * self.element_bytes / 16 % 8,
            128.. if self.element_bytes == 16 => line % 2 * 4 + line / 2 % 2 * 2,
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

    /// Moves may share the `mixed` bits of k, which are then taken away again.
    #[inline(always)]
    fn moved_in_boxes(self, index: u32, k: u32) -> Self {
        let (k, mixed) = match self.element_bytes {
            8 => ((k % 2 * 3) ^ (k / 2 % 2 * 12) ^ (k / 4 % 4 * 2) ^ (k / 16 * 16), 0b0110),
            16 => (k % 4 * 2 + k / 4 % 2 + k / 8 * 8, 0),
            _ => (k, 0b1100),
        };
        let ([line, element], [lines, _]) =
            (lines_first(self.major, [index, k]), lines_first(self.major, self.extents));
        let byte = element * self.element_bytes;
        let [added_lines, mixed_lines] =
            if self.major == Major::Mn { [line & !mixed, line & mixed] } else { [line, 0] };
        Self {
            start: self.start.byte_add((byte / BOX_BYTES * lines + added_lines) * BOX_BYTES),
            offset: self.offset ^ (mixed_lines * BOX_BYTES) ^ (byte % BOX_BYTES) ^ (line % 8 * 16),
            ..self
        }
    }

    /// Its address.
    #[inline(always)]
    pub fn pointer<T>(self) -> SharedPtr<T> {
        self.start.byte_add(self.offset).cast()
    }
}

/// Puts a pair of m or n and then k in the order of line and then place in the line, or back.
#[inline(always)]
pub fn lines_first<T>(major: Major, [index, k]: [T; 2]) -> [T; 2] {
    match major {
        Major::K => [index, k],
        Major::Mn => [k, index],
    }
}
