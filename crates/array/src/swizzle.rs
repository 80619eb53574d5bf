//! Permutations of shared memory that spread a tile's columns over the banks.

/// Permutes the 16-byte units of each row, so that the units of one column lie in different banks.
///
/// These are the patterns that TMA writes and wgmma reads. They act on the address itself, so a
/// tile must be aligned to eight rows.
///
/// ```text
/// Bytes128    row 0:  0 1 2 3 4 5 6 7
///             row 1:  1 0 3 2 5 4 7 6
///             row 2:  2 3 0 1 6 7 4 5    and so on, repeating after row 7
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// No permutation.
    None,
    /// Rows of 32 bytes.
    Bytes32,
    /// Rows of 64 bytes.
    Bytes64,
    /// Rows of 128 bytes.
    Bytes128,
}

impl Swizzle {
    /// The length of the rows that it permutes.
    pub const fn row_bytes(self) -> u32 {
        match self {
            Self::None => 16,
            Self::Bytes32 => 32,
            Self::Bytes64 => 64,
            Self::Bytes128 => 128,
        }
    }

    /// Where the byte at `offset` goes. Applied twice, it gives `offset` back.
    #[inline(always)]
    pub const fn apply(self, offset: u32) -> u32 {
        offset ^ (offset >> 3 & (self.row_bytes() - 16))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_rows_of_a_column_cover_all_banks() {
        for swizzle in [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128] {
            let banks = (0..8).map(|row| swizzle.apply(row * swizzle.row_bytes()) % 128 / 16);
            assert_eq!(banks.fold(0, |seen, bank| seen | 1 << bank), 0xFF, "{swizzle:?}");
            assert!((0..2048).all(|offset| swizzle.apply(swizzle.apply(offset)) == offset));
        }
    }
}
