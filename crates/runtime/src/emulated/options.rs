//! What the emulator poses as.

use crate::version::DriverVersion;
use falchion_arch::{Capability, emulator::Options};

/// Which GPU the emulator poses as, and how it orders its threads.
#[derive(Clone, Debug)]
#[must_use]
pub struct EmulatorOptions {
    pub(super) capability: Capability,
    pub(super) driver: DriverVersion,
    pub(super) cluster_groups: Vec<u32>,
    pub(super) schedule: Options,
}

impl Default for EmulatorOptions {
    /// A Hopper GPU with 4 multiprocessors.
    fn default() -> Self {
        let schedule = Options::default();
        Self {
            capability: Capability { major: 9, minor: 0 },
            driver: DriverVersion::OLDEST,
            cluster_groups: vec![schedule.resident_blocks],
            schedule,
        }
    }
}

impl EmulatorOptions {
    /// Poses as a GPU of this generation, with its shared memory.
    pub fn capability(self, major: u32, minor: u32) -> Self {
        Self { capability: Capability { major, minor }, ..self }
    }

    /// Poses as a driver for this CUDA release.
    pub fn driver(self, major: u32, minor: u32) -> Self {
        Self { driver: DriverVersion { major, minor }, ..self }
    }

    /// Has this many multiprocessors, from 1 to 1024, each of which holds one block.
    pub fn multiprocessors(self, count: u32) -> Self {
        self.processing_clusters(&[count])
    }

    /// Has its multiprocessors in groups of these `sizes`, as a GPU has them in its GPCs. A cluster of
    /// blocks lies within one group.
    pub fn processing_clusters(self, sizes: &[u32]) -> Self {
        let mut groups = Vec::from_iter(sizes.iter().map(|size| *size.clamp(&1, &1024)));
        groups.resize(groups.len().max(1), 1);
        let count = groups.iter().sum();
        Self { cluster_groups: groups, ..self }.resident_blocks(count)
    }

    /// Runs only this many blocks at once, as if other work held the rest of the multiprocessors.
    pub fn resident_blocks(mut self, count: u32) -> Self {
        self.schedule.resident_blocks = count;
        self
    }

    /// Chooses the order of blocks, threads and asynchronous work.
    pub fn seed(mut self, seed: u64) -> Self {
        self.schedule.seed = seed;
        self
    }

    /// Makes the barriers, waits and fences on this line do nothing, to see whether a kernel needs
    /// them. The file is matched by the end of its path.
    pub fn omit(mut self, file: &str, line: u32) -> Self {
        self.schedule.omit = Some((file.to_owned(), line));
        self
    }
}
