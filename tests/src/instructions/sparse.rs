//! Random 2:4 operands, as the fragments that sparse instructions take.

use super::numbers::Format;
use falchion_arch::sparse::{Fragment, nibble_position, pair_position};
use fastrand::Rng;

/// The two places that a group may keep.
const PATTERNS: [[usize; 2]; 6] = [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]];

/// Zeros a random two of each four in this `slice` of a warp's 16 `rows`, and gives what each lane
/// holds of the others.
pub(super) fn thin(
    format: Format,
    rows: &mut [Vec<u64>],
    slice: usize,
    random: &mut Rng,
) -> [Fragment; 32] {
    let (bytes, depth) = (format.bits as u32 / 8, 64 * 8 / format.bits);
    let mut keep_two = |group: &mut [u64]| {
        let places = PATTERNS[random.usize(..PATTERNS.len())];
        (0..4).filter(|place| !places.contains(place)).for_each(|place| group[place] = 0);
        (places, places.map(|place| group[place]))
    };
    let kept: Vec<Vec<_>> = (rows.iter_mut())
        .map(|row| row[slice * depth..][..depth].chunks_mut(4).map(&mut keep_two).collect())
        .collect();
    let at = |(row, group): (u32, u32)| kept[row as usize][group as usize];

    std::array::from_fn(|lane| {
        let mut fragment = Fragment::default();
        for element in 0..16 / bytes {
            let (_, values) = at(pair_position(bytes, lane as u32, element / 2));
            let registers = bytemuck::bytes_of_mut(&mut fragment);
            format.set(registers, element as usize, values[element as usize % 2]);
        }
        for nibble in 0..8 {
            // A lane whose metadata must be ignored gets some that would be wrong.
            let position = nibble_position(bytes, lane as u32, nibble);
            let [first, second] = position.map_or([2, 3], |position| at(position).0);
            fragment[4] |= ((first | second << 2) as u32) << (4 * nibble);
        }
        fragment
    })
}
