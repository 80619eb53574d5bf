//! What to run, and how.

use crate::fault::Site;

/// The geometry of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// Blocks along x, y and z.
    pub blocks: [u32; 3],
    /// Threads of each block along x, y and z.
    pub threads: [u32; 3],
    /// Blocks of each cluster, along x.
    pub cluster: u32,
    /// Bytes of shared memory in each block.
    pub shared_bytes: u32,
    /// Whether the launch may begin before the previous one has ended, so that a thread may touch
    /// global memory only [once it has](crate::Context::wait_for_previous_launch).
    pub starts_early: bool,
}

impl Grid {
    /// A one-dimensional grid without clusters or shared memory.
    pub fn linear(blocks: u32, threads: u32) -> Self {
        let (blocks, threads) = ([blocks, 1, 1], [threads, 1, 1]);
        Self { blocks, threads, cluster: 1, shared_bytes: 0, starts_early: false }
    }

    pub(crate) fn block_threads(&self) -> usize {
        self.threads.iter().map(|&extent| extent as usize).product()
    }

    pub(crate) fn cluster_threads(&self) -> usize {
        self.block_threads() * self.cluster as usize
    }

    pub(crate) fn clusters(&self) -> u64 {
        self.blocks.iter().copied().map(u64::from).product::<u64>() / u64::from(self.cluster)
    }
}

/// How the emulator schedules a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Chooses the order of blocks, threads and asynchronous work.
    pub seed: u64,
    /// How many blocks are resident at once: always a whole cluster, and no more than hold 24,576
    /// threads.
    pub resident_blocks: u32,
    /// A file and line whose barriers, waits and fences do nothing, which shows whether a kernel
    /// needs them. The file is matched by the end of its path.
    pub omit: Option<(String, u32)>,
}

impl Default for Options {
    fn default() -> Self {
        Self { seed: 0, resident_blocks: 4, omit: None }
    }
}

impl Options {
    pub(crate) fn omits(&self, site: Site) -> bool {
        self.omit.as_ref().is_some_and(|(file, line)| {
            site.line() == *line && std::path::Path::new(site.file()).ends_with(file)
        })
    }
}
