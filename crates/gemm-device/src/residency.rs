//! How many clusters of each size a device holds.

use crate::error::Result;
use falchion_arch::Entry;
use falchion_gemm_kernel::{Description, MAX_CLUSTER};
use falchion_runtime::Device;
use std::sync::OnceLock;

/// For clusters of one block to eight, of which a multiprocessor holds one. A cluster lies within a
/// GPC, so large ones leave multiprocessors over: an H100's 132 hold 15 or 16 clusters of eight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residency([u32; MAX_CLUSTER as usize]);

impl Residency {
    /// The device's own, if there is a `dynamic` kernel to ask it about. That is loaded the first time.
    pub(crate) fn of<P: Copy>(device: &Device, dynamic: Option<&'static Entry<P>>) -> Result<Self> {
        let all = device.info().multiprocessors;
        let mut counts = std::array::from_fn(|index| (all / (index as u32 + 1)).max(1));
        let Some(kernel) = dynamic else { return Ok(Self(counts)) };
        let known = device.state::<OnceLock<Self>>();
        if let Some(known) = known.get() {
            return Ok(*known);
        }
        let function = device.load(kernel)?;
        for (count, blocks) in counts.iter_mut().zip(1..).skip(1) {
            *count = function.resident_clusters_of(blocks)?;
        }
        Ok(*known.get_or_init(|| Self(counts)))
    }

    /// The clusters of so many `blocks` that give each multiprocessor at most one. A device that is
    /// partitioned may hold none of a large size.
    pub(crate) fn filling(&self, blocks: u32) -> u32 {
        self.0[blocks as usize - 1]
    }

    /// All the clusters of `kernel` that the device holds.
    pub(crate) fn resident(&self, kernel: &Description) -> u32 {
        self.filling(kernel.cluster.blocks()) * kernel.blocks_per_sm
    }
}
