//! 2:4 sparsity: each group of four elements along k keeps two, and says which.
//!
//! A warp holds 16 rows and 64 bytes of k of such a matrix as one [`Fragment`] in each lane. Sparse
//! `mma.sync` and wgmma take the same fragments.

/// The elements of a group.
pub const GROUP: u32 = 4;
/// The rows that a warp holds.
pub const ROWS: u32 = 16;
/// The bytes of k that a warp holds, counting the elements that are left out.
pub const DEPTH_BYTES: u32 = 64;

/// Four registers of kept values, and then one of metadata.
///
/// A nibble of metadata gives the places in their group of two values: the first in its low two
/// bits, and the second, which must be greater, in the others.
pub type Fragment = [u32; 5];

/// The row and the group of this `pair` of a lane's values, counted from the low bits of its first
/// register, for elements of this many `bytes`.
#[inline(always)]
pub const fn pair_position(bytes: u32, lane: u32, pair: u32) -> (u32, u32) {
    let per_register = 2 / bytes;
    let register = pair / per_register;
    let group = (register / 2 * 4 + lane % 4) * per_register + pair % per_register;
    (register % 2 * 8 + lane / 4, group)
}

/// The row and the group that this `nibble` of a lane's metadata is for. Of 16-bit elements, only
/// the first two lanes in every four hold any.
#[inline(always)]
pub const fn nibble_position(bytes: u32, lane: u32, nibble: u32) -> Option<(u32, u32)> {
    match (bytes, lane % 4) {
        (1, quarter) => Some((quarter % 2 * 8 + lane / 4, quarter / 2 * 8 + nibble)),
        (_, half @ 0..2) => Some((nibble / 4 * 8 + lane / 4, half * 4 + nibble % 4)),
        _ => None,
    }
}

#[cfg(not(target_arch = "nvptx64"))]
pub(crate) mod model {
    use super::{GROUP, ROWS, nibble_position, pair_position};
    use crate::tensor_core::{Packed, model::get};
    use falchion_emulator::{Fault, FaultKind, Gathering};

    /// For each row of a warp's matrix, the k and the value of each kept element.
    pub(crate) type Rows<W> = Vec<Vec<(usize, W)>>;

    /// The matrix that the 32 members of `group` from `first` on hold, given each one's `fragment`.
    pub(crate) fn gather<'a, T: Packed>(
        group: &mut Gathering,
        first: usize,
        fragment: impl Fn(usize) -> &'a [u32],
    ) -> Result<Rows<T::Wide>, Fault> {
        let (bytes, pairs) = (T::BITS / 8, 64 / T::BITS);
        let mut rows = vec![vec![(0, T::Wide::default()); 4 * pairs as usize]; ROWS as usize];
        for lane in 0..32 {
            let (values, metadata) = fragment(first + lane as usize).split_at(4);
            for element in 0..2 * pairs {
                let (row, group) = pair_position(bytes, lane, element / 2);
                let value = T::widen(get::<T>(bytemuck::cast_slice(values), element as usize));
                rows[row as usize][(2 * group + element % 2) as usize].1 = value;
            }
            for nibble in 0..8 {
                let Some((row, index)) = nibble_position(bytes, lane, nibble) else { continue };
                let places = [0, 2].map(|shift| metadata[0] >> (4 * nibble + shift) & 3);
                if places[0] >= places[1] {
                    let detail = format!("nibble {nibble} of its metadata names places {places:?}");
                    let member = group.member(first + lane as usize);
                    return Err(member.fault(FaultKind::Illegal, detail));
                }
                for (kept, place) in rows[row as usize][2 * index as usize..].iter_mut().zip(places)
                {
                    kept.0 = (GROUP * index + place) as usize;
                }
            }
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_has_one_pair_and_one_nibble() {
        for bytes in [1, 2] {
            let groups = DEPTH_BYTES / bytes / GROUP;
            let lanes = |count| (0..32).flat_map(move |lane| (0..count).map(move |i| (lane, i)));
            let pairs = lanes(8 / bytes).map(|(lane, pair)| pair_position(bytes, lane, pair));
            let nibbles = lanes(8).filter_map(|(lane, at)| nibble_position(bytes, lane, at));
            for mut held in [pairs.collect::<Vec<_>>(), nibbles.collect()] {
                held.sort_unstable();
                assert!(held.into_iter().eq((0..ROWS * groups).map(|i| (i / groups, i % groups))));
            }
        }
    }
}
