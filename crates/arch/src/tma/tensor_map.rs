//! How a tensor in global memory is described to TMA.

use bytemuck::{Pod, Zeroable};
use falchion_array::Swizzle;

/// A [`TensorMapSpec`] in the form that one device reads.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct TensorMap([u64; 16]);

/// A three-dimensional tensor, and the two-dimensional tiles in which it is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMapSpec {
    /// The first element, at a multiple of 16.
    pub address: u64,
    /// 1, 2, 4 or 8.
    pub element_bytes: u32,
    /// Whether a load rounds each element, an `f32`, to the nearest tf32, with ties to even.
    pub rounds_to_tf32: bool,
    /// The extents, innermost first, none of them zero. The innermost axis is contiguous.
    pub extents: [u32; 3],
    /// The bytes between steps of the two outer axes: multiples of 16, below 2⁴⁰.
    pub strides: [u64; 2],
    /// The extents of a tile, from 1 to 256. A row is a multiple of 16 bytes, and is as long as the
    /// swizzle's row if there is one.
    pub tile: [u32; 2],
    /// How a tile is permuted in shared memory.
    pub swizzle: Swizzle,
}

impl TensorMapSpec {
    /// Whether TMA can start at this address or step by this many bytes.
    pub const fn is_aligned(bytes: u64) -> bool {
        bytes.is_multiple_of(16)
    }

    /// Whether TMA can step by this many bytes.
    pub const fn is_stride(bytes: u64) -> bool {
        Self::is_aligned(bytes) && bytes < 1 << 40
    }

    /// The size of a tile in shared memory.
    pub const fn tile_bytes(&self) -> usize {
        (self.tile[0] * self.tile[1] * self.element_bytes) as usize
    }

    /// The first rule of the fields' descriptions that this breaks, if any.
    pub fn broken_rule(&self) -> Option<&'static str> {
        let row = self.tile[0].saturating_mul(self.element_bytes);
        let fits_swizzle = self.swizzle == Swizzle::None || row == self.swizzle.row_bytes();
        let rules = [
            (Self::is_aligned(self.address), "the address is a multiple of 16"),
            (matches!(self.element_bytes, 1 | 2 | 4 | 8), "an element has 1, 2, 4 or 8 bytes"),
            (!self.rounds_to_tf32 || self.element_bytes == 4, "only f32 is rounded to tf32"),
            (!self.extents.contains(&0), "no extent is zero"),
            (
                self.strides.into_iter().all(Self::is_stride),
                "strides are multiples of 16 below 2^40",
            ),
            (
                self.tile.iter().all(|extent| (1..=256).contains(extent)),
                "tile extents are 1 to 256",
            ),
            (row.is_multiple_of(16) && fits_swizzle, "a tile's row fits the swizzle"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
    }
}

#[cfg(not(target_arch = "nvptx64"))]
impl TensorMapSpec {
    const SWIZZLES: [Swizzle; 4] =
        [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128];

    /// The map that the emulator reads. A GPU's comes from its driver.
    pub fn encode_for_emulator(&self) -> TensorMap {
        let [x, y, z] = self.extents.map(u64::from);
        let [width, height] = self.tile.map(u64::from);
        let (size, swizzle) = (self.element_bytes.into(), self.swizzle.row_bytes().into());
        let [row, plane] = self.strides;
        let rounds = self.rounds_to_tf32.into();
        let used = [self.address, size, x, y, z, row, plane, width, height, swizzle, rounds];
        TensorMap(core::array::from_fn(|word| used.get(word).copied().unwrap_or(0)))
    }

    /// The other way round.
    pub fn decode(map: &TensorMap) -> Option<Self> {
        let [address, size, x, y, z, row, plane, width, height, swizzle, rounds, ..] = map.0;
        Some(Self {
            address,
            element_bytes: size as u32,
            rounds_to_tf32: rounds != 0,
            extents: [x, y, z].map(|extent| extent as u32),
            strides: [row, plane],
            tile: [width, height].map(|extent| extent as u32),
            swizzle: Self::SWIZZLES.into_iter().find(|it| u64::from(it.row_bytes()) == swizzle)?,
        })
    }
}
